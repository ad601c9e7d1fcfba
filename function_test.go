package headwater_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/mail"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/headwater-stream/headwater"
)

func ExampleWithFunction() {
	dir, err := os.MkdirTemp("", "headwater")
	check(err)
	defer os.RemoveAll(dir)
	bus, err := headwater.Open(dir, headwater.WithFunction("mailbox", "Returns the address without its display name.",
		func(text string) (string, error) {
			a, err := mail.ParseAddress(text)
			if err != nil {
				return "", err
			}
			return a.Address, nil
		}))
	check(err)
	defer bus.Close()

	for row, err := range bus.Query(context.Background(), "SELECT MAILBOX(?) AS address", "Sales <sales@example.com>") {
		check(err)
		fmt.Println(row)
	}
	// Output: {"ADDRESS":"sales@example.com"}
}

type parcel struct {
	Label string `json:"tag,omitempty"`
	Sizes []float64
	Seen  map[string]*time.Time
}

func openWithFunctions(t *testing.T, dir string) *headwater.Bus {
	t.Helper()
	options := []headwater.Option{headwater.WithLogger(slog.New(slog.DiscardHandler))}
	for name, fn := range map[string]any{
		"same":   func(p parcel) parcel { return p },
		"absent": func(n *int) bool { return n == nil },
		"narrow": func(n uint8) uint8 { return n },
		"glue":   func(sep []byte, parts ...string) string { return strings.Join(parts, string(sep)) },
		"half": func(n int) (*int, error) {
			if n%2 != 0 {
				return nil, errors.New("it is odd")
			}
			return new(n / 2), nil
		},
		"fragile": func(n int) int { return 6 / (n - 3) },
	} {
		options = append(options, headwater.WithFunction(name, "", fn))
	}
	bus, err := headwater.Open(dir, options...)
	must(t, err)
	t.Cleanup(func() { must(t, bus.Close()) })
	return bus
}

func TestFunctionsTakeAndGiveEachType(t *testing.T) {
	bus := openWithFunctions(t, t.TempDir())
	for call, want := range map[string]string{
		"SAME(STRUCT(tag := 'é', sizes := ARRAY[1e0, 2.5e0], seen := MAP('b' := CAST('2026-01-02' AS TIMESTAMP), 'a' := CAST(NULL AS TIMESTAMP))))": `{"TAG":"é","SIZES":[1.0,2.5],"SEEN":{"a":null,"b":"2026-01-02T00:00:00.000"}}`,
		"ABSENT(CAST(NULL AS INT))":             "true",
		"ABSENT(0)":                             "false",
		"NARROW(255)":                           "255",
		"NARROW(256)":                           "null",
		"NARROW(CAST(NULL AS INT))":             "null",
		"GLUE(TO_BYTES('-', 'utf8'), 'a', 'b')": `"a-b"`,
		"GLUE(TO_BYTES('-', 'utf8'))":           `""`,
	} {
		if got := rows(t, bus, "SELECT "+call+" AS v")[0].String(); got != `{"V":`+want+"}" {
			t.Errorf("%s gives %s, want %s", call, got, want)
		}
	}
}

func TestAFunctionsErrorFailsARowAndItsPanicAQuery(t *testing.T) {
	bus := openWithFunctions(t, t.TempDir())
	err := bus.Run(t.Context(), headwater.RunOptions{Once: true, Scripts: []headwater.Script{{SQL: `
		CREATE STREAM numbers (n INT) WITH (kafka_topic = 'numbers', value_format = 'JSON', partitions = 1);
		INSERT INTO numbers VALUES (2); INSERT INTO numbers VALUES (3); INSERT INTO numbers VALUES (4);
		CREATE STREAM halves AS SELECT HALF(n) AS n FROM numbers;
		CREATE STREAM broken AS SELECT FRAGILE(n) AS n FROM numbers;`}}})
	const message = "the function FRAGILE panicked: runtime error: integer divide by zero"
	if err == nil || !strings.HasPrefix(err.Error(), "BROKEN: ") || !strings.Contains(err.Error(), message) {
		t.Errorf("the run ends with %v", err)
	}
	if got := fmt.Sprint(rows(t, bus, "SELECT n FROM halves")); got != `[{"N":1} {"N":null} {"N":2}]` {
		t.Errorf("the halves are %s", got)
	}
	if got := fmt.Sprint(rows(t, bus, "SELECT reason FROM rejects")); strings.Count(got, "it is odd") != 1 {
		t.Errorf("the rejects are %s", got)
	}
	for _, sql := range []string{
		"SELECT FRAGILE(3)", "SELECT FRAGILE(n) FROM numbers", "SELECT FRAGILE(COUNT(*)) FROM numbers",
		"SELECT FRAGILE(n) FROM numbers EMIT CHANGES", "INSERT INTO numbers VALUES (CAST(FRAGILE(3) AS INT))",
	} {
		if err := bus.Exec(t.Context(), sql); err == nil || !strings.Contains(err.Error(), message) {
			t.Errorf("%s ends with %v", sql, err)
		}
	}
}

