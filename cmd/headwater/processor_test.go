package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"
)

// processor is a KCL record processor, which the tests run as the command "processor". Its
// arguments are its traits. It notes what it is given in seen.txt, in its working directory.
//
//	v1, early   dies of the actions that those dialects lack; the default dialect is v2
//	R           has the quirks of AWR.Kinesis
//	at-end      checkpoints only when its shard ends; "none" never does
//	legacy      checkpoints at its last record under the key "checkpoint"
//	noisy       writes to both outputs
//	spawns      starts a process that lives on, and notes both ids in pids.txt
//	die, hang, confuse, raise   at a record with that key, each once unless "always"
//	deaf        never answers shutdownRequested
//	tries       asks for checkpoints that must be refused
type processor struct {
	in   *bufio.Reader
	last string
}

type processorAction struct {
	Action, Reason, ShardID, SequenceNumber string
	Error                                   string
	Checkpoint                              *string
	Records                                 []struct {
		Data                         []byte
		PartitionKey, SequenceNumber string
	}
}

func hasTrait(name string) bool { return slices.Contains(os.Args[1:], name) }

func noteIn(file string, words ...any) {
	f, err := os.OpenFile(file, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		die(err)
	}
	defer f.Close()
	fmt.Fprintln(f, words...)
}

func die(why any) {
	fmt.Fprintln(os.Stderr, why)
	os.Exit(3)
}

func hang() { time.Sleep(10 * time.Minute) }

func runProcessor() {
	if hasTrait("sleeps") {
		hang()
	}
	if hasTrait("spawns") {
		helper := exec.Command("processor", "sleeps")
		helper.Stdout, helper.Stderr = os.Stdout, os.Stderr
		if err := helper.Start(); err != nil {
			die(err)
		}
		noteIn("pids.txt", os.Getpid(), helper.Process.Pid, "started")
	}
	p := &processor{in: bufio.NewReader(os.Stdin)}
	for {
		a := p.receive()
		p.handle(a)
		p.send(`{"action":"status","responseFor":%q}`, a.Action)
		if hasTrait("R") && a.Action == "shutdown" {
			return
		}
	}
}

func (p *processor) receive() (a processorAction) {
	line, err := p.in.ReadString('\n')
	switch {
	case err != nil && hasTrait("R"):
		hang()
	case err != nil:
		os.Exit(0)
	case hasTrait("R"):
		line = strings.Fields(line)[0]
	}
	if err := json.Unmarshal([]byte(line), &a); err != nil {
		die(err)
	}
	return a
}

func (*processor) send(format string, args ...any) {
	if hasTrait("R") {
		format = " " + format + " "
	}
	if hasTrait("noisy") {
		fmt.Printf("chatter\n{\"action\":\"opened\"}\n%s", strings.Repeat("x", 200_000))
		fmt.Fprint(os.Stderr, "grumble\n", strings.Repeat("y", 200_000))
	}
	fmt.Printf("\n"+format+"\n\n", args...)
}

func (p *processor) checkpoint(fields string) processorAction {
	p.send(`{"action":"checkpoint"%s}`, fields)
	reply := p.receive()
	if reply.Error != "" {
		noteIn("seen.txt", reply.Error)
	}
	return reply
}

func (p *processor) handle(a processorAction) {
	v1 := hasTrait("v1") || hasTrait("early") || hasTrait("R")
	switch a.Action {
	case "initialize":
		noteIn("seen.txt", "after", a.SequenceNumber)
		if hasTrait("tries") {
			p.checkpoint("")
		}
	case "processRecords":
		p.process(a)
	case "shutdownRequested":
		if hasTrait("early") {
			die("unknown action")
		} else if hasTrait("deaf") {
			hang()
		}
	case "shutdown", "shardEnded", "leaseLost":
		if known := v1 == (a.Action == "shutdown"); !known && hasTrait("R") {
			return
		} else if !known {
			die("unknown action")
		}
		noteIn("seen.txt", a.Action+a.Reason)
		if (a.Action == "shardEnded" || a.Reason == "TERMINATE") && !hasTrait("none") {
			p.checkpoint("")
		}
	}
}

func (p *processor) process(a processorAction) {
	if len(a.Records) == 0 {
		if noteIn("seen.txt", "empty"); hasTrait("R") {
			hang()
		}
	}
	for _, r := range a.Records {
		if _, err := os.Stat(r.PartitionKey); hasTrait(r.PartitionKey) && (err != nil || hasTrait("always")) {
			noteIn(r.PartitionKey, "happened")
			p.misbehave(r.PartitionKey)
			return
		}
		noteIn("seen.txt", r.PartitionKey)
		p.last = r.SequenceNumber
	}
	switch {
	case hasTrait("tries"):
		p.checkpoint(`,"sequenceNumber":"99"`)
		p.checkpoint(`,"sequenceNumber":"SHARD_END"`)
		p.checkpoint(`,"sequenceNumber":["0"]`)
	case hasTrait("legacy"):
		if reply := p.checkpoint(fmt.Sprintf(`,"checkpoint":%q`, p.last)); reply.Checkpoint == nil || *reply.Checkpoint != p.last || reply.SequenceNumber != p.last {
			die("the reply lacks a key")
		}
	case !hasTrait("at-end") && !hasTrait("none"):
		p.checkpoint("")
	}
}

func (p *processor) misbehave(how string) {
	switch how {
	case "die":
		die("out of luck")
	case "hang":
		hang()
	case "confuse":
		p.send(`{"action":"status","responseFor":"initialize"}`)
	case "raise":
		fmt.Fprint(os.Stderr, "Traceback (most recent call last):\n  File \"kcl.py\", line 1, in _perform_action\nValueError: no\n")
	}
}
