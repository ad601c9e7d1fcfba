package datadir

import (
	"context"

	"github.com/headwater-stream/headwater/internal/socket"
	"github.com/headwater-stream/headwater/internal/sql/catalog"
)

const callDefinitions = "engine.Definitions"

// Definitions is as in engine.Service.
func (d *Dir) Definitions(ctx context.Context) (c *catalog.Catalog, err error) {
	err = d.call(ctx, always, func(ctx context.Context, l *link) (err error) {
		c, err = l.service.Definitions(ctx)
		return err
	})
	return c, err
}

func (g guest) Definitions(ctx context.Context) (*catalog.Catalog, error) {
	return socket.Call[bool, *catalog.Catalog](ctx, g.client, callDefinitions, true)
}
