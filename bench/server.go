package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
)

// served is a headwater run that serves on loopback.
type served struct {
	cmd     *exec.Cmd
	address string
}

var servingOn = regexp.MustCompile(`serving on http://(\S+)`)

func (h headwater) serve(ctx context.Context, dir string) (*served, error) {
	cmd := exec.CommandContext(ctx, string(h), "run", "--listen", "127.0.0.1:0", "--data", dataDir(dir))
	cmd.Env = slices.DeleteFunc(os.Environ(), ownSetting.MatchString)
	log, err := cmd.StderrPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	s := &served{cmd: cmd}
	line, _ := bufio.NewReader(log).ReadString('\n')
	if match := servingOn.FindStringSubmatch(line); match != nil {
		s.address = match[1]
		go io.Copy(io.Discard, log) //nolint:errcheck // It ends with the process.
		return s, nil
	}
	s.stop()
	return nil, fmt.Errorf("headwater run did not serve: %s", line)
}

func (s *served) stop() {
	_ = s.cmd.Process.Kill()
	_ = s.cmd.Wait()
}

// connection is an HTTP/1.1 client that costs little, since it shares the server's cores.
type connection struct {
	net.Conn
	in   *bufio.Reader
	body bytes.Buffer
}

func (s *served) dial() (*connection, error) {
	conn, err := net.Dial("tcp", s.address)
	if err != nil {
		return nil, err
	}
	return &connection{Conn: conn, in: bufio.NewReader(conn)}, conn.SetDeadline(time.Now().Add(runLimit))
}

// open sends a request such as "GET /info", and returns the body of its reply.
func (c *connection) open(request, body string) (io.Reader, error) {
	if _, err := fmt.Fprintf(c, "%s HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s", request, len(body), body); err != nil {
		return nil, err
	}
	resp, err := http.ReadResponse(c.in, nil) //nolint:bodyclose // The connection is closed instead.
	if err != nil {
		return nil, err
	}
	if resp.StatusCode != http.StatusOK {
		text, _ := io.ReadAll(resp.Body)
		return nil, fmt.Errorf("%s: %s: %s", request, resp.Status, text)
	}
	return resp.Body, nil
}

// call returns a reply's whole body, which is good until the next call.
func (c *connection) call(request, body string) ([]byte, error) {
	reply, err := c.open(request, body)
	if err != nil {
		return nil, err
	}
	c.body.Reset()
	_, err = c.body.ReadFrom(reply)
	return c.body.Bytes(), err
}

var cpuMetric = regexp.MustCompile(`\nprocess_cpu_seconds_total (\S+)`)

// cpu returns the time that the server has used.
func (c *connection) cpu() (time.Duration, error) {
	text, err := c.call("GET /metrics", "")
	match := cpuMetric.FindSubmatch(text)
	if match == nil {
		return 0, cmp.Or(err, errors.New("the server does not report its CPU time on this system"))
	}
	seconds, err := strconv.ParseFloat(string(match[1]), 64)
	return time.Duration(seconds * float64(time.Second)), err
}

var peakLine = regexp.MustCompile(`VmHWM:\s*(\d+) kB`)

// peakOf returns a running process's highest resident memory, or 0 on a system other than Linux.
func peakOf(pid int) int64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	match := peakLine.FindSubmatch(status)
	if match == nil {
		return 0
	}
	kib, _ := strconv.ParseInt(string(match[1]), 10, 64)
	return kib << 10
}

// withServer starts a server that has run some statements, and kills it afterwards.
func (h headwater) withServer(ctx context.Context, dir, sql string, use func(*served, *connection) error) error {
	s, err := h.serve(ctx, dir)
	if err != nil {
		return err
	}
	defer s.stop()
	control, err := s.dial()
	if err != nil {
		return err
	}
	defer control.Close()
	if _, err := control.call("POST /ksql", fmt.Sprintf(`{"ksql":%q}`, sql)); err != nil {
		return err
	}
	return use(s, control)
}

const (
	pushClients = 1000
	pushPause   = 50 * time.Millisecond // Between two events.
	stallEvents = 64                    // Of 256 KiB each, which is more than sockets buffer.
)

// pushes times events from before their append to their arrival at each of many push
// queries, of which no two are the same. One more client has stopped reading.
func pushes(ctx context.Context, b *bench, in input) error {
	const create = "CREATE STREAM events (n BIGINT, kind INT, text STRING) WITH (kafka_topic = 'events', value_format = 'JSON', partitions = 1);"
	return b.headwater.withServer(ctx, in.dir, create, func(s *served, control *connection) error {
		var clients []*connection
		closeAll := func() {
			for _, c := range clients {
				c.Close()
			}
		}
		defer closeAll()
		subscribe := func(sql string) (*bufio.Reader, error) {
			c, err := s.dial()
			if err != nil {
				return nil, err
			}
			clients = append(clients, c)
			body, err := c.open("POST /query-stream", fmt.Sprintf(`{"sql":%q}`, sql))
			if err != nil {
				return nil, err
			}
			rows := bufio.NewReaderSize(body, 1024)
			_, err = rows.ReadSlice('\n')
			return rows, err
		}
		if _, err := subscribe("SELECT * FROM events EMIT CHANGES;"); err != nil {
			return err
		}
		for range stallEvents {
			if _, err := control.call("POST /topics/events", `{"text":"`+strings.Repeat("x", 256<<10)+`"}`); err != nil {
				return err
			}
		}
		arrivals := make([][]time.Time, pushClients)
		var reading errgroup.Group
		for i := range arrivals {
			rows, err := subscribe(fmt.Sprintf("SELECT n, text FROM events WHERE kind != %d EMIT CHANGES;", i))
			if err != nil {
				return err
			}
			reading.Go(func() (err error) {
				arrivals[i], err = awaitRows(rows, in.records)
				return err
			})
		}
		sent, waits, cpu, err := appendPaced(control, in.records)
		if err != nil {
			closeAll()
		}
		if err = cmp.Or(err, reading.Wait()); err != nil {
			return err
		}
		var delays []time.Duration
		for _, times := range arrivals {
			for n, at := range times {
				delays = append(delays, at.Sub(sent[n]))
			}
		}
		fmt.Fprintf(b.out, "\n%s: %d events to %d push queries beside a stalled one, answers checked\n", in.title, in.records, pushClients)
		fmt.Fprintf(b.out, "  until a row arrives: %s\n  until its append is answered: %s\n  server: %.1f ms of CPU an event, peak %d MiB\n",
			spread(delays), spread(waits), cpu.Seconds()*1000/float64(in.records), peakOf(s.cmd.Process.Pid)>>20)
		return nil
	})
}

