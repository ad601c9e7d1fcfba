package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"

	"github.com/headwater-stream/headwater"
)

// defaultListen is a variable so that a test can have it taken.
var defaultListen = "127.0.0.1:8088"

// serveFlags are those of run that configure its server.
type serveFlags struct {
	Listen         string   `group:"Server" env:"HEADWATER_LISTEN" placeholder:"HOST:PORT" help:"Where to serve the HTTP API and the console (default: 127.0.0.1:8088). Port 0 takes a free one, and \"off\" serves nothing."`
	Credentials    string   `group:"Server" env:"HEADWATER_CREDENTIALS" placeholder:"FILE" help:"A file of lines such as \"admin USER:PASSWORD\", for the roles read, write and admin. Or set HEADWATER_READ_AUTH, HEADWATER_WRITE_AUTH or HEADWATER_ADMIN_AUTH to USER:PASSWORD."`
	TLSCert        string   `group:"Server" name:"tls-cert" env:"HEADWATER_TLS_CERT" and:"tls" placeholder:"FILE" help:"Serve HTTPS, with this PEM certificate chain."`
	TLSKey         string   `group:"Server" name:"tls-key" env:"HEADWATER_TLS_KEY" and:"tls" placeholder:"FILE" help:"The certificate's PEM key."`
	AllowHost      []string `group:"Server" env:"HEADWATER_ALLOW_HOST" placeholder:"NAME" help:"Further names by which clients reach the server."`
	MaxBody        uint32   `group:"Server" env:"HEADWATER_MAX_BODY" placeholder:"MIB" help:"The largest request (default: 16)."`
	MaxQueries     uint16   `group:"Server" env:"HEADWATER_MAX_QUERIES" placeholder:"N" help:"The most statements that run at once, beside push queries (default: 64)."`
	MaxPushQueries uint16   `group:"Server" env:"HEADWATER_MAX_PUSH_QUERIES" placeholder:"N" help:"The most open push queries (default: 2000)."`
}

// runServing is Bus.Run with a server beside it. If either fails, both end.
func (f *serveFlags) runServing(a *app, bus *headwater.Bus, run headwater.RunOptions) error {
	if f.Listen == "off" {
		return bus.Run(a.ctx, run)
	}
	o, err := f.options()
	if err != nil {
		return err
	}
	l, err := f.listen()
	if err != nil && f.Listen == "" {
		// Most likely another run has the port, and this one is still of use without.
		a.logger.Warn(fmt.Sprintf("serving no HTTP: %v. Choose another address with --listen, or none with --listen off", err))
		return bus.Run(a.ctx, run)
	}
	if err != nil {
		return err
	}

	ctx, cancel := context.WithCancelCause(a.ctx)
	started, applied, stopped := make(chan struct{}), make(chan struct{}), make(chan struct{})
	o.Ready, run.Applied = applied, func() { close(applied) }
	o.Started = func(url string) {
		a.logger.Info("serving on " + url)
		if o.TLS == nil && !l.Addr().(*net.TCPAddr).IP.IsLoopback() {
			a.logger.Warn("passwords and data cross the network unencrypted; give --tls-cert and --tls-key")
		}
		close(started)
	}
	go func() {
		defer close(stopped)
		cancel(bus.Serve(ctx, l, o))
	}()
	select {
	case <-started:
		cancel(bus.Run(ctx, run))
	case <-stopped:
	}
	<-stopped
	return context.Cause(ctx)
}

func (f *serveFlags) listen() (net.Listener, error) {
	if f.Listen == "" {
		return net.Listen("tcp", defaultListen)
	}
	if _, _, err := net.SplitHostPort(f.Listen); err != nil {
		return nil, fmt.Errorf("--listen takes HOST:PORT, such as %s, or off", defaultListen)
	}
	return net.Listen("tcp", f.Listen)
}

func (f *serveFlags) options() (o headwater.ServeOptions, err error) {
	o = headwater.ServeOptions{Hosts: f.AllowHost, MaxBodyBytes: int64(f.MaxBody) << 20, MaxQueries: int(f.MaxQueries), MaxPushQueries: int(f.MaxPushQueries)}
	if host, _, _ := net.SplitHostPort(f.Listen); host != "" && net.ParseIP(host) == nil && host != "localhost" {
		o.Hosts = append(o.Hosts, host)
	}
	if f.TLSCert != "" {
		certificate, err := tls.LoadX509KeyPair(f.TLSCert, f.TLSKey)
		if err != nil {
			return o, fmt.Errorf("load --tls-cert and --tls-key: %w", err)
		}
		o.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}}
	}
	o.Credentials, err = f.credentials()
	return o, err
}

// credentials never quotes what it reads.
func (f *serveFlags) credentials() (all []headwater.Credential, err error) {
	add := func(role, pair string) bool {
		user, password, _ := strings.Cut(strings.TrimSpace(pair), ":")
		all = append(all, headwater.Credential{Role: role, User: user, Password: password})
		return user != "" && password != ""
	}
	for _, role := range []string{"read", "write", "admin"} {
		name := "HEADWATER_" + strings.ToUpper(role) + "_AUTH"
		if pair := os.Getenv(name); pair != "" && !add(role, pair) {
			return nil, fmt.Errorf("%s must be USER:PASSWORD", name)
		}
	}
	if f.Credentials == "" {
		return all, nil
	}
	text, err := os.ReadFile(f.Credentials)
	if err != nil {
		return nil, err
	}
	before := len(all)
	for i, line := range strings.Split(strings.TrimPrefix(string(text), "\uFEFF"), "\n") {
		words := strings.Fields(line)
		if len(words) > 0 && words[0][0] != '#' && !add(words[0], strings.TrimPrefix(strings.TrimSpace(line), words[0])) {
			return nil, fmt.Errorf("%s, line %d: write ROLE USER:PASSWORD", f.Credentials, i+1)
		}
	}
	if len(all) == before {
		return nil, errors.New(f.Credentials + " holds no credentials")
	}
	return all, nil
}

type consoleCommand struct{}

func (consoleCommand) Help() string {
	return `The link works once, within two minutes, and signs a browser in as an admin of the server that headwater run has started on this data.`
}

func (consoleCommand) Run(a *app) error {
	if err := a.requireData(); err != nil {
		return err
	}
	return a.withBus(func(bus *headwater.Bus) error {
		link, err := bus.ConsoleLink(a.ctx)
		if err == nil {
			_, err = fmt.Fprintln(a.screen, link)
		}
		return err
	})
}
