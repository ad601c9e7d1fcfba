//go:build unix

package main

import (
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/headwater-stream/headwater"
	"github.com/headwater-stream/headwater/internal/consume/feedtest"
)

// appendKeys appends a record for each key to the topic t.
func (w *workspace) appendKeys(keys ...string) {
	w.Helper()
	var lines strings.Builder
	for _, key := range keys {
		fmt.Fprintf(&lines, "{\"type\": %q}\n", key)
	}
	if o := w.try(lines.String(), "append", "t", "--key", "$.type"); o.code != 0 {
		w.Fatal(o.stderr)
	}
}

// consumeArgs runs the test processor as c. Its traits follow any flags, after a bar.
func consumeArgs(text string) []string {
	flags, traits, _ := strings.Cut(text, "|")
	return strings.Fields("consume t --name c " + flags + " -- processor " + traits)
}

// expectSeen checks what processors have been given since the last call.
func (w *workspace) expectSeen(want string) {
	w.Helper()
	path := filepath.Join(w.dir, "seen.txt")
	text, _ := os.ReadFile(path)
	_ = os.Remove(path)
	w.expect("what was seen", strings.ReplaceAll(strings.TrimSpace(string(text)), "\n", ", "), want)
}

func (w *workspace) awaitLag(lag int) (status string) {
	w.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
		if status = w.run("status", "--format", "json"); strings.Contains(status, fmt.Sprintf(`"LAG":%d,`, lag)) {
			return status
		} else if time.Now().After(deadline) {
			w.Fatalf("the lag is not %d: %s", lag, status)
		}
	}
}

func (w *workspace) expectIn(text string, wants ...string) {
	w.Helper()
	for _, want := range wants {
		if !strings.Contains(text, want) {
			w.Errorf("%q is missing from:\n%.2000s", want, text)
		}
	}
}

func (w *workspace) terminate(cmd *exec.Cmd) {
	w.Helper()
	_ = cmd.Process.Signal(syscall.SIGTERM)
	if err := cmd.Wait(); err != nil {
		w.Fatal(err)
	}
}

// awaitNoOrphans waits for the end of the processes in pids.txt.
func (w *workspace) awaitNoOrphans() {
	w.Helper()
	for word := range strings.FieldsSeq(w.await("pids.txt", "started")) {
		pid, err := strconv.Atoi(word)
		for deadline := time.Now().Add(time.Minute); err == nil && syscall.Kill(pid, 0) == nil; time.Sleep(10 * time.Millisecond) {
			if status, _ := os.ReadFile("/proc/" + word + "/status"); strings.Contains(string(status), "zombie") {
				break
			} else if time.Now().After(deadline) {
				w.Fatalf("process %d lives on", pid)
			}
		}
	}
}

func TestProcessorsGetEveryRecordAndResume(t *testing.T) {
	const v1, v2 = "shutdownTERMINATE", "shardEnded"
	for args, test := range map[string]struct{ replay, ending string }{
		"|":                        {"", v2},
		"| at-end":                 {"", v2},
		"| R":                      {"", v1},
		"| R at-end":               {"", v1},
		"| R legacy":               {"", v1},
		"--dialect v1 | v1 at-end": {"", v1},
		"| v1":                     {"after 1, ", v1},
		"| v1 at-end":              {"after TRIM_HORIZON, a b, é\t😀, ", v1},
		"| early":                  {"after 1, ", v1},
	} {
		t.Run(args, func(t *testing.T) {
			w := newWorkspace(t)
			w.appendKeys("a b", "é\t😀")
			w.run(consumeArgs("--once " + args)...)
			w.expectSeen("after TRIM_HORIZON, a b, é\t😀, " + test.replay + test.ending)
			// The partition has not ended, and the dialect is remembered.
			w.appendKeys("c")
			w.run(consumeArgs("--once " + args)...)
			w.expectSeen("after 1, c, " + test.ending)
			w.expectIn(w.awaitLag(0), `"READ":3,`)
		})
	}
}

