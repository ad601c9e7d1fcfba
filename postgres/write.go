package postgres

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/headwater-stream/headwater/internal/column"
	"github.com/headwater-stream/headwater/internal/sink"
)

var (
	_ sink.Database = connector{}
	_ sink.Copier   = connector{}
)

func (c connector) OpenWriter(uri, dir string) (*sql.DB, error) { return c.Open(uri, dir) }

func (connector) Server(context.Context, *sql.Conn) (sink.Server, error) {
	return sink.Server{
		// A deferred constraint would fail the commit, with no row to blame. A writer that
		// is cut off must not keep its locks.
		Begin:   []string{"BEGIN ISOLATION LEVEL READ COMMITTED; SET CONSTRAINTS ALL IMMEDIATE; SET LOCAL idle_in_transaction_session_timeout = '60s'"},
		Schemas: true, FoldsNames: true, MaxNameBytes: 63, MaxParameters: 8192, Type: columnType,
		Insert: "INSERT INTO", Values: "OVERRIDING SYSTEM VALUE VALUES", Zone: "+00", TextArguments: true,
		Upsert: sink.OnConflict("('" + otherKey + "' || %s::text)::boolean"),
	}, nil
}

// otherKey is no boolean. Outside a function, only such a mistake can raise an error with a text.
const otherKey = "headwater: another key "

var typeNames = map[column.Kind]string{
	column.KindBoolean: "boolean", column.KindInt: "integer", column.KindBigInt: "bigint", column.KindDouble: "double precision", column.KindDecimal: "numeric",
	column.KindString: "text", column.KindBytes: "bytea", column.KindDate: "date", column.KindTime: "time", column.KindTimestamp: "timestamptz",
	column.KindArray: "jsonb", column.KindMap: "jsonb", column.KindStruct: "jsonb",
}

func columnType(t *column.Type, _ int) string {
	if t.Kind == column.KindDecimal && t.Precision <= 1000 {
		return fmt.Sprintf("numeric(%d, %d)", t.Precision, t.Scale)
	}
	return typeNames[t.Kind]
}

const (
	tableQuery = `SELECT c.oid::int8, n.nspname, c.relname, c.relkind::text, c.relrowsecurity
		FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
		WHERE lower(c.relname::text COLLATE "default") = lower($2::text) AND c.relkind IN ('r', 'p', 'v', 'm', 'f')
		AND CASE WHEN $1::text = '' THEN pg_catalog.pg_table_is_visible(c.oid) ELSE lower(n.nspname::text COLLATE "default") = lower($1::text) END
		ORDER BY n.nspname::text = $1::text DESC, c.relname::text = $2::text DESC, n.nspname DESC, c.relname DESC LIMIT 1`
	// A domain stands for the type beneath it.
	columnQuery = `WITH RECURSIVE base AS (
			SELECT attnum, atttypid AS type, atttypmod AS modifier, false AS required, false AS defaults
			FROM pg_catalog.pg_attribute WHERE attrelid = $1::int8::oid AND attnum > 0 AND NOT attisdropped
			UNION ALL SELECT b.attnum, t.typbasetype, t.typtypmod, b.required OR t.typnotnull, b.defaults OR t.typdefault IS NOT NULL
			FROM base b JOIN pg_catalog.pg_type t ON t.oid = b.type AND t.typtype = 'd')
		SELECT a.attname, pg_catalog.format_type(a.atttypid, a.atttypmod), t.typname, b.modifier,
			(a.attnotnull OR b.required) AND NOT (a.atthasdef OR b.defaults OR a.attidentity <> ''), a.attgenerated <> '', a.attidentity = 'a',
			t.typname = 'citext' OR t.typcollation <> 0 AND EXISTS (SELECT FROM pg_catalog.pg_collation c WHERE NOT c.collisdeterministic AND (c.oid = a.attcollation
				OR c.oid IN (SELECT unnest(i.indcollation::oid[]) FROM pg_catalog.pg_index i WHERE i.indrelid = a.attrelid)))
		FROM base b JOIN pg_catalog.pg_type t ON t.oid = b.type AND t.typtype <> 'd'
		JOIN pg_catalog.pg_attribute a ON a.attrelid = $1::int8::oid AND a.attnum = b.attnum ORDER BY a.attnum`
	// Only these indexes can settle an ON CONFLICT that names columns.
	keyQuery = `SELECT i.indexrelid::int8, a.attname FROM pg_catalog.pg_index i
		JOIN pg_catalog.pg_attribute a ON a.attrelid = i.indrelid AND a.attnum = ANY ((i.indkey::int2[])[0:i.indnkeyatts - 1])
		WHERE i.indrelid = $1::int8::oid AND i.indisunique AND i.indisvalid AND i.indimmediate AND i.indpred IS NULL AND i.indexprs IS NULL ORDER BY 1`
)

