package main

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/headwater-stream/headwater"
	"github.com/headwater-stream/headwater/internal/multilang"
	"github.com/headwater-stream/headwater/kinesis"
)

type leasesCommand struct {
	URI        string `arg:"" optional:"" help:"The stream, as kinesis://STREAM."`
	Name       string `placeholder:"CONSUMER" help:"The consumer, which names its lease table."`
	Properties string `placeholder:"FILE" help:"The consumer's KCL properties file."`
	Reset      string `placeholder:"TO" help:"Move the checkpoints to earliest, latest or a time, or only the expired ones to what is retained."`
}

func (leasesCommand) Help() string {
	return `Lists each shard with its owner and checkpoint. LAG_MS is the age of the first record past the checkpoint, or 0 if there is none. No data directory is needed, and workers may be running.

Examples:

    headwater leases --properties app.properties
    headwater leases kinesis://orders --name report --reset 2027-01-31T09:00:00Z
    headwater leases kinesis://orders --name report --reset retained`
}

// Validate is called by the parser.
func (c *leasesCommand) Validate() error {
	if _, ok := kinesisStream(c.URI); !ok && (c.URI != "" || c.Properties == "") || c.Name+c.Properties == "" {
		return errors.New("write kinesis://STREAM --name CONSUMER, or --properties FILE")
	}
	return nil
}

var leaseColumns = []headwater.Column{
	{Name: "SHARD", Type: "STRING"}, {Name: "OWNER", Type: "STRING"}, {Name: "CHECKPOINT", Type: "STRING"},
	{Name: "SUBSEQUENCE", Type: "BIGINT"}, {Name: "LAG_MS", Type: "BIGINT"},
}

func (c *leasesCommand) Run(a *app) error {
	var feed kinesis.Feed
	stream, _ := kinesisStream(c.URI)
	if c.Properties != "" {
		p, err := multilang.ReadProperties(c.Properties)
		if err != nil {
			return err
		}
		if feed, stream, err = kinesisFeed(p, c.URI); err != nil {
			return err
		}
		c.Name = cmp.Or(c.Name, p.Text("applicationName"))
	}
	if c.Reset != "" {
		if err := feed.Reset(a.ctx, c.Name, stream, c.Reset); err != nil {
			return fmt.Errorf("cannot reset %s: %w", c.Name, err)
		}
		a.logger.Info("reset " + c.Name + " to " + c.Reset)
		return nil
	}
	leases, err := feed.Leases(a.ctx, c.Name, stream)
	if err != nil {
		return err
	}
	rows := make([]row, len(leases))
	for i, l := range leases {
		values := []any{l.Shard, l.Owner, l.Checkpoint, l.Subsequence, l.Lag.Milliseconds()}
		if l.Owner == "" {
			values[1] = nil
		}
		if l.Err != nil {
			values[4] = nil
			a.logger.Warn(fmt.Sprintf("the lag of %s is not known: %v", l.Shard, l.Err))
		}
		rows[i] = cells{leaseColumns, values}
	}
	return a.newPrinter().printAll(leaseColumns, rows)
}
