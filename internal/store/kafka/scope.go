package kafka

import "strings"

// systemPrefix starts the names of the engine's own topics, which have no '-' after it.
const systemPrefix = "_headwater_"

// scoped returns a topic's name on the brokers. Each service has system topics of its
// own, so there _headwater_rejects is _headwater_default-rejects.
func (c *cluster) scoped(name string) string {
	if rest, system := strings.CutPrefix(name, systemPrefix); system {
		return systemPrefix + c.options.ServiceID + "-" + rest
	}
	return name
}

// unscoped returns the name under which the service sees one of the brokers' topics, if it does.
func (c *cluster) unscoped(name string) (_ string, visible bool) {
	if rest, ours := strings.CutPrefix(name, c.scoped(systemPrefix)); ours && !strings.Contains(rest, "-") {
		return systemPrefix + rest, true
	}
	return name, !strings.HasPrefix(name, systemPrefix) && !strings.HasPrefix(name, internalPrefix)
}
