package source

// What must stay true:
//   - All who are configured with one refresh token share one grant, since a server
//     may take each refresh token only once.
//   - A refresh token that the server issues is durable before it, or the access
//     token that came with it, is used.
//
// Issued tokens are in the state of tokenOwner, which outlives any one source. HKDF
// turns the token uri, the client id and the configured refresh token into an entry's
// key and into an AES-256 key, so a newly configured token finds no entry, and wins.
// The value is the state's version byte, and then the token as AES-GCM seals it.

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"
	"golang.org/x/sync/semaphore"

	"github.com/headwater-stream/headwater/internal/store"
	"github.com/headwater-stream/headwater/internal/task"
)

var oauthProperties = Specs{
	{Name: "oauth2_token_uri", only: overHTTP, keepsPlace: true, embeds: replaceCredentials, set: (*Config).setTokenURI,
		Help: "Where to get OAuth2 access tokens."},
	{Name: "oauth2_client_id", only: overHTTP, keepsPlace: true, sent: true, set: setText(func(c *Config) *string { return &c.oauth.clientID }),
		Help: "The OAuth2 client's id."},
	{Name: "oauth2_client_secret", Secret: true, only: overHTTP, set: setText(func(c *Config) *string { return &c.oauth.clientSecret }),
		Help: "The OAuth2 client's secret."},
	{Name: "oauth2_refresh_token", Secret: true, only: overHTTP, set: setText(func(c *Config) *string { return &c.oauth.refreshToken }),
		Help: "A refresh token, to use instead of the client's own credentials."},
	{Name: "oauth2_scope", only: overHTTP, keepsPlace: true, sent: true, set: setText(func(c *Config) *string { return &c.oauth.scope }),
		Help: "The scopes to ask for, separated by spaces."},
	{Name: "oauth2_audience", only: overHTTP, keepsPlace: true, sent: true, set: setText(func(c *Config) *string { return &c.oauth.audience }),
		Help: "The audience to ask for."},
}

func setText(field func(*Config) *string) func(c *Config, name, value string) error {
	return func(c *Config, _, value string) error {
		*field(c) = strings.TrimSpace(value)
		return nil
	}
}

// oauthConfig is the part of a Config that says how to get access tokens.
type oauthConfig struct {
	tokenURI, clientID, clientSecret, refreshToken, scope, audience string
}

func (c *Config) setTokenURI(name, value string) error {
	c.oauth.tokenURI = strings.TrimSpace(value)
	if u, err := url.Parse(c.oauth.tokenURI); err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" || u.User != nil {
		return errors.New("it is not an http:// or https:// URL without a user or password")
	}
	c.noteURLCredentials(name, c.oauth.tokenURI)
	return nil
}

func (c *Config) checkOAuth() (name string, err error) {
	switch o := c.oauth; {
	case o == oauthConfig{}:
		return "", nil
	case o.tokenURI == "":
		return "oauth2_token_uri", errors.New("the other oauth2 properties need it")
	case o.refreshToken == "" && (o.clientID == "" || o.clientSecret == "" && len(c.certPEM) == 0):
		return "oauth2_token_uri", errors.New("it needs oauth2_client_id and oauth2_client_secret, or oauth2_refresh_token")
	}
	if c.oauth.clientSecret != "" {
		pair := url.QueryEscape(c.oauth.clientID) + ":" + url.QueryEscape(c.oauth.clientSecret)
		c.secrets.add("oauth2_client", base64.StdEncoding.EncodeToString([]byte(pair)), true)
	}
	c.secrets.issued = new(issuedSecrets)
	return "", nil
}

var tokenOwner = store.Owner{Task: "_oauth2"}

// maxTokenTime bounds a request for a token, which not even a task's stop cuts
// short: its answer may hold the only refresh token that still works.
const maxTokenTime = 30 * time.Second

// grant is the right to get access tokens. Its turn guards the fields after it.
type grant struct {
	entry []byte
	seal  cipher.AEAD
	turn  *semaphore.Weighted

	refresh string // The newest refresh token.
	saved   string // The newest that is configured or durable.
	tokens  map[oauthConfig]*oauth2.Token
}

func newGrant(entry, key []byte, configured string) (*grant, error) {
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	seal, err := cipher.NewGCMWithRandomNonce(block)
	return &grant{entry: entry, seal: seal, turn: semaphore.NewWeighted(1),
		refresh: configured, saved: configured, tokens: map[oauthConfig]*oauth2.Token{}}, err
}

func (s *Shared) grant(o oauthConfig) (*grant, error) {
	keys, err := hkdf.Key(sha256.New, fmt.Appendf(nil, "%q %q %q", o.tokenURI, o.clientID, o.refreshToken), nil, "headwater oauth2", 16+32)
	if err != nil {
		return nil, err
	}
	entry, key := keys[:16], keys[16:]
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.grants[string(entry)] == nil {
		g, err := newGrant(entry, key, o.refreshToken)
		if err != nil {
			return nil, err
		}
		s.grants[string(entry)] = g
	}
	return s.grants[string(entry)], nil
}

