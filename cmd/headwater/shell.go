package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/headwater-stream/headwater"
	"github.com/headwater-stream/headwater/internal/shell"
	"github.com/headwater-stream/headwater/internal/sql/syntax"
)

func (a *app) runShell(bus *headwater.Bus, historyFile string) error {
	if dir, err := os.UserCacheDir(); historyFile == "" && err == nil {
		historyFile = filepath.Join(dir, "headwater", "history")
	} else if historyFile == "off" {
		historyFile = ""
	}
	// A server that cannot be reached should be heard of before anything is typed.
	if err := bus.Exec(a.ctx, "SHOW VARIABLES"); err != nil {
		return err
	}
	session := bus.NewSession()
	return shell.Run(a.ctx, shell.Config{
		HistoryFile: historyFile, Logger: a.logger,
		Execute: func(ctx context.Context, statement string) error {
			return session.Execute(ctx, headwater.Script{SQL: statement}, a.newPrinter())
		},
		Names: func(ctx context.Context, text string) []string { return namesFor(ctx, bus, text) },
	})
}

// fieldName finds the fields in the text of a STRUCT type.
var fieldName = regexp.MustCompile("(?:STRUCT<|, )(`[^`]+`|\\w+) ")

// namesFor returns, as SQL spells them, the names that a text may go on with.
func namesFor(ctx context.Context, bus *headwater.Bus, text string) (names []string) {
	// Without an answer there is just less to offer.
	list := func(sql string) (rows []headwater.Row) {
		for row, err := range bus.Query(ctx, sql) {
			if err == nil {
				rows, names = append(rows, row), append(names, syntax.QuoteName(fmt.Sprint(row.Value(0))))
			}
		}
		return rows
	}
	list("SHOW FUNCTIONS; SHOW SINKS")
	for _, relation := range list("SHOW STREAMS; SHOW TABLES") {
		name := fmt.Sprint(relation.Value(0))
		if !strings.Contains(strings.ToUpper(text), strings.ToUpper(name)) {
			continue
		}
		for _, column := range list("DESCRIBE " + syntax.QuoteName(name)) {
			for _, field := range fieldName.FindAllStringSubmatch(fmt.Sprint(column.Get("type")), -1) {
				names = append(names, field[1])
			}
		}
	}
	return names
}
