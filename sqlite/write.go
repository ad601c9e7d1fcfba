package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"modernc.org/sqlite"
	codes "modernc.org/sqlite/lib"

	"github.com/headwater-stream/headwater/internal/column"
	"github.com/headwater-stream/headwater/internal/sink"
)

var _ sink.Database = connector{}

// OpenWriter makes the file if it is missing, with a write-ahead log, so that readers
// and the sink never wait for each other.
func (connector) OpenWriter(uri, dir string) (*sql.DB, error) {
	path, err := pathOf(uri, dir)
	if err != nil {
		return nil, err
	}
	options := "mode=rwc&_foreign_keys=1"
	switch info, err := os.Stat(path); {
	case errors.Is(err, fs.ErrNotExist):
		if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
			return nil, err
		}
		options += "&_journal_mode=WAL"
	case err != nil:
		return nil, err
	case info.IsDir():
		return nil, fmt.Errorf("%s is a folder", path)
	}
	// Closing the last connection folds the log into the file, so that is done seldom. If the
	// file was replaced meanwhile, its place says which rows it lacks.
	return open(path, options, 5*time.Second)
}

func (connector) Server(context.Context, *sql.Conn) (sink.Server, error) {
	// OR ABORT overrides a table's own ON CONFLICT, which could drop rows silently.
	return sink.Server{
		Begin: []string{"BEGIN IMMEDIATE"}, MaxParameters: 1024, Type: columnType,
		Insert: "INSERT OR ABORT INTO", Values: "VALUES", Upsert: sink.OnConflict("json_extract('0', '" + otherKey + "' || typeof(%s))"),
		Deferred: checkDeferred, Finite: true,
	}, nil
}

// otherKey is no JSON path. Outside a trigger, only such a mistake can raise an error with a text.
const otherKey = "headwater: another key "

var errForeignKey = errors.New("constraint failed: a deferred FOREIGN KEY")

func checkDeferred(conn *sql.Conn) error {
	return conn.Raw(func(c any) error {
		broken, _, err := c.(sqlite.DBStatus).Status(sqlite.DBStatusDeferredFKs, false)
		if err == nil && broken > 0 {
			return errForeignKey
		}
		return err
	})
}

var typeNames = map[column.Kind]string{
	column.KindBoolean: "BOOLEAN", column.KindInt: "INTEGER", column.KindBigInt: "INTEGER", column.KindDouble: "REAL",
	column.KindBytes: "BLOB", column.KindDate: "DATE", column.KindTime: "TIME", column.KindTimestamp: "TIMESTAMP",
}

// exactDigits is how many a double keeps of any decimal.
const exactDigits = 15

func columnType(t *column.Type, _ int) string {
	if t.Kind == column.KindDecimal && t.Precision <= exactDigits {
		return fmt.Sprintf("DECIMAL(%d, %d)", t.Precision, t.Scale)
	}
	if name := typeNames[t.Kind]; name != "" {
		return name
	}
	return "TEXT"
}

const (
	tableQuery = `SELECT name, type FROM sqlite_schema WHERE name = ? COLLATE NOCASE AND type IN ('table', 'view')`
	// A lone INTEGER PRIMARY KEY numbers rows by itself.
	columnQuery = `SELECT name, type, "notnull" AND dflt_value IS NULL AND hidden = 0 AND NOT (pk > 0 AND upper(type) = 'INTEGER' AND max(pk) OVER () = 1), hidden > 0
		FROM pragma_table_xinfo(?) ORDER BY cid`
	keyQuery = `SELECT '', name FROM pragma_table_info(?1) WHERE pk > 0
		UNION ALL SELECT l.name, coalesce(i.name, '') FROM pragma_index_list(?1) l, pragma_index_info(l.name) i WHERE l."unique" AND NOT l.partial ORDER BY 1`
)

func (connector) Describe(ctx context.Context, conn *sql.Conn, name sink.TableName) (*sink.Table, error) {
	var t sink.Table
	var kind string
	err := conn.QueryRowContext(ctx, tableQuery, name.Name).Scan(&t.Name, &kind)
	if errors.Is(err, sql.ErrNoRows) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	if kind == "view" {
		t.Obstacle = "it is a view"
	}
	var c sink.Column
	err = sink.EachRow(ctx, conn, columnQuery, []any{t.Name}, []any{&c.Name, &c.Declared, &c.Required, &c.Generated}, func() {
		t.Columns = append(t.Columns, classify(c))
	})
	if err != nil {
		return nil, err
	}
	t.Keys, err = sink.ReadKeys(ctx, conn, keyQuery, t.Name)
	return &t, err
}

// classify follows SQLite's affinities. A name that it does not know, such as DATETIME,
// JSON or UUID, has the numeric one.
func classify(c sink.Column) sink.Column {
	declared := strings.ToUpper(c.Declared)
	has := func(parts ...string) bool {
		return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(declared, part) })
	}
	switch c.Digits = -1; {
	case has("INT"):
		c.Class = sink.ClassInteger
	case has("CHAR", "CLOB", "TEXT"):
		c.Class = sink.ClassText
	case has("BLOB") || declared == "":
		c.Class = sink.ClassAny
	case has("REAL", "FLOA", "DOUB"):
		c.Class = sink.ClassDouble
	case has("DEC", "NUM"):
		c.Class, c.Coerces = sink.ClassDecimal, true
	default:
		c.Class, c.Coerces = sink.ClassAny, true
	}
	// No pragma tells a column's collation, which may be NOCASE or RTRIM.
	if c.Class == sink.ClassText || c.Class == sink.ClassAny {
		c.Exact = "%s COLLATE BINARY"
	}
	return c
}

func (connector) RowFault(err error) string {
	// The low byte of an extended code is the primary one.
	if e, ok := errors.AsType[*sqlite.Error](err); ok && slices.Contains([]int{codes.SQLITE_CONSTRAINT, codes.SQLITE_MISMATCH, codes.SQLITE_TOOBIG}, e.Code()&0xff) {
		return e.Error()
	}
	if strings.Contains(err.Error(), otherKey) {
		return sink.OtherKey
	}
	if errors.Is(err, errForeignKey) {
		return err.Error()
	}
	return ""
}
