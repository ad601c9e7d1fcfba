package headwater

import (
	"context"

	"github.com/headwater-stream/headwater/internal/engine"
)

// Session runs statements that remember the SET and DEFINE of earlier calls, as a shell
// does. It is not safe for concurrent use.
type Session struct {
	bus                 *Bus
	settings, variables map[string]string
}

// NewSession returns a session in which nothing is set.
func (b *Bus) NewSession() *Session { return &Session{bus: b} }

// Execute is as [Bus.Execute]. If it fails, what the script set is forgotten.
func (s *Session) Execute(ctx context.Context, script Script, results Results, args ...any) error {
	req, err := execRequest(script, args)
	if err != nil {
		return err
	}
	req.Settings, req.Variables = s.settings, s.variables
	if err := s.bus.calls.Exec(ctx, req, s.bus.receiver(results, nil)); err != nil {
		return err
	}
	s.settings, s.variables = engine.SessionAfter(req)
	return nil
}
