package multilang

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	"github.com/headwater-stream/headwater/internal/consume"
)

func TestParse(t *testing.T) {
	at := func(sequence string, sub int64) message {
		return message{action: checkpoint, position: consume.Position{Sequence: sequence, Subsequence: sub}}
	}
	for line, want := range map[string]message{
		` {"action":"status","responseFor":"initialize"} `:                            {action: status, responseFor: initialize, indented: true},
		`{"action": "checkpoint", "sequenceNumber": null, "subSequenceNumber": null}`: at("", 0),
		`{"action":"checkpoint","sequenceNumber":"12","subSequenceNumber":3}`:         at("12", 3),
		`{"action":"checkpoint","checkpoint":"12"}`:                                   at("12", 0),
		`{"action":"checkpoint","sequenceNumber":495903382714902566085596925383}`:     at("495903382714902566085596925383", 0),
		`{"action":"checkpoint","sequenceNumber":""}`:                                 {action: checkpoint, malformed: true},
		`{"action":"checkpoint","subSequenceNumber":-1}`:                              {action: checkpoint, malformed: true},
		`{"action":"opened"}`: {}, `{"action":1}`: {}, `[1] "hello"`: {}, `null`: {}, `{"action":"status"`: {}, ``: {},
	} {
		if got, ok := parse([]byte(line)); got != want || ok != (want != message{}) {
			t.Errorf("%s gives %+v", line, got)
		}
	}
}

// strictly decodes a line that every client could read.
func strictly(t *testing.T, line []byte, into any) {
	text, ended := bytes.CutSuffix(line, []byte("\n"))
	if !ended || bytes.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r > '~' }) {
		t.Fatalf("%q is not one line of ASCII without spaces", line)
	}
	if err := json.Unmarshal(text, into); err != nil {
		t.Fatalf("%q: %v", line, err)
	}
}

// FuzzOutput gives any bytes as a child's output, and as a record.
func FuzzOutput(f *testing.F) {
	f.Add([]byte("\n {\"action\":\"status\",\"responseFor\":\"initialize\"} \r\n\nstray\xff"))
	f.Add([]byte(`{"action":"checkpoint","checkpoint":"a b\u2028😀\"","subSequenceNumber":"7"}`))
	f.Add([]byte(`{"action":"checkpoint","sequenceNumber":{"a": [1]}}`))
	f.Fuzz(func(t *testing.T, output []byte) {
		eachLine(bytes.NewReader(output), func(line []byte, _ bool) {
			m, ok := parse(line)
			if !ok {
				return
			}
			var reply struct{ Action, Checkpoint, SequenceNumber string }
			if strictly(t, replyLine(m, ""), &reply); reply.Action != checkpoint || reply.SequenceNumber != m.position.Sequence || reply.Checkpoint != reply.SequenceNumber {
				t.Errorf("%q is answered with %+v", line, reply)
			}
		})
		var batch struct {
			Records []struct {
				Data         []byte
				PartitionKey string
			}
		}
		strictly(t, appendBatch(nil, consume.Batch{Records: []consume.Record{{PartitionKey: string(output), Data: output}}}), &batch)
		if r := batch.Records[0]; !bytes.Equal(r.Data, output) || r.PartitionKey != string([]rune(string(output))) {
			t.Errorf("%q arrives as %+v", output, r)
		}
	})
}

func TestLongLinesAreCutAndKeepTheirEnd(t *testing.T) {
	for _, size := range []int{maxLineBytes - 3, maxLineBytes, maxLineBytes + 5, 2*maxLineBytes - 2, 50 * maxLineBytes} {
		var lines []string
		eachLine(strings.NewReader(strings.Repeat("x", size)+"marker\nnext"), func(line []byte, _ bool) { lines = append(lines, string(line)) })
		if len(lines) != 2 || len(lines[0]) > maxLineBytes+64 || !strings.HasSuffix(lines[0], "xmarker") || lines[1] != "next" {
			t.Errorf("%d bytes give %d lines, the first of %d", size, len(lines), len(lines[0]))
		}
	}
}