func TestAFailedProcessorRestartsFromItsCheckpoint(t *testing.T) {
	for how, message := range map[string]string{
		"die":     "ended during processRecords (exit status 3), and its last words were: out of luck",
		"confuse": "broke the protocol",
		"raise":   "raised an exception during processRecords: ValueError: no",
	} {
		t.Run(how, func(t *testing.T) {
			w := newWorkspace(t)
			w.appendKeys("a", "b", "c", how, "e")
			o := w.try("", consumeArgs("--once --max-records 2 | spawns "+how)...)
			w.expectIn(fmt.Sprint(o.stderr, "code ", o.code), message, "code 0")
			w.expectSeen("after TRIM_HORIZON, a, b, c, after 1, c, " + how + ", e, shardEnded")
			w.awaitNoOrphans()
		})
	}
}

func TestOnceFailsIfTheProcessorKeepsFailing(t *testing.T) {
	w := newWorkspace(t)
	w.appendKeys("a", "die")
	w.refused("the consumer c failed: shardId-000000000000: the processor ended", consumeArgs("--once --max-records 1 | die always at-end")...)
	w.expectIn(w.awaitLag(2), `"failed"`, "out of luck")
}

func TestAHungProcessorIsKilledAndItsLagShows(t *testing.T) {
	w := newWorkspace(t)
	w.appendKeys("a", "hang", "c")
	cmd := w.background("log", consumeArgs("--max-records 1 --grace 100ms | spawns hang always")...)
	w.await("hang", "happened")
	w.awaitLag(2)
	w.appendKeys("d")
	w.awaitLag(3)
	w.refused("the consumer c is running", "reset", "c", "--to", "latest")
	w.terminate(cmd)
	w.awaitNoOrphans()

	cmd = w.background("log", consumeArgs("--timeout 1s | spawns hang always")...)
	w.await("log", "did not answer processRecords within 1s, and was killed")
	w.expectIn(w.awaitLag(3), "did not answer")
	w.terminate(cmd)
	w.awaitNoOrphans()
}

func TestAProcessorThatIgnoresShutdownIsKilled(t *testing.T) {
	w := newWorkspace(t)
	w.appendKeys("a")
	w.refused("did not answer shutdownRequested within 100ms", consumeArgs("--once --grace 100ms | spawns deaf at-end")...)
	w.awaitLag(1)
	w.run(consumeArgs("--once --grace 100ms | spawns deaf")...) // Nothing is left undone.
	w.awaitLag(0)
	w.awaitNoOrphans()
}

func TestASignalLetsAProcessorCheckpoint(t *testing.T) {
	w := newWorkspace(t)
	w.appendKeys("a")
	w.write("app.properties", "callProcessRecordsEvenForEmptyRecordList=true\nidleTimeBetweenReadsInMillis=1\n")
	cmd := w.background("log", consumeArgs("--properties app.properties | R at-end")...)
	w.await("seen.txt", "a\n")
	w.appendKeys("b")
	w.await("seen.txt", "b\n")
	w.awaitLag(2)
	w.terminate(cmd)
	w.expectSeen("after TRIM_HORIZON, a, b, shutdownTERMINATE")
	w.awaitLag(0)
}

func TestNoProcessorOutlivesAKill(t *testing.T) {
	w := newWorkspace(t)
	w.appendKeys("a")
	cmd := w.background("log", consumeArgs("| R spawns")...)
	w.await("seen.txt", "a\n")
	_ = cmd.Process.Kill()
	w.awaitNoOrphans()
}

func TestStrayOutputIsLogged(t *testing.T) {
	w := newWorkspace(t)
	w.appendKeys("a")
	o := w.try("", consumeArgs("--once | noisy")...)
	w.expectIn(o.stderr, "c: chatter", `{"action":"opened"}`, "grumble", "x… (cut short)", "(cut short)")
	w.expectSeen("after TRIM_HORIZON, a, shardEnded")
}