func (connector) Describe(ctx context.Context, conn *sql.Conn, name sink.TableName) (*sink.Table, error) {
	var t sink.Table
	var id int64
	var kind string
	err := conn.QueryRowContext(ctx, tableQuery, name.Schema, name.Name).Scan(&id, &t.Schema, &t.Name, &kind, &t.NoCopy)
	if errors.Is(err, sql.ErrNoRows) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	if kind != "r" && kind != "p" {
		t.Obstacle = "it is a view or a foreign table"
	}
	var c sink.Column
	var base string
	var modifier int
	var loose bool // Texts that differ may be equal in it.
	err = sink.EachRow(ctx, conn, columnQuery, []any{id}, []any{&c.Name, &c.Declared, &base, &modifier, &c.Required, &c.Generated, &c.Fixed, &loose}, func() {
		if c.Exact = ""; loose {
			c.Exact = `%s::text COLLATE "C"`
		}
		t.Columns = append(t.Columns, classify(c, base, modifier))
	})
	if err != nil {
		return nil, err
	}
	t.Keys, err = sink.ReadKeys(ctx, conn, keyQuery, id)
	return &t, err
}

var classes = map[string]sink.Class{
	"bool": sink.ClassBoolean, "int2": sink.ClassInteger, "int4": sink.ClassInteger, "int8": sink.ClassInteger,
	"numeric": sink.ClassDecimal, "money": sink.ClassNone, "float4": sink.ClassSingle, "float8": sink.ClassDouble,
	"text": sink.ClassText, "citext": sink.ClassText, "varchar": sink.ClassText, "bpchar": sink.ClassText, "name": sink.ClassText, "char": sink.ClassText,
	"bytea": sink.ClassBytes, "json": sink.ClassJSON, "jsonb": sink.ClassJSON,
	"date": sink.ClassDate, "time": sink.ClassTime, "timetz": sink.ClassTime, "timestamp": sink.ClassTimestamp, "timestamptz": sink.ClassTimestamp,
}

// classify reads a type's modifier, which for lengths and numbers is 4 more than its value.
func classify(c sink.Column, base string, modifier int) sink.Column {
	c.Class, c.Digits, c.Padded = classes[base], -1, base == "bpchar"
	switch {
	case base == "name":
		c.Bytes = 63
	case base == "char":
		c.Bytes = 1
	case modifier < 0:
	case c.Class == sink.ClassText:
		c.Length = modifier - 4
	case c.Class == sink.ClassDecimal:
		// The scale has 11 bits, with a sign. A negative one rounds even integers.
		if c.Digits = (modifier - 4) & 0x7ff; c.Digits >= 0x400 {
			c.Class = sink.ClassNone
		}
	case c.Class == sink.ClassTime, c.Class == sink.ClassTimestamp:
		c.Digits = modifier
	}
	return c
}

// RowFault goes by the SQLSTATE: two rows for one key, bad data, a constraint, a limit
// such as that of an index's entries, or an ASSERT. A trigger may RAISE any code, which
// blames the row unless it is one of those for a passing state or a missing right.
func (connector) RowFault(err error) string {
	e, ok := errors.AsType[*pgconn.PgError](err)
	is := func(codes ...string) bool {
		return slices.ContainsFunc(codes, func(code string) bool { return strings.HasPrefix(e.Code, code) })
	}
	switch {
	case !ok:
		return ""
	case is("22P02") && strings.Contains(e.Message, otherKey):
		return sink.OtherKey
	case is("21000", "22", "23", "54000", "54001", "P0001", "P0004"):
	case e.Routine != "exec_stmt_raise", is("08", "25", "28", "40", "42501", "53", "55", "57", "58", "XX"):
		return ""
	}
	reason := e.Message
	if _, at, found := strings.Cut(e.Where, ", column "); found {
		name, _, _ := strings.Cut(at, ":")
		reason = "column " + name + ": " + reason
	}
	return strings.TrimSpace(fmt.Sprintf("%s (SQLSTATE %s) %s", reason, e.Code, e.Detail))
}

func (connector) Copy(ctx context.Context, conn *sql.Conn, statement string, rows io.Reader) error {
	return conn.Raw(func(c any) error {
		_, err := c.(*stdlib.Conn).Conn().PgConn().CopyFrom(ctx, rows, statement)
		return err
	})
}
