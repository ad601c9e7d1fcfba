package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"
)

// resident is a peer that stays up between runs, so that its JVM is warm. It takes lines
// on its standard input, and replies in JSON.
type resident struct {
	cmd     *exec.Cmd
	in      io.Writer
	replies *json.Decoder
	log     string
}

// startJava runs a class that installJava has compiled, in dir. The parallel collector
// has the best throughput, and a heap of fixed size spares it from growing.
func startJava(ctx context.Context, home, dir, class string, args ...string) (*resident, error) {
	cmd := exec.CommandContext(ctx, "java", slices.Concat([]string{
		"-XX:+UseParallelGC", "-Xms3g", "-Xmx3g", "-Djava.net.preferIPv4Stack=true", "-Djava.io.tmpdir=" + dir,
		"-Dorg.slf4j.simpleLogger.defaultLogLevel=error", "-cp", classPath(home), class,
	}, args)...)
	log, err := os.CreateTemp(dir, "log")
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd.Dir, cmd.Stderr = dir, log
	in, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	out, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	return &resident{cmd, in, json.NewDecoder(out), log.Name()}, cmd.Start()
}

func classPath(home string) string {
	return home + string(os.PathListSeparator) + filepath.Join(home, "libs", "*")
}

// tell sends a line. If the program has ended, reply says why.
func (r *resident) tell(line string) { fmt.Fprintln(r.in, line) }

func (r *resident) reply(into any) error {
	limit := time.AfterFunc(runLimit, r.kill)
	defer limit.Stop()
	if err := r.replies.Decode(into); err != nil {
		messages, _ := os.ReadFile(r.log)
		return fmt.Errorf("java gave no reply: %w\n%.4000s", err, messages)
	}
	return nil
}

func (r *resident) kill() { _ = r.cmd.Process.Kill() }

func (r *resident) stop() {
	r.kill()
	_ = r.cmd.Wait()
}
