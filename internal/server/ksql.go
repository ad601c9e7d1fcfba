package server

import (
	"cmp"
	"slices"
	"strings"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/headwater-stream/headwater/internal/column"
	"github.com/headwater-stream/headwater/internal/engine"
	"github.com/headwater-stream/headwater/internal/format/json"
	"github.com/headwater-stream/headwater/internal/sql/catalog"
)

// ksqlRequest is the body of /ksql, /query and /query-stream. It needs no
// commandSequenceNumber, since a statement has taken effect when it is answered.
type ksqlRequest struct {
	KSQL              string                    `json:"ksql"`
	SQL               string                    `json:"sql"`
	StreamsProperties map[string]jsontext.Value `json:"streamsProperties"`
	Properties        map[string]jsontext.Value `json:"properties"`
	SessionVariables  map[string]jsontext.Value `json:"sessionVariables"`
}

func (s *server) readKSQL(c *call, expect engine.Expectation) (engine.ExecRequest, error) {
	var body ksqlRequest
	if err := s.readJSON(c, &body); err != nil {
		return engine.ExecRequest{}, err
	}
	req := engine.ExecRequest{
		Script: engine.Script{Text: cmp.Or(body.KSQL, body.SQL)}, Expect: expect,
		Settings: texts(body.StreamsProperties, body.Properties), Variables: texts(body.SessionVariables),
	}
	if strings.TrimSpace(req.Script.Text) == "" {
		return req, problemf(codeMalformed, `the request needs a statement, in "ksql" or "sql"`)
	}
	return req, nil
}

// texts takes numbers and booleans as their text, and null as absent.
func texts(objects ...map[string]jsontext.Value) (all map[string]string) {
	for _, entries := range objects {
		for name, value := range entries {
			if value.Kind() == 'n' {
				continue
			}
			if all == nil {
				all = map[string]string{}
			}
			all[name] = string(json.AppendText(nil, value))
		}
	}
	return all
}

// outcome is what the engine reported for one statement.
type outcome struct {
	*engine.Statement
	rows     *column.Vector
	notices  []string
	warnings []string
}

func (s *server) ksql(c *call) error {
	req, err := s.readKSQL(c, engine.ExpectNoQuery)
	if err != nil {
		return err
	}
	entities := []entity{}
	var last *outcome
	req.Catalogs = true
	err = s.execute(c, req, func(e engine.Event) error {
		switch {
		case e.Statement != nil:
			last = &outcome{Statement: e.Statement}
		case e.Catalog != nil && last.Action != "":
			entities = append(entities, s.entityOf(e.Catalog, last))
		case e.Begin != nil:
			last.rows = column.New(e.Begin, 0)
		case e.Rows != nil:
			last.rows.AppendRange(e.Rows, 0, e.Rows.Len)
		case e.Notice != "":
			last.notices = append(last.notices, e.Notice)
		case e.Warning != "":
			last.warnings = append(last.warnings, e.Warning)
		}
		return nil
	})
	if err == nil {
		return s.reply(c, entities)
	}
	p := *s.problemOf(c, err)
	if p.StatementText != nil {
		p.Entities = entities
	}
	return &p
}

// commandEntity describes a statement that changed the catalog.
func (s *server) commandEntity(cat *catalog.Catalog, o *outcome) entity {
	status := commandStatus{Status: "SUCCESS", Message: cmp.Or(strings.Join(o.notices, "; "), "nothing had to change")}
	kind, action := strings.ToLower(o.Object), strings.ToLower(o.Action)
	switch o.Action {
	case "CREATE":
		if q := cat.Maker(o.Name); q != nil {
			status.QueryID = q.ID
		}
	case "INSERT INTO":
		action = "create"
		for _, q := range cat.QueryList() {
			if q.Insert && q.Output.Name == o.Name {
				status.QueryID = q.ID
			}
		}
	case "TERMINATE", "PAUSE", "RESUME":
		kind, action = action, "execute"
	}
	id := kind + "/" + cmp.Or(o.Name, "ALL") + "/" + action
	shown := object{"status": status.Status, "message": status.Message, "queryId": nil}
	if status.QueryID != "" {
		shown["queryId"] = status.QueryID
	}
	return entity{"@type": "currentStatus", "commandId": id, "commandStatus": shown, "commandSequenceNumber": s.commands.add(id, status)}
}

// maxCommands is how many statements /status remembers.
const maxCommands = 1000

type commandStatus struct {
	Status  string `json:"status"`
	Message string `json:"message"`
	QueryID string `json:"queryId"`
}

type command struct {
	id string
	commandStatus
}

// commandLog has the latest changes that were made through /ksql, oldest first.
type commandLog struct {
	mu     sync.Mutex
	latest []command
	count  int64
}

// add returns the command's sequence number.
func (l *commandLog) add(id string, status commandStatus) int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.latest = append(l.latest[max(0, len(l.latest)-maxCommands+1):], command{id, status})
	l.count++
	return l.count
}

func (l *commandLog) list() []command {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.latest)
}

func (s *server) commandStatuses(c *call) error {
	states := map[string]string{}
	for _, command := range s.commands.list() {
		states[command.id] = command.Status
	}
	return s.reply(c, object{"commandStatuses": states})
}

func (s *server) commandStatus(c *call) error {
	// ksqlDB puts the name in backquotes, and takes it either way.
	id := strings.ReplaceAll(c.PathValue("id"), "`", "")
	for _, command := range slices.Backward(s.commands.list()) {
		if strings.EqualFold(command.id, id) {
			return s.reply(c, command.commandStatus)
		}
	}
	return problemf(codeNotFound, "this server has run no such command lately")
}
