package mysql

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/headwater-stream/headwater/internal/column"
	"github.com/headwater-stream/headwater/internal/sink"
)

var _ sink.Database = connector{}

// idleLimit is how long the server bears with a silent writer, and so how long one that
// is cut off keeps its locks.
const idleLimit = time.Minute

func (c connector) OpenWriter(uri, dir string) (*sql.DB, error) {
	pool, err := c.open(uri, dir, map[string]string{
		// Outside a strict mode, a value that does not fit is cut or replaced.
		"sql_mode":     "'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION,NO_AUTO_VALUE_ON_ZERO'",
		"wait_timeout": fmt.Sprint(idleLimit.Seconds()), "autocommit": "1",
	})
	if err == nil {
		pool.SetConnMaxIdleTime(idleLimit / 2)
	}
	return pool, err
}

func (connector) Server(ctx context.Context, conn *sql.Conn) (sink.Server, error) {
	var packet int
	var version string
	if err := conn.QueryRowContext(ctx, "SELECT @@max_allowed_packet, VERSION()").Scan(&packet, &version); err != nil {
		return sink.Server{}, err
	}
	// These tell texts apart by letter case and by spaces at the end. utf8mb4_bin does only the former.
	collation := "utf8mb4_0900_bin"
	if strings.Contains(version, "MariaDB") {
		collation = "utf8mb4_nopad_bin"
	}
	return sink.Server{
		Begin: []string{"START TRANSACTION"}, Schemas: true, MaxParameters: 8192, MaxBytes: min(packet, 64<<20) - 1024,
		Type: columnType, TableOptions: "ENGINE = InnoDB CHARACTER SET utf8mb4 COLLATE " + collation,
		Insert: "INSERT INTO", Values: "VALUES", Upsert: upsert, Finite: true,
	}, nil
}

var typeNames = map[column.Kind]string{
	column.KindBoolean: "BOOLEAN", column.KindInt: "INT", column.KindBigInt: "BIGINT", column.KindDouble: "DOUBLE",
	column.KindDate: "DATE", column.KindTime: "TIME(3)", column.KindTimestamp: "DATETIME(3)",
}

// maxKeyBytes is InnoDB's limit on the columns of an index, in which a character takes four.
const maxKeyBytes = 3072

func columnType(t *column.Type, keys int) string {
	switch {
	case typeNames[t.Kind] != "":
		return typeNames[t.Kind]
	case t.Kind == column.KindDecimal && t.Precision <= 65 && t.Scale <= 30:
		return fmt.Sprintf("DECIMAL(%d, %d)", t.Precision, t.Scale)
	case t.Kind == column.KindBytes && keys > 0:
		return fmt.Sprintf("VARBINARY(%d)", maxKeyBytes/keys)
	case t.Kind == column.KindBytes:
		return "LONGBLOB"
	case keys > 0:
		return fmt.Sprintf("VARCHAR(%d)", maxKeyBytes/4/keys)
	case t.Kind == column.KindString, t.Kind == column.KindDecimal:
		return "LONGTEXT"
	}
	return "JSON"
}

// overflow starts a sum that fails unless 0 is added.
const overflow = "18446744073709551615 + "

// upsert guards against ON DUPLICATE KEY, which takes any row that a unique index finds
// equal: one with another key, or a key in another letter case. SQL has no way to
// raise an error there but to overflow.
func upsert(_ string, keys, others []sink.QuotedColumn) string {
	var same []string
	for _, c := range keys {
		exact := c.Exact
		if exact == "" {
			exact = "%s"
		}
		same = append(same, fmt.Sprintf(exact, c.Name)+" <=> "+fmt.Sprintf(exact, "VALUES("+c.Name+")"))
	}
	clause := fmt.Sprintf("ON DUPLICATE KEY UPDATE %[1]s = IF(%[2]s(NOT (%[3]s)) > 0, %[1]s, NULL)", keys[0].Name, overflow, strings.Join(same, " AND "))
	for _, c := range others {
		clause += fmt.Sprintf(", %[1]s = VALUES(%[1]s)", c.Name)
	}
	return clause
}

