//go:build integration

package sink_test

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/headwater-stream/headwater/internal/source/dbtest"
)

// link passes connections on to a test's database, and breaks them when told to.
type link struct {
	down atomic.Bool
	// loseCommit and loseAnswer break a connection just before or after its next COMMIT.
	loseCommit, loseAnswer atomic.Bool
}

// interpose has the world's sinks reach the database through a link.
func (w *world) interpose() *link {
	u, err := url.Parse(w.URI)
	w.must(err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	w.must(err)
	l, server := &link{}, u.Host
	u.Host, u.RawQuery = listener.Addr().String(), w.Pick("", "sslmode=disable", "ssl-mode=DISABLED")
	w.URI = u.String()
	var all sync.WaitGroup
	all.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			all.Go(func() { l.pass(client, server) })
		}
	})
	w.Cleanup(func() { _ = listener.Close(); all.Wait() })
	return l
}

func (l *link) pass(client net.Conn, address string) {
	defer client.Close()
	if l.down.Load() {
		return
	}
	server, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	var answers sync.WaitGroup
	defer answers.Wait()
	answers.Go(func() {
		defer server.Close()
		defer client.Close()
		_, _ = io.Copy(client, server)
	})
	for buffer := make([]byte, 1<<16); ; {
		n, err := client.Read(buffer)
		commit := bytes.HasSuffix(bytes.TrimSuffix(buffer[:n], []byte{0}), []byte("COMMIT"))
		if err != nil || l.down.Load() || commit && l.loseCommit.Swap(false) {
			_ = server.Close()
			return
		}
		if commit && l.loseAnswer.Swap(false) {
			_ = client.Close()
			_, _ = server.Write(buffer[:n])
			return
		}
		_, _ = server.Write(buffer[:n])
	}
}

func TestOutagesAndLostCommitsOnlyDelay(t *testing.T) {
	for _, kind := range []string{dbtest.Postgres, dbtest.MySQL} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, dbtest.New(t, kind), t.TempDir())
			w.Exec("CREATE TABLE t (n INT CHECK (n > 0))")
			l := w.interpose()
			w.define("STREAM", "n INT")
			w.serve()
			var n int64
			add := func() { n++; w.add(fmt.Sprintf(`{"n":%d}`, n), `{"n":0}`) }
			arrive := func() { w.await("the rows", func() bool { s := w.status(); return s.Written == n && s.Lag == 0 }) }
			add()
			arrive()
			for _, fault := range []*atomic.Bool{&l.loseCommit, &l.loseAnswer} {
				fault.Store(true)
				add()
				if arrive(); fault.Load() {
					t.Error("the link saw no COMMIT")
				}
			}
			l.down.Store(true)
			add()
			w.await("the outage to show", func() bool { s := w.status(); return s.State == "retrying" && s.Lag == 2 })
			add()
			l.down.Store(false)
			arrive()
			w.expect(numbers, "1; 2; 3; 4; 5")
			w.rejects(5)
		})
	}
}