// accessToken returns a token that has not expired, and was not issued as stale.
func (c *client) accessToken(ctx context.Context, stale *oauth2.Token) (*oauth2.Token, error) {
	g, o := c.grant, c.cfg.oauth
	if err := g.turn.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer g.turn.Release(1)
	ctx = context.WithoutCancel(ctx)
	if err := c.shared.saveGrant(ctx, g); err != nil {
		return nil, err
	}
	if token := g.tokens[o]; !token.Valid() || token == stale {
		// Another worker may have had the source meanwhile, and used the token.
		if err := c.shared.loadGrant(ctx, g); err != nil {
			return nil, err
		}
		c.cfg.secrets.issued.add(g.refresh)
		token, err := c.fetchToken(ctx, g.refresh)
		if err != nil {
			return nil, c.explainToken(err)
		}
		if g.tokens[o] = token; g.refresh != "" {
			g.refresh = token.RefreshToken
		}
		if err := c.shared.saveGrant(ctx, g); err != nil {
			return nil, err
		}
	}
	c.cfg.secrets.issued.add(g.refresh, g.tokens[o].AccessToken)
	return g.tokens[o], nil
}

// loadGrant takes the refresh token that was saved last, if there is one.
func (s *Shared) loadGrant(ctx context.Context, g *grant) error {
	if g.refresh == "" {
		return nil
	}
	if s.tokenStore == nil {
		return task.Permanent(errors.New("the server may replace oauth2_refresh_token when it is used, and nothing is stored here: give an access token as bearer_token"))
	}
	view, err := s.tokenStore.View(ctx, tokenOwner)
	if err != nil {
		return fmt.Errorf("open the saved refresh tokens: %w", err)
	}
	defer view.Close()
	return g.load(ctx, view)
}

// saveGrant saves the refresh token if it is new.
func (s *Shared) saveGrant(ctx context.Context, g *grant) error {
	if g.refresh == g.saved {
		return nil
	}
	s.savingToken.Lock()
	defer s.savingToken.Unlock()
	err := store.Edit(ctx, s.tokenStore, tokenOwner, func(_ store.State, c *store.Commit) error {
		c.State.Set(g.entry, g.seal.Seal([]byte{stateVersion}, nil, []byte(g.refresh), nil))
		return nil
	})
	if err != nil {
		return fmt.Errorf("save the new refresh token: %w", err)
	}
	g.saved = g.refresh
	return nil
}

func (g *grant) load(ctx context.Context, state store.State) error {
	values, err := state.Get(ctx, g.entry)
	if err != nil {
		return err
	}
	if values[0] != nil {
		sealed, err := checkVersion(values[0])
		if err != nil {
			return err
		}
		token, err := g.seal.Open(nil, nil, sealed, nil)
		if err != nil {
			return fmt.Errorf("%w: the saved refresh token cannot be read: set oauth2_refresh_token to a new one", store.ErrCorrupt)
		}
		g.refresh, g.saved = string(token), string(token)
	}
	return nil
}

func (c *client) fetchToken(ctx context.Context, refresh string) (*oauth2.Token, error) {
	o := c.cfg.oauth
	// This client also sends a scope with a refresh token, which some servers need.
	config := clientcredentials.Config{ClientID: o.clientID, ClientSecret: o.clientSecret, TokenURL: o.tokenURI,
		Scopes: strings.Fields(o.scope), EndpointParams: url.Values{}}
	if refresh != "" {
		config.EndpointParams = url.Values{"grant_type": {"refresh_token"}, "refresh_token": {refresh}}
	}
	if o.audience != "" {
		config.EndpointParams.Set("audience", o.audience)
	}
	if o.clientSecret == "" {
		config.AuthStyle = oauth2.AuthStyleInParams
	}
	ctx, cancel := context.WithTimeout(ctx, maxTokenTime)
	defer cancel()
	return config.Token(context.WithValue(ctx, oauth2.HTTPClient, &http.Client{
		Transport:     c.tokenTransport,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}))
}

func (c *client) explainToken(err error) error {
	action := "get an access token from " + c.cfg.secrets.redactURL(c.cfg.oauth.tokenURI)
	refusal, ok := errors.AsType[*oauth2.RetrieveError](err)
	if !ok {
		return fmt.Errorf("%s: %w", action, c.explain(err))
	}
	status := refusal.Response.StatusCode
	err = fmt.Errorf("%s: %s", action, c.answered(status, refusal.Body))
	if passes(status) || status == http.StatusTooManyRequests {
		return err
	}
	return task.Permanent(fmt.Errorf("%w: check the oauth2 properties, and that none has expired or been revoked", err))
}