func TestUnfitFunctionsAreRefused(t *testing.T) {
	type tree struct{ Children []tree }
	for _, c := range []struct {
		name string
		fn   any
		want string
	}{
		{"f", 1, "it must be a func, and is int"},
		{"f", nil, "it must be a func"},
		{"f", func() {}, "it must return a value"},
		{"f", func(chan int) int { return 0 }, "parameter 1: chan int has no SQL type"},
		{"f", func() tree { return tree{} }, "nested over 32 deep"},
		{"f", func() struct{ n int } { return struct{ n int }{} }, "unexported field n"},
		{"a b", func() int { return 0 }, "its name must be"},
		{"ucase", func() int { return 0 }, "there already is a function UCASE"},
	} {
		bus, err := headwater.Open(t.TempDir(), headwater.WithFunction(c.name, "", c.fn))
		if err == nil {
			must(t, bus.Close())
		}
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s, a %T: got %v, want %q", c.name, c.fn, err, c.want)
		}
	}
}

func TestAGuestsQueriesCallItsOwnFunctions(t *testing.T) {
	dir, ctx := t.TempDir(), t.Context()
	holder := open(t, dir)
	guest := openWithFunctions(t, dir)
	must(t, holder.Exec(ctx, `
		CREATE STREAM numbers (n INT) WITH (kafka_topic = 'numbers', value_format = 'JSON', partitions = 1);
		CREATE TABLE sums AS SELECT n % 4 AS k, SUM(n) AS total FROM numbers GROUP BY n % 4;
		INSERT INTO numbers VALUES (2); INSERT INTO numbers VALUES (4); INSERT INTO numbers VALUES (6);`))
	for sql, want := range map[string]string{
		"SELECT half (?) AS n": `[{"N":1}]`,
		"SELECT HALF(total) AS n FROM sums WHERE k <= ? ORDER BY k":                             `[{"N":2} {"N":4}]`,
		"SELECT total FROM sums WHERE k = HALF(2 * ?)":                                          `[{"TOTAL":8}]`,
		"SELECT HALF(? * COUNT(*)) AS n FROM rejects":                                           `[{"N":0}]`,
		"SELECT SUM(HALF(n)) AS n FROM numbers WHERE n > 2 * ? GROUP BY n EMIT CHANGES LIMIT 1": `[{"N":3}]`,
	} {
		if got := fmt.Sprint(rows(t, guest, sql, 2)); got != want {
			t.Errorf("%s gives %s, want %s", sql, got, want)
		}
	}

	// The holder keeps the table up to date for a push query.
	for row, err := range guest.Query(ctx, "SELECT HALF(total) AS n FROM sums WHERE k = 0 EMIT CHANGES") {
		must(t, err)
		if row.Get("n") == int64(6) {
			break
		}
		_, err = holder.Append(ctx, "numbers", headwater.Event{Value: []byte(`{"n": 8}`)})
		must(t, err)
	}

	const create = "CREATE STREAM halves AS SELECT HALF(n) AS n FROM numbers"
	wantMessage(t, guest.Exec(ctx, create), "HALF is this program's function", "another process holds")
	wantMessage(t, guest.Run(ctx, headwater.RunOptions{Once: true, Scripts: []headwater.Script{{SQL: create}}}), "another process holds")
	wantMessage(t, guest.Exec(ctx, "SELECT FRAGILE(n + 1) FROM numbers"), "FRAGILE panicked")
	api := httptest.NewServer(http.NotFoundHandler())
	defer api.Close()
	must(t, holder.Exec(ctx, "CREATE LOOKUP TABLE names (n INT PRIMARY KEY, name STRING) WITH (uri = '"+api.URL+"/{n}')"))
	wantMessage(t, guest.Exec(ctx, "SELECT HALF(numbers.n) FROM numbers JOIN names ON numbers.n = names.n"), "join a lookup table")

	var last error
	for _, last = range guest.Query(ctx, "SELECT HALF(n) FROM numbers EMIT CHANGES") {
		must(t, holder.Close())
	}
	wantMessage(t, last, "cut short")
	must(t, guest.Exec(ctx, create))
}
