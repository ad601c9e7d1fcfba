//go:build integration

package kafka_test

import (
	"bufio"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"

	"github.com/headwater-stream/headwater/internal/store"
	"github.com/headwater-stream/headwater/internal/store/kafka"
	"github.com/headwater-stream/headwater/internal/store/storetest"
)

const servicesScript = "../../../.ci/services"

// ownBroker starts a broker that the test may reconfigure, and returns a function that kills and restarts it.
func (v *service) ownBroker() (restart func()) {
	// The broker lasts until the shell's input closes, even if this process dies.
	cmd := exec.Command(servicesScript, "--only", "kafka", "run", "sh", "-c", `echo "$TEST_KAFKA_BROKERS $TEST_SERVICES_DIR"; cat`)
	cmd.Stderr = os.Stderr
	in, err := cmd.StdinPipe()
	ok(v, err)
	out, err := cmd.StdoutPipe()
	ok(v, err)
	ok(v, cmd.Start())
	v.Cleanup(func() {
		ok(v, in.Close())
		ok(v, cmd.Wait())
	})
	line, err := bufio.NewReader(out).ReadString('\n')
	ok(v, err)
	broker, dir, _ := strings.Cut(strings.TrimSpace(line), " ")
	v.options.Brokers = []string{broker}
	return func() {
		cmd := exec.Command(servicesScript, "restart", "kafka")
		cmd.Env, cmd.Stderr = append(os.Environ(), "TEST_SERVICES_DIR="+dir), os.Stderr
		ok(v, cmd.Run())
	}
}

func TestOnABrokerOfItsOwn(t *testing.T) {
	v := newService(t)
	restart := v.ownBroker()
	t.Run("StateSurvivesCompaction", func(t *testing.T) { stateSurvivesCompaction(&service{t, v.ctx, v.options}) })
	t.Run("WorkGoesOnAfterARestart", func(t *testing.T) { workGoesOnAfterARestart(&service{t, v.ctx, v.options}, restart) })
}

func stateSurvivesCompaction(v *service) {
	v.configure(kmsg.ConfigResourceTypeBroker, "", "log.cleaner.backoff.ms", "100")
	s, behind := v.worker(), v.worker()
	random, model, l := rand.New(rand.NewPCG(3, 4)), map[string]string{}, v.claim(s, owner)
	v.wait(l.Commit(v.ctx, setting("doomed", "1")))
	v.equal("the replica that falls behind", v.state(behind, owner), "map[doomed:1]")
	c := &store.Commit{}
	c.State.DeleteRange(store.Prefix([]byte("d")))
	v.wait(l.Commit(v.ctx, c))
	for range 25 {
		v.wait(l.Commit(v.ctx, randomChanges(random, model)))
	}

	log := store.Partition{Topic: s.ChangelogOf(owner)}
	v.configure(kmsg.ConfigResourceTypeTopic, log.Topic,
		"min.compaction.lag.ms", "0", "delete.retention.ms", "0", "min.cleanable.dirty.ratio", "0", "segment.ms", "1")
	// What is left is a record for each key and each piece: no tombstone, and no piece of an old value.
	end, live := v.bounds(s, log).End, len(model)
	for _, value := range model {
		if len(value) > 1<<20 {
			live += (len(value) + 1<<20 - 1) >> 20
		}
	}
	v.eventually("the changelog is compacted", func() bool {
		v.wait(l.Commit(v.ctx, &store.Commit{})) // The newest segment is never compacted.
		records, err := v.read(s, log, store.Span{End: end})
		ok(v, err)
		return len(records) == live
	})
	v.same("a new worker's state", v.state(v.worker(), owner), model)
	ok(v, behind.Age(v.ctx, owner, 7*24*time.Hour))
	v.same("the state of a worker that missed the tombstones", v.state(behind, owner), model)
}

// countUp commits the numbers in order, as a task would, until ctx ends.
func countUp(ctx context.Context, s store.Store, p store.Partition) {
	for ctx.Err() == nil {
		l, err := s.Claim(ctx, store.Owner{Task: "counter"})
		for err == nil {
			var values [][]byte
			if values, err = l.Get(ctx, []byte("n")); err == nil {
				n, _ := strconv.Atoi(string(values[0]))
				_, err = l.Commit(ctx, setting("n", fmt.Sprint(n+1), storetest.Texts(p, fmt.Sprint(n)))).Wait(ctx)
			}
		}
	}
}

func workGoesOnAfterARestart(v *service, restart func()) {
	s, other := v.worker(), v.worker()
	p, quiet := v.create(s, 1), v.create(s, 1)
	group := v.join(other)
	v.members(group, 1)
	v.wait(s.Append(v.ctx, storetest.Events(store.Partition{Topic: v.create(s, 1).Topic}, "before")))
	woken := make(chan error, 1)
	go func() { woken <- other.Wait(v.ctx, map[store.Partition]store.Offset{quiet: 0}) }()
	ctx, stop := context.WithCancel(v.ctx)
	stopped := make(chan struct{})
	go func() { defer close(stopped); countUp(ctx, s, p) }()
	defer func() { stop(); <-stopped }()

	ok(v, other.Wait(v.ctx, map[store.Partition]store.Offset{p: 20}))
	restart()
	v.wait(s.Append(v.ctx, storetest.Events(quiet, "after")))
	ok(v, <-woken)
	ok(v, other.Wait(v.ctx, map[store.Partition]store.Offset{p: v.bounds(other, p).End + 20}))
	stop()
	<-stopped

	n, err := strconv.Atoi(v.entries(v.claim(other, store.Owner{Task: "counter"}))["n"])
	ok(v, err)
	v.equal("values", v.values(other, p), storetest.Numbered("", 0, n))
	v.members(v.join(s), 2)
	v.members(group, 2)
}

// TestMain runs this in a process of its own, which prints each list's length.
func beMember(dir, serviceID string) error {
	s, err := kafka.Open(context.Background(), kafka.Options{Brokers: strings.Split(os.Getenv("TEST_KAFKA_BROKERS"), ","), ServiceID: serviceID, Dir: dir})
	if err != nil {
		return err
	}
	for m, err := range s.Join(context.Background(), "group") {
		if err != nil {
			return err
		}
		fmt.Println(len(m.All))
	}
	return nil
}

func TestMain(m *testing.M) {
	if len(os.Args) == 4 && os.Args[1] == "member" {
		fmt.Fprintln(os.Stderr, beMember(os.Args[2], os.Args[3]))
		os.Exit(1)
	}
	goleak.VerifyTestMain(m)
}

func TestAFrozenMemberIsLeftOutAndKnowsIt(t *testing.T) {
	v := newService(t)
	group := v.join(v.worker())
	v.members(group, 1)
	cmd := exec.CommandContext(v.ctx, os.Args[0], "member", t.TempDir(), v.options.ServiceID)
	cmd.Stderr = os.Stderr
	out, err := cmd.StdoutPipe()
	ok(t, err)
	ok(t, cmd.Start())
	defer func() { ok(t, cmd.Process.Kill()); _ = cmd.Wait() }()
	lines := bufio.NewScanner(out)
	expect := func(want string) {
		t.Helper()
		lines.Scan()
		v.equal("the size of the other's group", lines.Text(), want)
	}
	v.members(group, 2)
	expect("2")
	ok(t, cmd.Process.Signal(syscall.SIGSTOP))
	v.members(group, 1)
	ok(t, cmd.Process.Signal(syscall.SIGCONT))
	expect("0")
	expect("2")
	v.members(group, 2)
}
