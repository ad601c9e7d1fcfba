package multilang

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"strconv"
	"unicode/utf16"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/headwater-stream/headwater/internal/consume"
)

// What we write suits the strictest of the clients. Python's wants every field, and dies
// on a blank line, a null time or an object without an action. R's splits a line at white
// space. So each message is one line of ASCII without a space in it.

// The actions.
const (
	initialize        = "initialize"
	processRecords    = "processRecords"
	checkpoint        = "checkpoint"
	status            = "status"
	shutdownRequested = "shutdownRequested"
	shutdown          = "shutdown"
	shardEnded        = "shardEnded"
	leaseLost         = "leaseLost"
)

func appendString(b []byte, s string) []byte {
	b = append(b, '"')
	for _, r := range s {
		switch {
		case r > ' ' && r < 0x7f && r != '"' && r != '\\':
			b = append(b, byte(r))
		case r > 0xffff:
			high, low := utf16.EncodeRune(r)
			b = fmt.Appendf(b, `\u%04x\u%04x`, high, low)
		default:
			b = fmt.Appendf(b, `\u%04x`, r)
		}
	}
	return append(b, '"')
}

func appendPosition(b []byte, p consume.Position) []byte {
	b = appendString(append(b, `,"sequenceNumber":`...), p.Sequence)
	return strconv.AppendInt(append(b, `,"subSequenceNumber":`...), p.Subsequence, 10)
}

// begin starts a message, which end completes.
func begin(b []byte, action string) []byte { return appendString(append(b, `{"action":`...), action) }
func end(b []byte) []byte                  { return append(b, "}\n"...) }

func initializeLine(shard string, from consume.Position) []byte {
	return end(appendPosition(appendString(append(begin(nil, initialize), `,"shardId":`...), shard), from))
}

func appendBatch(b []byte, batch consume.Batch) []byte {
	b = append(begin(b, processRecords), `,"records":[`...)
	for i, r := range batch.Records {
		if i > 0 {
			b = append(b, ',')
		}
		b = base64.StdEncoding.AppendEncode(append(b, `{"action":"record","data":"`...), r.Data)
		b = appendPosition(appendString(append(b, `","partitionKey":`...), r.PartitionKey), r.Position)
		b = append(strconv.AppendInt(append(b, `,"approximateArrivalTimestamp":`...), r.UnixMilli, 10), '}')
	}
	return end(strconv.AppendInt(append(b, `],"millisBehindLatest":`...), batch.MillisBehindLatest, 10))
}

// replyLine answers a request for a checkpoint. exception is empty for success.
func replyLine(m message, exception string) []byte {
	b := begin(nil, checkpoint)
	if m.position.Sequence == "" {
		b = append(b, `,"checkpoint":null,"sequenceNumber":null,"subSequenceNumber":null`...)
	} else {
		b = appendPosition(appendString(append(b, `,"checkpoint":`...), m.position.Sequence), m.position)
	}
	if b = append(b, `,"error":`...); exception == "" {
		return end(append(b, "null"...))
	}
	return end(appendString(b, exception))
}

// message is a status, or a request for a checkpoint.
type message struct {
	action      string
	responseFor string
	position    consume.Position // Without a sequence, it means all that was delivered.
	malformed   bool             // The position is none that we could have sent.
	indented    bool             // The line starts with a space, as R's do.
}

// parse reads a line of the child's. Any other line is stray output, even if it has an
// action of its own, as many events do.
func parse(line []byte) (m message, ok bool) {
	var fields struct {
		Action      string         `json:"action"`
		ResponseFor jsontext.Value `json:"responseFor"`
		Sequence    jsontext.Value `json:"sequenceNumber"`
		Legacy      jsontext.Value `json:"checkpoint"` // The sequence number, before KCL 1.7.2.
		Subsequence jsontext.Value `json:"subSequenceNumber"`
	}
	if json.Unmarshal(bytes.TrimSpace(line), &fields) != nil || fields.Action != status && fields.Action != checkpoint {
		return m, false
	}
	m = message{action: fields.Action, indented: line[0] == ' '}
	m.responseFor, _ = scalar(fields.ResponseFor)
	sequence, given := scalar(fields.Sequence)
	if !given {
		sequence, given = scalar(fields.Legacy)
	}
	m.position.Sequence, m.malformed = sequence, given && sequence == ""
	if text, given := scalar(fields.Subsequence); given {
		n, err := strconv.ParseUint(text, 10, 63)
		m.position.Subsequence, m.malformed = int64(n), m.malformed || err != nil
	}
	return m, true
}

// scalar returns a string's text, or else the JSON. An absent or null value is not given.
func scalar(v jsontext.Value) (text string, given bool) {
	switch v.Kind() {
	case 0, 'n':
		return "", false
	case '"':
		unquoted, _ := jsontext.AppendUnquote(nil, v) // Unmarshal has validated it.
		return string(unquoted), true
	}
	return string(v), true
}
