package main

import (
	"errors"

	"github.com/headwater-stream/headwater"
)

type runCommand struct {
	Files   []string `arg:"" optional:"" name:"file.sql" help:"The scripts to apply, in order."`
	Once    bool     `help:"Poll at once, and exit when every task has caught up."`
	Rebuild []string `placeholder:"NAME" sep:"none" help:"Compute this stream or table again from the stored events, with all that depends on it."`

	Server serveFlags `embed:""`
}

func (runCommand) Help() string {
	return `A script is the wanted state: running it again resumes where it was, and repeats no INSERT, ALTER or DROP. Each SELECT is printed once all tasks have caught up.

With --once no port is opened, and the exit code is not 0 if a task failed, rejected every new record, or would have to wait over five minutes for an API's quota.

Examples:

    headwater run pipeline.sql
    headwater run pipeline.sql --once --format csv > report.csv
    headwater run pipeline.sql --once --rebuild totals`
}

func (c *runCommand) Run(a *app) error {
	o := headwater.RunOptions{Once: c.Once, Rebuild: c.Rebuild, Results: a.newPrinter()}
	for _, path := range c.Files {
		script, err := headwater.ReadScript(path)
		if err != nil {
			return err
		}
		o.Scripts = append(o.Scripts, script)
	}
	if err := a.requireData(); err != nil && c.Files == nil && c.Once {
		return errors.Join(errors.New("there is nothing to run: give a script"), err)
	}
	if !c.Once {
		o.CaughtUp = func() { a.logger.Info("caught up; following new events until interrupted") }
	}
	return a.withBus(func(bus *headwater.Bus) error {
		defer a.showProgress(bus)()
		if c.Once {
			return bus.Run(a.ctx, o)
		}
		return untilInterrupted(c.Server.runServing(a, bus, o), true)
	})
}
