package source

import (
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// Property is a name and a value, as typed in a WITH clause.
type Property struct{ Name, Value string }

// Spec declares a property.
type Spec struct {
	Name    string // In lower case.
	Help    string
	Default string
	Secret  bool // Its value is a credential.

	only transport // Those to which it applies, or zero for all.
	sent bool      // Its variables could come back in a server's answer.
	// embeds passes each credential within a value through replace. It implies sent.
	embeds     func(value string, replace func(string) string) string
	keepsPlace bool // A saved place still applies after it changes.
	set        func(c *Config, name, value string) error
}

// Specs is a list of declarations. Its methods take names in any letter case.
type Specs []Spec

const (
	headerPrefix = "header."
	masked       = "***"
)

// Properties declares everything that a source can be given. The entry
// "header.Name" stands for every name that starts with "header.".
var Properties = slices.Concat(commonProperties, inputProperties, httpProperties, oauthProperties, tlsProperties, markProperties, databaseProperties, bucketProperties, kinesisProperties, lookupProperties)

var commonProperties = Specs{
	{Name: "uri", set: (*Config).setURI,
		Help: "An http:// or https:// URL, a file's path or glob, an s3://, azblob:// or kinesis:// uri, or that of a database."},
	{Name: "event_id", set: (*Config).setEventID,
		Help: "One or more paths, separated by commas, to a record's identity."},
	{Name: "poll", keepsPlace: true, set: (*Config).setPoll,
		Help: "The time between polls, or 'never'."},
	{Name: "order", Default: "oldest_first", set: (*Config).setOrder,
		Help: "The order in which the API lists its events."},
}

func (s Specs) find(name string) (Spec, bool) {
	name = strings.ToLower(name)
	if strings.HasPrefix(name, headerPrefix) {
		name = headerPrefix + "Name"
	}
	i := slices.IndexFunc(s, func(spec Spec) bool { return spec.Name == name })
	if i < 0 {
		return Spec{}, false
	}
	return s[i], true
}

// Has reports whether name is a property.
func (s Specs) Has(name string) bool {
	_, ok := s.find(name)
	return ok
}

// Names lists the properties.
func (s Specs) Names() []string {
	names := make([]string, len(s))
	for i, spec := range s {
		names[i] = spec.Name
	}
	return names
}

// Secret reports whether a value, as typed, holds a literal credential. A
// reference to a variable is not one, but its default is.
func (s Specs) Secret(name, value string) bool { return s.Mask(name, value) != value }

// Mask returns a value, as typed, with its literal credentials hidden.
func (s Specs) Mask(name, value string) string {
	if strings.EqualFold(name, "uri") {
		// A default may itself be a URL with a credential.
		value = variable.ReplaceAllStringFunc(value, func(ref string) string {
			return replaceCredentials(ref[:len(ref)-1], maskLiteral) + "}"
		})
		return replaceCredentials(value, maskLiteral)
	}
	if s.credential(name, value) {
		return maskLiteral(value)
	}
	if spec, _ := s.find(name); spec.embeds != nil {
		return spec.embeds(value, maskLiteral)
	}
	return value
}

// credential reports whether all of a property's value is to be kept secret. A
// misspelt property counts if its name looks like a credential's.
func (s Specs) credential(name, value string) bool {
	spec, ok := s.find(name)
	switch {
	case !ok:
		return credentialName(name)
	case strings.Contains(value, "PRIVATE KEY-----"):
		return true
	case spec.Name == "tls_key":
		return !keyFile().MatchString(value)
	case strings.HasPrefix(spec.Name, headerPrefix):
		return !isPlaceholder(value) && (credentialName(name[len(headerPrefix):]) || authScheme.MatchString(value))
	default:
		// Stripe and others take an API key as the user name.
		return spec.Secret || spec.Name == "basic_user" && keyLike.MatchString(value)
	}
}

var (
	variable   = regexp.MustCompile(`\$\{([A-Za-z_][A-Za-z0-9_]*)(:-[^}]*)?\}`)
	authScheme = regexp.MustCompile(`(?i)^(bearer|basic|token|apikey|api-key|ssws|oauth|bot) +`)
	keyLike    = regexp.MustCompile(`^[sr]k_|[A-Za-z0-9]{20}`)

	credentialWord = regexp.MustCompile(`(?i)token|secret|passw|credential|signature|cookie|session|authoriz|bearer|jwt|key$|` +
		`(^|[^a-z])(key|auth|authentication|sig|pass|pwd|code|appid)($|[^a-z])`)
	harmlessWord = regexp.MustCompile(`(?i)^(page|next|continuation|sync|skip|sort|order|project|issue|country|currency|lang|language|zip|postal|status)` +
		`[-_]?(page)?[-_]?(token|key|code)$`)

	// Both skip over references, whose defaults may hold any character.
	userInfo   = regexp.MustCompile(`://((?:\$\{[^}]*\}|[^/?#])*)@`)
	queryParam = regexp.MustCompile(`[?&;]([^?&;=#]+)=((?:\$\{[^}]*\}|[^&#])*)`)
)

// credentialName reports whether a header or query parameter of this name is
// likely to hold a credential.
func credentialName(name string) bool {
	if unescaped, err := url.QueryUnescape(name); err == nil {
		name = unescaped
	}
	name = strings.TrimPrefix(name, "$")
	return credentialWord.MatchString(name) && !harmlessWord.MatchString(name)
}

// replaceCredentials passes each credential in a URL through replace. It works
// on the text, which need not parse.
func replaceCredentials(uri string, replace func(string) string) string {
	uri = userInfo.ReplaceAllStringFunc(uri, func(match string) string {
		return "://" + replace(match[len("://"):len(match)-1]) + "@"
	})
	return queryParam.ReplaceAllStringFunc(uri, func(match string) string {
		name, value, _ := strings.Cut(match, "=")
		if !credentialName(name[1:]) || value == "" || isPlaceholder(value) {
			return match
		}
		return name + "=" + replace(value)
	})
}

// maskLiteral hides a credential, unless it is made only of references.
func maskLiteral(value string) string {
	literal := variable.ReplaceAllStringFunc(authScheme.ReplaceAllString(value, ""), func(ref string) string {
		_, fallback, _ := strings.Cut(ref[:len(ref)-1], ":-")
		return fallback
	})
	// A colon between references is that of user:password, and a brace after the
	// mask ends a default that is masked already.
	if literal == "" || strings.Trim(literal, ": ") == "" && variable.MatchString(value) || value == masked+"}" {
		return value
	}
	return masked
}