const (
	tableQuery = `SELECT t.table_schema, t.table_name, COALESCE(t.engine, ''), COALESCE(e.transactions, '') = 'YES' FROM information_schema.tables t
		LEFT JOIN information_schema.engines e ON e.engine = t.engine
		WHERE t.table_schema = COALESCE(NULLIF(?, ''), DATABASE()) AND LOWER(t.table_name) = LOWER(?)`
	columnQuery = `SELECT table_name, column_name, column_type, data_type, COALESCE(character_maximum_length, 0), COALESCE(numeric_scale, datetime_precision, -1),
		COALESCE(collation_name, ''), is_nullable = 'NO' AND column_default IS NULL AND extra NOT LIKE '%auto_increment%',
		COALESCE(generation_expression, '') <> '' FROM information_schema.columns WHERE table_schema = ? AND table_name = ? ORDER BY ordinal_position`
	keyQuery = `SELECT index_name, COALESCE(column_name, '') FROM information_schema.statistics
		WHERE table_schema = ? AND table_name = ? AND non_unique = 0 ORDER BY index_name`
)

func (connector) Describe(ctx context.Context, conn *sql.Conn, name sink.TableName) (t *sink.Table, err error) {
	var found sink.TableName
	var engine string
	var transactional bool
	err = sink.EachRow(ctx, conn, tableQuery, []any{name.Schema, name.Name}, []any{&found.Schema, &found.Name, &engine, &transactional}, func() {
		if !strings.EqualFold(found.Name, name.Name) || t != nil && found.Name != name.Name {
			return
		}
		if t = (&sink.Table{TableName: found}); engine == "" {
			t.Obstacle = "it is a view"
		} else if !transactional {
			t.Obstacle = "its engine, " + engine + ", has no transactions: use InnoDB"
		}
	})
	if t == nil || err != nil {
		return nil, err
	}
	var c sink.Column
	var table, base, collation string
	var length int64
	values := []any{&table, &c.Name, &c.Declared, &base, &length, &c.Digits, &collation, &c.Required, &c.Generated}
	err = sink.EachRow(ctx, conn, columnQuery, []any{t.Schema, t.Name}, values, func() {
		if table == t.Name {
			t.Columns = append(t.Columns, classify(c, base, int(min(length, 1<<30)), collation))
		}
	})
	if err != nil {
		return nil, err
	}
	t.Keys, err = sink.ReadKeys(ctx, conn, keyQuery, t.Schema, t.Name)
	return t, err
}

var classes = map[string]sink.Class{
	"tinyint": sink.ClassInteger, "smallint": sink.ClassInteger, "mediumint": sink.ClassInteger, "int": sink.ClassInteger, "bigint": sink.ClassInteger,
	"bit": sink.ClassInteger, "decimal": sink.ClassDecimal, "float": sink.ClassSingle, "double": sink.ClassDouble, "json": sink.ClassJSON,
	"date": sink.ClassDate, "time": sink.ClassTime, "datetime": sink.ClassTimestamp, "timestamp": sink.ClassTimestamp, "year": sink.ClassNone,
}

func classify(c sink.Column, base string, length int, collation string) sink.Column {
	c.Class, c.Required = classes[base], c.Required && !c.Generated
	switch {
	case strings.HasSuffix(base, "char"):
		c.Class, c.Length, c.Padded = sink.ClassText, length, base == "char"
	case strings.HasSuffix(base, "text"):
		c.Class, c.Bytes = sink.ClassText, length
	case strings.HasSuffix(base, "binary"), strings.HasSuffix(base, "blob"):
		c.Class, c.Bytes, c.Padded = sink.ClassBytes, length, base == "binary"
	}
	if c.Class == sink.ClassText && !strings.HasSuffix(collation, "_nopad_bin") && collation != "utf8mb4_0900_bin" {
		c.Exact = "CAST(CONVERT(%s USING utf8mb4) AS BINARY)"
	}
	return c
}

// RowFault goes by the SQLSTATE: bad data, a constraint, or a trigger's SIGNAL. Some
// such errors have none of their own.
func (connector) RowFault(err error) string {
	const truncated, badValue, rowTooLarge, noPartition, outOfRange, jsonTooDeep, checkFailed, badConversion, mixedCollations = 1265, 1366, 1118, 1526, 1690, 3157, 3819, 3988, 1267
	const signalled = 1644
	e, ok := errors.AsType[*mysql.MySQLError](err)
	switch {
	case !ok:
		return ""
	case e.Number == outOfRange && strings.Contains(e.Message, overflow):
		return sink.OtherKey
	case slices.Contains([]string{"22", "23", "45"}, string(e.SQLState[:2])),
		slices.Contains([]uint16{truncated, badValue, rowTooLarge, noPartition, jsonTooDeep, checkFailed, badConversion, mixedCollations, signalled}, e.Number):
		return fmt.Sprintf("%s (error %d)", e.Message, e.Number)
	}
	return ""
}
