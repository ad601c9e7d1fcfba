package server

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/headwater-stream/headwater/internal/datadir"
	"github.com/headwater-stream/headwater/internal/store"
)

// The owner proves who they are by writing to the store, which nobody else can: a
// link's token is good if its hash is on the notice board. No secret is stored.
const (
	linkLifetime    = 2 * time.Minute
	sessionLifetime = 12 * time.Hour
	maxAdverts      = 32 // Killed servers leave theirs behind.
	boardVersion    = 1
)

var boardOwner = store.Owner{Task: "_console"}

// board is what servers and the makers of links tell each other.
type board struct {
	Version int                  `json:"version"`
	Servers []advert             `json:"servers"` // The latest last.
	Links   map[string]time.Time `json:"links"`   // When each expires, by its token's hash.
}

type advert struct {
	ID  string `json:"id"`
	URL string `json:"url"`
}

func parseBoard(value []byte) (b board, err error) {
	b = board{Version: boardVersion, Links: map[string]time.Time{}}
	if value != nil && (json.Unmarshal(value, &b) != nil || b.Version != boardVersion) {
		return b, errors.New("the list of servers is damaged, or was written by a newer Headwater")
	}
	maps.DeleteFunc(b.Links, func(_ string, expires time.Time) bool { return time.Now().After(expires) })
	return b, nil
}

func readBoard(ctx context.Context, dir *datadir.Dir) (board, error) {
	value, err := dir.Value(ctx, boardOwner)
	if err != nil {
		return board{}, err
	}
	return parseBoard(value)
}

func updateBoard(ctx context.Context, dir *datadir.Dir, change func(*board)) error {
	return dir.UpdateValue(ctx, boardOwner, func(value []byte) ([]byte, error) {
		b, err := parseBoard(value)
		if err != nil {
			return nil, err
		}
		change(&b)
		return json.Marshal(b)
	})
}

// advertise tells SignInLink of a server, until the function returned is called.
func advertise(ctx context.Context, dir *datadir.Dir, url string) (withdraw func(), err error) {
	own := advert{rand.Text(), url}
	remove := func(b *board) { b.Servers = slices.DeleteFunc(b.Servers, func(a advert) bool { return a == own }) }
	withdraw = func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopGrace)
		defer cancel()
		_ = updateBoard(ctx, dir, remove) // An address where nothing answers is passed over.
	}
	return withdraw, updateBoard(ctx, dir, func(b *board) {
		b.Servers = append(b.Servers[max(0, len(b.Servers)-maxAdverts+1):], own)
	})
}

func tokenHash(token string) string {
	sum := sha256.Sum256([]byte(token))
	return hex.EncodeToString(sum[:])
}

// SignInLink returns a link that makes one browser an admin of the directory's
// latest server, if it is opened soon.
func SignInLink(ctx context.Context, dir *datadir.Dir) (string, error) {
	b, err := readBoard(ctx, dir)
	if err != nil {
		return "", err
	}
	for _, server := range slices.Backward(b.Servers) {
		if !answers(ctx, server.URL) {
			continue
		}
		token := rand.Text()
		err := updateBoard(ctx, dir, func(b *board) { b.Links[tokenHash(token)] = time.Now().Add(linkLifetime) })
		return server.URL + "/signin?token=" + token, err
	}
	return "", errors.New("nothing serves this data over HTTP; start headwater run first")
}

func answers(ctx context.Context, address string) bool {
	u, err := url.Parse(address)
	if err != nil {
		return false
	}
	conn, err := (&net.Dialer{Timeout: time.Second}).DialContext(ctx, "tcp", u.Host)
	return err == nil && conn.Close() == nil
}

// signIn trades a link's token for a session.
func (s *server) signIn(c *call) error {
	hash := tokenHash(c.URL.Query().Get("token"))
	b, err := readBoard(c.Context(), s.Dir)
	_, valid := b.Links[hash]
	// Only a good token may cost a commit. A preview of the link must not use it up.
	if valid = valid && c.Method == http.MethodGet; valid {
		err = updateBoard(c.Context(), s.Dir, func(b *board) {
			_, valid = b.Links[hash]
			delete(b.Links, hash)
		})
	}
	if err != nil {
		return fmt.Errorf("check the link: %w", err)
	}
	if !valid {
		return problemf(codeForbidden, "this link has expired or was used; headwater console prints a new one")
	}
	s.gate.sessions.setCookie(c, s.gate.sessions.begin(), int(sessionLifetime.Seconds()))
	http.Redirect(c.w, c.Request, "/", http.StatusSeeOther)
	return nil
}

func (s *server) signOut(c *call) error {
	s.gate.sessions.end(c.Request)
	s.gate.sessions.setCookie(c, "", -1)
	return s.reply(c, struct{}{})
}

// sessions has the browsers that are signed in.
type sessions struct {
	cookie string // Its name has the port, since browsers share cookies among a host's ports.

	mu      sync.Mutex
	expires map[string]time.Time // By the hash of the cookie's value.
}

func (s *sessions) setCookie(c *call, value string, maxAge int) {
	http.SetCookie(c.w, &http.Cookie{Name: s.cookie, Value: value, Path: "/", MaxAge: maxAge, HttpOnly: true, Secure: c.TLS != nil, SameSite: http.SameSiteStrictMode})
}

func (s *sessions) begin() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.expires == nil {
		s.expires = map[string]time.Time{}
	}
	maps.DeleteFunc(s.expires, func(_ string, at time.Time) bool { return time.Now().After(at) })
	value := rand.Text()
	s.expires[tokenHash(value)] = time.Now().Add(sessionLifetime)
	return value
}

func (s *sessions) has(r *http.Request) bool {
	cookie, err := r.Cookie(s.cookie)
	if err != nil {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return time.Now().Before(s.expires[tokenHash(cookie.Value)])
}

func (s *sessions) end(r *http.Request) {
	if cookie, err := r.Cookie(s.cookie); err == nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.expires, tokenHash(cookie.Value))
	}
}
