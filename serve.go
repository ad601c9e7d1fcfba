package headwater

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"os"

	"github.com/headwater-stream/headwater/internal/server"
)

// The defaults of [ServeOptions].
const (
	DefaultMaxBodyBytes   = server.DefaultMaxBodyBytes
	DefaultMaxQueries     = server.DefaultMaxQueries
	DefaultMaxPushQueries = server.DefaultMaxPushQueries
)

// Credential gives a role to whoever sends its user and password with Basic
// authentication, or its password alone as a Bearer token.
type Credential struct {
	// Role is "read"; "write", which may also insert and run ksqlDB's own statements;
	// or "admin", which may also name a uri and read this process's environment.
	Role           string
	User, Password string
}

// ServeOptions configures [Bus.Serve].
type ServeOptions struct {
	// TLS, if set, has the server speak only HTTPS.
	TLS *tls.Config
	// Credentials are required of every caller, unless the address is on loopback and
	// all of them are admins'. A caller without any then has the role "write".
	Credentials []Credential
	// Hosts are further names by which clients reach the server. Others are refused.
	Hosts []string

	// MaxBodyBytes bounds a request, MaxPushQueries the open push queries, and
	// MaxQueries the other statements that run at once. Zero stands for the default.
	MaxBodyBytes               int64
	MaxQueries, MaxPushQueries int

	// Ready, if set, holds requests back until it is closed, as by [RunOptions.Applied].
	Ready <-chan struct{}
	// Started, if set, is called with the server's URL once it takes connections.
	Started func(url string)
}

// Serve serves ksqlDB's HTTP API, Headwater's own, webhooks and metrics on a TCP
// listener, which it closes. It returns when ctx ends, with its cause, once it has
// ended the open queries. Sources fetch only under [Bus.Run].
func (b *Bus) Serve(ctx context.Context, l net.Listener, o ServeOptions) (err error) {
	defer l.Close()
	d, err := b.directory()
	if err != nil {
		return err
	}
	c := server.Config{
		Dir: d, Logger: b.logger, Env: environment(), Connectors: b.connectors, TLS: o.TLS, Hosts: o.Hosts,
		MaxBodyBytes: o.MaxBodyBytes, MaxQueries: o.MaxQueries, MaxPushQueries: o.MaxPushQueries, Ready: o.Ready, Started: o.Started,
	}
	if c.WorkDir, err = os.Getwd(); err != nil {
		return err
	}
	for i, credential := range o.Credentials {
		role, known := server.ParseRole(credential.Role)
		if !known {
			return fmt.Errorf("the role of credential %d must be read, write or admin", i+1)
		}
		c.Credentials = append(c.Credentials, server.Credential{Role: role, User: credential.User, Password: credential.Password})
	}
	return server.Serve(ctx, l, c)
}

// ConsoleLink returns a link that signs one browser in, as an admin, to the latest
// server of this data, in whichever process. It works once, within two minutes.
func (b *Bus) ConsoleLink(ctx context.Context) (string, error) {
	d, err := b.directory()
	if err != nil {
		return "", err
	}
	return server.SignInLink(ctx, d)
}
