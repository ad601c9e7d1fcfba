package main

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/headwater-stream/headwater"
	"github.com/headwater-stream/headwater/internal/multilang"
	"github.com/headwater-stream/headwater/kinesis"
)

type consumeCommand struct {
	Input      string        `arg:"" optional:"" name:"name" help:"A stream or table, in any letter case, or else a topic; or kinesis://STREAM."`
	Command    []string      `arg:"" optional:"" help:"The processor and its arguments, after --."`
	Name       string        `placeholder:"CONSUMER" help:"The consumer, under whose name the checkpoints are kept."`
	Properties string        `placeholder:"FILE" help:"A KCL properties file. Without NAME, its streamName is a Kinesis stream."`
	Once       bool          `help:"Exit when caught up."`
	Dialect    string        `default:"auto" enum:"auto,v1,v2" placeholder:"DIALECT" help:"How to end a processor: v1, v2, or auto (the default) to find out."`
	MaxRecords int           `placeholder:"N" help:"The most records in a batch (default: 10000)."`
	Timeout    time.Duration `placeholder:"TIME" help:"Restart a processor that has not answered for this long (default: 5m)."`
	Grace      time.Duration `placeholder:"TIME" help:"Kill a processor that has not answered for this long once it is to stop (default: 20s)."`
}

func (consumeCommand) Help() string {
	return `Runs a record processor for each partition, over the multilang protocol of the Kinesis Client Library, from the consumer's checkpoints or else from the beginning. A processor that dies, hangs or breaks the protocol is restarted. With --once the exit code is not 0 if it keeps failing.

Flags and arguments take the place of what a properties file says.

Examples:

    headwater consume events --name report -- python3 processor.py
    headwater consume events --name report --once -- node processor.js
    headwater consume kinesis://orders --name report -- python3 processor.py
    headwater consume --properties app.properties
    headwater consume events --properties app.properties`
}

// Validate is called by the parser.
func (c *consumeCommand) Validate() error {
	if c.Properties == "" && (c.Name == "" || c.Command == nil) {
		return errors.New("write NAME --name CONSUMER -- COMMAND…, or --properties FILE")
	}
	return nil
}

func (c *consumeCommand) Run(a *app) error {
	command := headwater.Command{
		Args: c.Command, Dialect: c.Dialect, Timeout: c.Timeout, Grace: c.Grace, Once: c.Once, MaxRecords: c.MaxRecords, Logger: a.logger,
	}
	if c.Properties != "" {
		if err := c.applyProperties(a, &command); err != nil {
			return err
		}
	} else if stream, ok := kinesisStream(c.Input); ok {
		command.From, c.Input = kinesis.Feed{}, stream
	}
	consume := func(bus *headwater.Bus) error {
		return untilInterrupted(headwater.ConsumeCommand(a.ctx, bus, c.Name, c.Input, command), !c.Once)
	}
	if command.From != nil {
		return consume(nil)
	}
	if err := a.requireData(); err != nil {
		return err
	}
	return a.withBus(consume)
}

// applyProperties takes from the file what the command line has left open.
func (c *consumeCommand) applyProperties(a *app, command *headwater.Command) error {
	p, err := multilang.ReadProperties(c.Properties)
	if err != nil {
		return err
	}
	if args := strings.Fields(p.Text("executableName")); command.Args == nil {
		command.Args = args
	}
	c.Name = cmp.Or(c.Name, p.Text("applicationName"))
	p.Text("processingLanguage") // KCL only reports it to AWS.
	maxRecords, err1 := p.Int("maxRecords")
	timeout, err2 := p.Duration("timeoutInSeconds", time.Second)
	grace, err3 := p.Duration("shutdownGraceMillis", time.Millisecond)
	idle, err4 := p.Duration("idleTimeBetweenReadsInMillis", time.Millisecond)
	empty, err5 := p.Bool("callProcessRecordsEvenForEmptyRecordList")
	switch err := errors.Join(err1, err2, err3, err4, err5); {
	case err != nil:
		return err
	case len(command.Args) == 0:
		return fmt.Errorf("%s has no executableName", c.Properties)
	case c.Name == "":
		return fmt.Errorf("%s has no applicationName", c.Properties)
	case empty:
		command.EmptyBatches = cmp.Or(idle, time.Second)
	}
	command.MaxRecords, command.Timeout, command.Grace = cmp.Or(c.MaxRecords, maxRecords), cmp.Or(c.Timeout, timeout), cmp.Or(c.Grace, grace)
	if _, named := kinesisStream(c.Input); named || c.Input == "" {
		if command.From, c.Input, err = kinesisFeed(p, c.Input); err != nil {
			return err
		}
	}
	if unread := p.Unread(); unread != nil {
		a.logger.Warn(fmt.Sprintf("%s: these keys have no effect: %s", c.Properties, strings.Join(unread, ", ")))
	}
	return nil
}
