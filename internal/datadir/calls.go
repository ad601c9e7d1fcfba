package datadir

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/headwater-stream/headwater/internal/engine"
	"github.com/headwater-stream/headwater/internal/socket"
	"github.com/headwater-stream/headwater/internal/store"
	"github.com/headwater-stream/headwater/internal/task"
	"github.com/headwater-stream/headwater/internal/versions"
)

// Exec is as in engine.Service.
func (d *Dir) Exec(ctx context.Context, req engine.ExecRequest, send func(engine.Event) error) error {
	heard := false
	return d.call(ctx, func() bool { return !heard && engine.OnlyAsks(req.Script) }, func(ctx context.Context, l *link) error {
		return d.exec(ctx, l, req, func(e engine.Event) error {
			heard = true
			return send(e)
		})
	})
}

// Run is as in engine.Service. A script can be applied twice, so only a result
// that is half sent keeps the call from going on with the next holder.
func (d *Dir) Run(ctx context.Context, req engine.RunRequest, send func(engine.Event) error) error {
	midResult := false
	return d.call(ctx, func() bool { return !midResult }, func(ctx context.Context, l *link) error {
		err := l.service.Run(ctx, req, func(e engine.Event) error {
			switch {
			case e.Applied:
				req.Rebuild = nil
			case e.Begin != nil:
				midResult = true
			case e.End:
				midResult = false
				req.Answered++
			}
			return send(e)
		})
		return d.explainUnknown(l, err)
	})
}

// Read is as in engine.Service.
func (d *Dir) Read(ctx context.Context, req engine.ReadRequest, send func(engine.Records) error) error {
	return d.call(ctx, always, func(ctx context.Context, l *link) error {
		return l.service.Read(ctx, req, func(r engine.Records) error {
			req.Place = r.Place
			return send(r)
		})
	})
}

// Status is as in engine.Service.
func (d *Dir) Status(ctx context.Context) (tasks []engine.TaskStatus, err error) {
	err = d.call(ctx, always, func(ctx context.Context, l *link) (err error) {
		tasks, err = l.service.Status(ctx)
		return err
	})
	return tasks, err
}

// Reset is as in engine.Service.
func (d *Dir) Reset(ctx context.Context, req engine.ResetRequest) error {
	return d.call(ctx, func() bool { return !req.Repeat && !req.Remove }, func(ctx context.Context, l *link) error { return l.service.Reset(ctx, req) })
}

// Work runs fn on the holder's engine and store, and again on the next holder's
// whenever it fails because that one has left. It suits work that resumes from what
// it has committed.
func (d *Dir) Work(ctx context.Context, fn func(context.Context, engine.Service, store.Store) error) error {
	return d.call(ctx, always, func(ctx context.Context, l *link) error { return fn(ctx, l.service, l.store) })
}

// AppendVersioned is as in engine.Service.
func (d *Dir) AppendVersioned(ctx context.Context, req engine.VersionedRequest) (result versions.Result, err error) {
	err = d.call(ctx, func() bool { return identified(req.Records, req.IDs) }, func(ctx context.Context, l *link) (err error) {
		result, err = l.service.AppendVersioned(ctx, req)
		return err
	})
	return result, err
}

// identified reports whether appending the records twice stores them once.
func identified(records store.Records, ids []store.ID) bool {
	return len(ids) == records.Len() && !slices.Contains(ids, store.ID{})
}

// errNotStored marks a failure before which nothing was appended.
var errNotStored = errors.New("nothing was stored")

// Append commits records to the engine's Destination for a name, together
// with input that was rejected. ids may be nil.
func (d *Dir) Append(ctx context.Context, name string, records store.Records, ids []store.ID, rejects []task.Reject) (store.Tally, error) {
	return d.append(ctx, name, Input{Records: records, IDs: ids, Rejects: rejects}, nil)
}

// append stores the input, or else what fit makes of it for the topic.
func (d *Dir) append(ctx context.Context, name string, given Input, fit func(context.Context, *link, string) (Input, error)) (tally store.Tally, err error) {
	in := given
	err = d.call(ctx, func() bool { return in.Rejects == nil && identified(in.Records, in.IDs) }, func(ctx context.Context, l *link) error {
		topic, err := l.service.Destination(ctx, name)
		if err == nil && fit != nil && given.Records.Len() > 0 {
			in, err = fit(ctx, l, topic.Name)
		}
		records, ids, rejects := in.Records, in.IDs, in.Rejects
		if errors.Is(err, socket.ErrGone) || errors.Is(err, store.ErrClosed) {
			return fmt.Errorf("%w: %w", errNotStored, err)
		}
		if err != nil || records.Len() == 0 && rejects == nil {
			return err
		}
		appends := store.Route(topic.Name, topic.Partitions, records, ids)
		own := len(appends)
		if rejects != nil {
			listed, err := task.RejectsAppend("append "+topic.Name, "", rejects)
			if err != nil {
				return err
			}
			appends = append(appends, listed)
		}
		// The store reads the caller's memory until the commit ends, so that is waited for.
		receipts, err := l.store.Append(ctx, appends...).Wait(context.WithoutCancel(ctx))
		if errors.Is(err, store.ErrClosed) {
			return fmt.Errorf("%w: %w", errNotStored, err)
		}
		for i := 0; err == nil && i < own; i++ {
			tally.Add(appends[i].Records.Len(), receipts[i].Verdicts)
		}
		return err
	})
	return tally, err
}
