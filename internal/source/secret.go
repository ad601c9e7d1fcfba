package source

import (
	"cmp"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"
)

// secrets are the texts that must reach no error, log, position or cursor: the
// credentials, and the values of variables. A server may echo any of them.
type secrets struct {
	list   []secret       // Longest first, since one may contain another.
	issued *issuedSecrets // Nil unless a server issues tokens.
}

// issuedSecrets are the latest tokens that a server issued. Unlike the other
// secrets, they change while a source runs.
type issuedSecrets struct {
	mu   sync.Mutex
	list []secret // Newest first.
}

// maxIssued covers the tokens that pages still being decoded could repeat.
const maxIssued = 16

func (s *issuedSecrets) add(tokens ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, token := range tokens {
		if token != "" && !slices.ContainsFunc(s.list, func(e secret) bool { return e.value == token }) {
			s.list = append([]secret{{"oauth2", token, true, echoPattern(token)}}, s.list[:min(len(s.list), maxIssued-1)]...)
		}
	}
}

func (s *secrets) all() []secret {
	if s.issued == nil {
		return s.list
	}
	s.issued.mu.Lock()
	defer s.issued.mu.Unlock()
	return slices.Concat(s.issued.list, s.list)
}

type secret struct {
	label      string // What the user calls it, such as "${TOKEN}" or "bearer_token".
	value      string
	credential bool
	pattern    *regexp.Regexp
}

// shortSecret is the length below which a text may well occur by chance.
const shortSecret = 6

func (s *secrets) add(label, value string, credential bool) {
	if value == "" {
		return
	}
	if i := slices.IndexFunc(s.list, func(e secret) bool { return e.value == value }); i >= 0 {
		s.list[i].credential = s.list[i].credential || credential
		return
	}
	s.list = append(s.list, secret{label, value, credential, echoPattern(value)})
	slices.SortStableFunc(s.list, func(a, b secret) int { return cmp.Compare(len(b.value), len(a.value)) })
}

// echoPattern matches a value however a URL, JSON or HTML escapes it.
func echoPattern(value string) *regexp.Regexp {
	var pattern strings.Builder
	for _, r := range value {
		if r < utf8.RuneSelf && isAlphanumeric(byte(r)) {
			pattern.WriteRune(r)
			continue
		}
		pattern.WriteString(`(?:(?i:`)
		for _, b := range []byte(string(r)) {
			fmt.Fprintf(&pattern, `%%(?:25)*%02x`, b)
		}
		fmt.Fprintf(&pattern, `|\\+u%04x|&#x0*%x;|&#0*%d;|&(?:amp|lt|gt|quot);)|\\*%s`, r, r, r, regexp.QuoteMeta(string(r)))
		if r == ' ' {
			pattern.WriteString(`|\+`)
		}
		pattern.WriteString(`)`)
	}
	if len(value) < shortSecret && isAlphanumeric(value[0]) && isAlphanumeric(value[len(value)-1]) {
		return regexp.MustCompile(`\b` + pattern.String() + `\b`)
	}
	return regexp.MustCompile(pattern.String())
}

func isAlphanumeric(b byte) bool {
	return b >= 'a' && b <= 'z' || b >= 'A' && b <= 'Z' || b >= '0' && b <= '9'
}

// piece is a part of a text: either plain, or the place of a secret.
type piece struct {
	Text    string `json:"text,omitzero"`
	Label   string `json:"secret,omitzero"`
	Escaped bool   `json:"escaped,omitzero"`
}

// seal cuts the secrets out of a text, so that it can be stored.
func (s *secrets) seal(text string) []piece { return cutSecrets(nil, text, s.all()) }

func cutSecrets(pieces []piece, text string, list []secret) []piece {
	if text == "" {
		return pieces
	}
	if len(list) == 0 {
		return append(pieces, piece{Text: text})
	}
	from := 0
	for _, at := range list[0].pattern.FindAllStringIndex(text, -1) {
		pieces = cutSecrets(pieces, text[from:at[0]], list[1:])
		pieces = append(pieces, piece{Label: list[0].label, Escaped: text[at[0]:at[1]] != list[0].value})
		from = at[1]
	}
	return cutSecrets(pieces, text[from:], list[1:])
}

// unseal restores a URL with today's secrets. It fails if one of them is gone.
func (s *secrets) unseal(pieces []piece) (text string, ok bool) {
	for _, p := range pieces {
		if p.Label != "" {
			list := s.all()
			i := slices.IndexFunc(list, func(e secret) bool { return e.label == p.Label })
			if i < 0 {
				return "", false
			}
			if p.Text = list[i].value; p.Escaped {
				p.Text = escape(p.Text)
			}
		}
		text += p.Text
	}
	return text, true
}

// redact makes text from outside fit to show.
func (s *secrets) redact(text string) string { return showSealed(s.seal(text)) }

// redactURL also hides credentials that the server added, as in a signed link.
func (s *secrets) redactURL(uri string) string {
	return replaceCredentials(s.redact(uri), maskLiteral)
}

// credentials lists the values that tell an API who is calling.
func (s *secrets) credentials() (values []string) {
	for _, e := range s.list {
		if e.credential {
			values = append(values, e.value)
		}
	}
	slices.Sort(values)
	return values
}

// credentialIn reports whether text holds one of the credentials.
func (s *secrets) credentialIn(text string) bool {
	return slices.ContainsFunc(s.all(), func(e secret) bool { return e.credential && e.pattern.MatchString(text) })
}

// escape makes a value safe in any part of a URL.
func escape(value string) string { return strings.ReplaceAll(url.QueryEscape(value), "+", "%20") }

// inBody matches a name and its value: in JSON, in GraphQL within JSON, and in XML.
var inBody = []*regexp.Regexp{
	regexp.MustCompile(`"([^"\\]+)"\s*:\s*(?:"((?:\$\{[^}]*\}|[^"\\]|\\.)*)"|(\d{6,}|\$\{[^}]*\}))`),
	regexp.MustCompile(`(\w+)\s*:\s*\\"((?:\$\{[^}]*\}|[^"\\])*)\\"`),
	regexp.MustCompile(`<(?:\w+:)?(\w+)[^<>]*>([^<>]*)</`),
}

// replaceBodyCredentials is replaceCredentials for the body of a request.
func replaceBodyCredentials(body string, replace func(string) string) string {
	for _, pattern := range inBody {
		body = pattern.ReplaceAllStringFunc(body, func(match string) string {
			at := pattern.FindStringSubmatchIndex(match)
			name, from, to := match[at[2]:at[3]], at[4], at[5]
			if from < 0 {
				from, to = at[6], at[7]
			}
			value := match[from:to]
			if value == "" || isPlaceholder(value) || !credentialName(name) && !bearerLike.MatchString(value) {
				return match
			}
			return match[:from] + replace(value) + match[to:]
		})
	}
	if strings.IndexAny(strings.TrimSpace(body), "{[<") == 0 {
		return body
	}
	// The start of a form is like a query's.
	return replaceCredentials("&"+body, replace)[1:]
}

var bearerLike = regexp.MustCompile(`(?i)^bearer +\S{16,}$`)
