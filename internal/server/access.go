package server

import (
	"crypto/sha256"
	"crypto/subtle"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/headwater-stream/headwater/internal/engine"
)

// Role is what a caller may do. Each includes those before it.
type Role uint8

// The roles.
const (
	nobody Role = iota
	Read        // Query, and see definitions, status and metrics.
	Write       // Insert, and run ksqlDB's own statements.
	Admin       // Whatever the directory's owner can do in SQL.
)

var roleNames = []string{"nobody", "read", "write", "admin"}

func (r Role) String() string { return roleNames[r] }

// ParseRole returns the role that has a name.
func ParseRole(name string) (Role, bool) {
	i := slices.Index(roleNames, strings.ToLower(name))
	return Role(max(i, 0)), i > 0
}

func (r Role) privilege() engine.Privilege {
	switch r {
	case Admin:
		return engine.Owner
	case Write:
		return engine.Writer
	}
	return engine.Reader
}

// Credential gives a role to whoever sends its user and password with Basic
// authentication, or its password alone as a Bearer token.
type Credential struct {
	Role           Role
	User, Password string
}

type digest = [sha256.Size]byte

// hashed is a Credential in a form that compares in constant time.
type hashed struct {
	role          Role
	basic, bearer digest
}

// gate decides who a caller is.
type gate struct {
	url      string
	loopback bool
	// anonymous is the role of a caller on this machine who sends no credentials.
	anonymous   Role
	credentials []hashed
	names       []string
	certificate *x509.Certificate
	sessions    sessions
}

func newGate(address net.Addr, c Config) (*gate, error) {
	at, err := netip.ParseAddrPort(address.String())
	if err != nil {
		return nil, fmt.Errorf("the server needs a TCP address: %w", err)
	}
	g := &gate{loopback: at.Addr().IsLoopback(), sessions: sessions{cookie: fmt.Sprintf("headwater_%d", at.Port())}}
	if g.loopback {
		g.anonymous = Write
	} else if len(c.Credentials) == 0 {
		return nil, fmt.Errorf("other machines can reach %s, so it is served only once credentials are set", address)
	} else if name, err := os.Hostname(); err == nil {
		g.names = append(g.names, strings.ToLower(name))
	}
	for _, host := range c.Hosts {
		g.names = append(g.names, hostName(host))
	}
	for _, cred := range c.Credentials {
		if cred.Role < Read || cred.Role > Admin || cred.User == "" || cred.Password == "" || strings.Contains(cred.User, ":") {
			return nil, errors.New("each credential needs a role, a user without a colon, and a password")
		}
		h := hashed{cred.Role, sha256.Sum256([]byte(cred.User + ":" + cred.Password)), sha256.Sum256([]byte(cred.Password))}
		if slices.ContainsFunc(g.credentials, func(other hashed) bool { return other.bearer == h.bearer && other.role != h.role }) {
			return nil, errors.New("two roles have the same password")
		}
		// A lesser role would mean nothing if callers could go without it.
		if g.credentials = append(g.credentials, h); cred.Role < Admin {
			g.anonymous = nobody
		}
	}
	if at.Addr().IsUnspecified() {
		at = netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), at.Port())
	}
	if g.url = "http://" + at.String(); c.TLS != nil {
		if g.url = "https://" + at.String(); len(c.TLS.Certificates) > 0 {
			g.certificate = c.TLS.Certificates[0].Leaf
		}
	}
	return g, nil
}

// hostName returns the name in a Host header, without its port.
func hostName(host string) string {
	return strings.TrimSuffix(strings.ToLower((&url.URL{Host: host}).Hostname()), ".")
}

// admit returns the caller's role, if that is at least the one needed.
func (g *gate) admit(r *http.Request, needs Role) (Role, error) {
	name := hostName(r.Host)
	ip, notIP := netip.ParseAddr(name)
	local := name == "localhost" || ip.IsLoopback()
	// A page can point its own name at this address, but not an address.
	if !local && (g.loopback || notIP != nil) && !slices.Contains(g.names, name) && (g.certificate == nil || g.certificate.VerifyHostname(name) != nil) {
		return nobody, problemf(codeForbidden, "this server is not known as %.100q; if it should be, start it with --allow-host", name)
	}
	if g.isCrossSite(r) {
		return nobody, problemf(codeForbidden, "requests from another site's pages are refused")
	}
	if needs == nobody {
		return nobody, nil
	}
	role := g.identify(r, local)
	switch {
	case role == nobody:
		return role, problemf(codeUnauthorized, "this needs a valid user and password")
	case role < needs:
		return role, problemf(codeForbidden, "this needs the role %s, and the caller has the role %s", needs, role)
	}
	return role, nil
}

func (g *gate) isCrossSite(r *http.Request) bool {
	if origin := r.Header.Get("Origin"); origin != "" {
		u, err := url.Parse(origin)
		// A proxy may have replaced the Host by this server's own address.
		return err != nil || !strings.EqualFold(u.Host, r.Host) && (u.Port() != "" || !slices.Contains(g.names, hostName(u.Host)))
	}
	// Browsers send no Origin for images and scripts. Following a link is harmless.
	site := r.Header.Get("Sec-Fetch-Site")
	return (site == "cross-site" || site == "same-site") && (r.Method != http.MethodGet || r.Header.Get("Sec-Fetch-Dest") != "document")
}

// emptyBasic has no user and no password. Some clients send it when they were given none.
const emptyBasic = "Basic Og=="

func (g *gate) identify(r *http.Request, local bool) Role {
	// Where no credentials are set, those that a client has for another server do no harm.
	if header := r.Header.Get("Authorization"); header != "" && header != emptyBasic && g.credentials != nil {
		return g.authenticate(r, header)
	}
	if g.sessions.has(r) {
		return Admin
	}
	// What a proxy passes on comes from loopback, and yet from anywhere.
	if !local || r.Header["Forwarded"] != nil || r.Header["X-Forwarded-For"] != nil || r.Header["X-Real-Ip"] != nil {
		return nobody
	}
	return g.anonymous
}

func (g *gate) authenticate(r *http.Request, header string) (role Role) {
	scheme, secret, _ := strings.Cut(header, " ")
	user, password, basic := r.BasicAuth()
	if basic {
		secret = user + ":" + password
	} else if !strings.EqualFold(scheme, "Bearer") {
		return nobody
	}
	given := sha256.Sum256([]byte(secret))
	for _, known := range g.credentials {
		want := known.bearer
		if basic {
			want = known.basic
		}
		role = Role(subtle.ConstantTimeSelect(subtle.ConstantTimeCompare(given[:], want[:]), int(known.role), int(role)))
	}
	return role
}
