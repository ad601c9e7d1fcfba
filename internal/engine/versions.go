package engine

import (
	"context"

	"github.com/headwater-stream/headwater/internal/versions"
)

// VersionedRequest is the argument of AppendVersioned.
type VersionedRequest struct {
	Name string // As for Destination.
	versions.Request
}

// AppendVersioned implements Service.
func (e *Engine) AppendVersioned(ctx context.Context, req VersionedRequest) (versions.Result, error) {
	topic, err := e.Destination(ctx, req.Name)
	if err != nil {
		return versions.Result{}, err
	}
	return e.versions.Append(ctx, e.env.Store, topic, req.Request)
}
