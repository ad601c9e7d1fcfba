package source

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/headwater-stream/headwater/internal/column"
	"github.com/headwater-stream/headwater/internal/task"
)

// Database is the Connector of one kind of SQL database. It holds only what sets
// that kind apart, and is safe for concurrent use.
type Database interface {
	Connector
	// Open returns a pool for a uri, without connecting. Relative paths start at
	// dir. Its error does not quote the uri.
	Open(uri, dir string) (*sql.DB, error)
	// Dialect says how statements are written.
	Dialect() Dialect
	// Column says how to read a column of a result.
	Column(*sql.ColumnType) DatabaseColumn
	// Refused reports whether an error is the database's answer to wrong credentials,
	// names or SQL, which trying again soon will not cure.
	Refused(error) bool
}

// Dialect lists the ways in which a database's SQL differs from the standard's.
type Dialect struct {
	Quote    string // It goes around a name.
	Numbered bool   // Parameters are $1, $2 and so on, instead of ?.
	// TimeLayout spells a time in UTC for a parameter. It is empty if the database
	// has no type for times, and compares them as the text or numbers that they are.
	TimeLayout string

	Backslashes    bool // They escape in every string, and not only in E'…'.
	DollarQuotes   bool // $tag$…$tag$ is a string.
	Brackets       bool // […] is a name.
	HashComments   bool // # starts a comment, and -- does so only before a space.
	NestedComments bool
}

// ConnectTimeout is how long a Database waits for a connection, unless its uri says.
const ConnectTimeout = 10 * time.Second

// DatabaseSilence is how long a statement may go without giving a row. It is
// long because a first row can wait for a large sort.
const DatabaseSilence = 10 * time.Minute

// DatabaseColumn says how to read a column.
type DatabaseColumn struct {
	// Type holds all of the column's values. It is nil if only they can tell.
	Type *column.Type
	Form Form
	// Select is an expression to read in the column's place, with %s for the column.
	Select string
}

// Form says what a driver's value means, where its Go type does not.
type Form uint8

// The forms of values.
const (
	AsText    Form = iota // Strings and bytes are text.
	AsIs                  // Strings are text, and bytes are bytes.
	AsNumber              // Text spells a number.
	AsSingle              // A float64 was a float32.
	AsBool                // The integers 0 and 1 are false and true.
	AsBits                // Bytes are an unsigned integer, high byte first.
	AsJSON                // Text is JSON.
	AsDate                // A time.Time, or text like 2006-01-02.
	AsClock               // A date and time in no zone: a time.Time, or text like 2006-01-02 15:04:05.
	AsInstant             // The same, in UTC.
)

// database is a pool of connections to the database of a Config. It is safe for
// concurrent use, and its errors hold no secret.
type database struct {
	Database
	cfg     *Config
	name    string // Its uri, fit to show.
	pool    *sql.DB
	dialect Dialect
	silence time.Duration
}

// maxConnections bounds the connections of one source or lookup table.
const maxConnections = 8

// findDatabase returns a database that has no pool yet.
func (s *Shared) findDatabase(cfg *Config) (*database, error) {
	connector, err := s.connector(cfg.dbScheme)
	if err != nil {
		return nil, task.Permanent(err)
	}
	kind, ok := connector.(Database)
	if !ok {
		return nil, task.Permanent(fmt.Errorf("the connector for %s is not one of a database", cfg.dbScheme))
	}
	return &database{Database: kind, cfg: cfg, name: cfg.databaseName(), dialect: kind.Dialect(), silence: s.stall * (DatabaseSilence / time.Minute)}, nil
}

// openDatabase returns a database to close. It connects when it is first used.
func (s *Shared) openDatabase(cfg *Config) (*database, error) {
	db, err := s.findDatabase(cfg)
	if err != nil {
		return nil, err
	}
	if db.pool, err = db.Open(cfg.dbURI, cfg.baseDir); err != nil {
		return nil, task.Permanent(db.explain(err))
	}
	db.pool.SetMaxOpenConns(maxConnections)
	db.pool.SetMaxIdleConns(maxConnections)
	db.pool.SetConnMaxIdleTime(90 * time.Second)
	return db, nil
}

func (db *database) close() { _ = db.pool.Close() } // Nothing was written.

// explain names the database in an error, and takes the secrets out.
func (db *database) explain(err error) error {
	text := strings.Join(strings.Fields(db.cfg.secrets.redact(err.Error())), " ")
	explained := errors.New(db.name + ": " + text)
	if task.IsPermanent(err) || db.Refused(err) {
		return task.Permanent(explained)
	}
	return explained
}

// boundSQL is a statement with its parameters.
type boundSQL struct {
	text string
	args []any
}

// parameter adds a value, and returns what stands for it in the text.
func (db *database) parameter(s *boundSQL, value any) string {
	if s.args = append(s.args, value); db.dialect.Numbered {
		return fmt.Sprint("$", len(s.args))
	}
	return "?"
}

// run runs a statement in a read-only transaction of its own. The errors of read
// come back as they are.
func (db *database) run(ctx context.Context, s boundSQL, read func(*result) error) error {
	// Ending the context frees the rows, and spares the driver reading those that are left.
	limited, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	r := &result{silence: db.silence}
	r.watchdog = time.AfterFunc(db.silence, func() {
		cancel(fmt.Errorf("the query gave no row for %s: look for a lock, or add an index on the columns that it filters by", db.silence))
	})
	defer r.watchdog.Stop()
	r.explain = func(err error) error {
		switch {
		case err == nil:
			return nil
		case ctx.Err() != nil:
			return ctx.Err()
		case limited.Err() != nil:
			err = context.Cause(limited)
		}
		return db.explain(err)
	}

	conn, err := db.pool.Conn(limited)
	if err != nil {
		return r.explain(fmt.Errorf("cannot connect: %w", err))
	}
	defer conn.Close()
	tx, err := conn.BeginTx(limited, &sql.TxOptions{ReadOnly: true})
	if err != nil {
		return r.explain(err)
	}
	defer func() { _ = tx.Rollback() }() // There is nothing to commit.
	// Unless a statement is prepared, MySQL sends its floats rounded.
	prepared, err := tx.PrepareContext(limited, s.text)
	if err != nil {
		return r.explain(err)
	}
	defer prepared.Close()
	if r.rows, err = prepared.QueryContext(limited, s.args...); err != nil {
		return r.explain(err)
	}
	defer r.rows.Close()
	if err := read(r); err != nil {
		cancel(nil)
		return err
	}
	return r.explain(r.rows.Err())
}

// result is the rows of a statement that is running.
type result struct {
	rows     *sql.Rows
	watchdog *time.Timer
	silence  time.Duration
	explain  func(error) error
}

// aside runs fn, whose time does not count as the database's silence.
func (r *result) aside(fn func() error) error {
	r.watchdog.Stop()
	defer r.watchdog.Reset(r.silence)
	return fn()
}