func TestCheckpointsThatAreRefused(t *testing.T) {
	w := newWorkspace(t)
	w.appendKeys("a")
	o := w.try("", consumeArgs("--once | tries none")...)
	w.expectIn(o.stderr, `a checkpoint was refused`, "so they will come again")
	w.expectSeen("after TRIM_HORIZON, InvalidStateException, a, " + strings.Repeat("IllegalArgumentException, ", 3) + "shardEnded")
	w.awaitLag(1)
}

func TestConsumeWithProperties(t *testing.T) {
	w := newWorkspace(t)
	w.sql("CREATE STREAM t (type STRING) WITH (kafka_topic = 't', partitions = 1, value_format = 'JSON')")
	w.write("app.properties", "executableName = processor  v1\r\napplicationName: c\r\nmaxRecrods=1\r\ncallProcessRecordsEvenForEmptyRecordList=TRUE\r\nidleTimeBetweenReadsInMillis=1\r\n")
	cmd := w.background("log", "consume", "t", "--properties", "app.properties", "--dialect", "v1")
	// A checkpoint after an empty batch is accepted, before any record and after one.
	w.await("seen.txt", "after TRIM_HORIZON\nempty\nempty\n")
	w.appendKeys("a")
	w.await("seen.txt", "a\nempty\nempty\n")
	w.terminate(cmd)
	if seen := w.await("seen.txt", "shutdownTERMINATE"); strings.Contains(seen, "Exception") {
		t.Error(seen)
	}
	w.await("log", "app.properties: these keys have no effect: maxRecrods")

	w.write("app.py", "")
	for text, want := range map[string]string{
		"applicationName=c":                          "has no executableName",
		"executableName=processor":                   "has no applicationName",
		"applicationName=c\nexecutableName=app.py":   "write ./app.py",
		"applicationName=c\nexecutableName=./app.py": "is not executable",
		"timeoutInSeconds=1m":                        `timeoutInSeconds is "1m"`,
	} {
		w.write("app.properties", text)
		w.refused(want, "consume", "t", "--properties", "app.properties")
	}
	w.run("remove", "c")
	w.expect("status", w.run("status", "--format", "json"), "")
}

func TestProcessorsOnShardsThatEnd(t *testing.T) {
	for _, test := range []struct {
		traits      string
		ended, lost bool
		seen, saved string
	}{
		{"", true, false, "k, shardEnded", "SHARD_END"},
		{"R at-end", true, false, "k, shutdownTERMINATE", "SHARD_END"},
		{"v1", true, false, "k, after 7, shutdownTERMINATE", "SHARD_END"},
		{"", false, false, "k, leaseLost", "7"},
		{"at-end", false, false, "k, shardEnded", "7"},
		{"R", false, true, "k, ShutdownException, shutdownZOMBIE", "TRIM_HORIZON"},
	} {
		t.Run(fmt.Sprint(test), func(t *testing.T) {
			w := newWorkspace(t)
			feed := &feedtest.Feed{Records: feedtest.Aggregate("7", "x"), Ended: test.ended}
			if feed.Records[0].PartitionKey = "k"; test.lost {
				feed.Lose()
			}
			args := []string{"sh", "-c", `cd "$0" && ` + "GORACE=" + noRaceSleep + " exec processor " + test.traits, w.dir}
			err := headwater.ConsumeCommand(t.Context(), nil, "c", "s", headwater.Command{Args: args, From: feed, Once: true, Logger: slog.New(slog.DiscardHandler)})
			if (err != nil) != test.lost {
				t.Error(err)
			}
			w.expectSeen("after TRIM_HORIZON, " + test.seen)
			w.expect("the checkpoint", feed.Start().Sequence, test.saved)
		})
	}
}