func spread(times []time.Duration) string {
	slices.Sort(times)
	ms := func(percentile int) float64 { return times[(len(times)-1)*percentile/100].Seconds() * 1000 }
	return fmt.Sprintf("median %.1f ms, 99th percentile %.1f, most %.1f", ms(50), ms(99), ms(100))
}

const pushText = "an event of an ordinary size, as a webhook might bring it"

func appendPaced(control *connection, events int) (sent []time.Time, waits []time.Duration, cpu time.Duration, err error) {
	before, err := control.cpu()
	pace := time.NewTicker(pushPause)
	defer pace.Stop()
	for n := 0; n < events && err == nil; n++ {
		sent = append(sent, time.Now())
		_, err = control.call("POST /topics/events", fmt.Sprintf(`{"n":%d,"kind":-1,"text":%q}`, n, pushText))
		waits = append(waits, time.Since(sent[n]))
		<-pace.C
	}
	if err != nil {
		return nil, nil, 0, err
	}
	after, err := control.cpu()
	return sent, waits, after - before, err
}

func awaitRows(rows *bufio.Reader, events int) (arrivals []time.Time, err error) {
	arrivals = make([]time.Time, events)
	var want []byte
	for n := range arrivals {
		row, err := rows.ReadSlice('\n')
		arrivals[n] = time.Now()
		if want = append(strconv.AppendInt(append(want[:0], '['), int64(n), 10), `,"`+pushText+"\"]\n"...); !bytes.Equal(row, want) {
			return nil, errors.Join(fmt.Errorf("row %d is %q", n, row), err)
		}
	}
	return arrivals, nil
}

const lookupClients = 16

// keyLookups compares the rate of lookups of random keys with that of /info, in turn.
func keyLookups(ctx context.Context, b *bench, in input) error {
	const create = `CREATE STREAM events (k STRING, n BIGINT) WITH (kafka_topic = 'events', value_format = 'JSON', partitions = 1);
		CREATE TABLE totals AS SELECT k, COUNT(*) AS events, SUM(n) AS n FROM events GROUP BY k;`
	return b.headwater.withServer(ctx, in.dir, create, func(s *served, control *connection) error {
		for chunk := range slices.Chunk(rand.New(rand.NewPCG(b.seed, 0)).Perm(in.records), 10_000) {
			var events strings.Builder
			for _, n := range chunk {
				fmt.Fprintf(&events, `{"k":"key-%d","n":%d}`+"\n", n, n)
			}
			if _, err := control.call("POST /topics/events", events.String()); err != nil {
				return err
			}
		}
		ask := func(c *connection, request, body, want string) error {
			reply, err := c.call(request, body)
			if err == nil && !bytes.HasSuffix(reply, []byte(want)) {
				return fmt.Errorf("%s was answered by %s", body, reply)
			}
			return err
		}
		lookup := func(c *connection, random *rand.Rand) error {
			n := strconv.Itoa(random.IntN(in.records))
			return ask(c, "POST /query-stream", `{"sql":"SELECT * FROM totals WHERE k = 'key-`+n+`';"}`, `["key-`+n+`",1,`+n+"]\n")
		}
		// The first waits for the table.
		if err := lookup(control, rand.New(rand.NewPCG(b.seed, 0))); err != nil {
			return err
		}
		in.peerless = true
		var round uint64
		timed := func(name string, request func(*connection, *rand.Rand) error) entrant {
			return entrant{name, func(context.Context, string) (usage, error) {
				round++
				return s.hammer(control, in.records, b.seed+round, request)
			}, checkedAlready} // Each reply is checked as it comes.
		}
		return b.compare(ctx, in, b.runs, timed("key lookup", lookup),
			timed("/info", func(c *connection, _ *rand.Rand) error { return ask(c, "GET /info", "", `"RUNNING"}}`) }))
	})
}

// hammer makes requests on several connections at once. The CPU time is the server's.
func (s *served) hammer(control *connection, requests int, seed uint64, request func(*connection, *rand.Rand) error) (u usage, err error) {
	before, err := control.cpu()
	if err != nil {
		return u, err
	}
	start := time.Now()
	var clients errgroup.Group
	for i := range lookupClients {
		clients.Go(func() error {
			c, err := s.dial()
			if err != nil {
				return err
			}
			defer c.Close()
			random := rand.New(rand.NewPCG(seed, uint64(i)))
			for n := i; n < requests && err == nil; n += lookupClients {
				err = request(c, random)
			}
			return err
		})
	}
	if err := clients.Wait(); err != nil {
		return u, err
	}
	u.Wall = time.Since(start)
	after, err := control.cpu()
	u.CPU, u.PeakBytes = after-before, peakOf(s.cmd.Process.Pid)
	return u, err
}
