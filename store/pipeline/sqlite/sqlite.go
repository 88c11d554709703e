// Package sqlite is a pipeline output that mirrors keys into a table
// (key, value, mod_lsn) of a SQLite file. Readers see only whole transactions.
//
// The file is put in WAL mode, and each commit is synced. Positions are kept in
// its table rangestore_pipelines. SQLite has one write lock, which no other process
// can break: a copy that is paused in a transaction delays its successor until it
// goes on or dies, and a pipeline can have only one output in a file.
package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store/pipeline"
	"github.com/rangestore/rangestore/store/pipeline/internal/table"
)

// ValueType says what the value column holds. A value that does not fit it stops
// the pipeline with a permanent error.
type ValueType string

// The value types.
const (
	Bytes = ValueType(table.Bytes) // anything, as BLOB
	Text  = ValueType(table.Text)  // UTF-8 without NUL, as TEXT
	JSON  = ValueType(table.JSON)  // a JSON text, as TEXT
)

// Options configure an output.
type Options struct {
	// Table is created if it is missing. Empty means the pipeline's name.
	Table string
	// ValueType is [Bytes] if empty.
	ValueType ValueType

	_ [0]func() // not comparable, so that fields of any type can be added
}

// NewOutput returns an output to the file at path, which is created if it is missing.
func NewOutput(path string, opts Options) (pipeline.Output, error) {
	if path == "" || strings.ContainsRune(path, 0) {
		return nil, errors.New("the path of the SQLite file is empty or has a NUL byte")
	}
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	return table.NewOutput(file(path), table.Options{Table: opts.Table, ValueType: table.ValueType(opts.ValueType)})
}

// file is the absolute path of a database.
type file string

func (file) Dialect() table.Dialect {
	return table.Dialect{
		Begin: "BEGIN IMMEDIATE",
		Columns: `SELECT name || ' ' || upper(type) || iif("notnull", ' NOT NULL', '') || iif(pk, ' PRIMARY KEY', '')
			FROM pragma_table_info($1) ORDER BY cid`,
		NameType:  "text COLLATE NOCASE",
		OneWriter: true,
	}
}

func (f file) Open() (*sql.DB, error) {
	// SQLite would say only "unable to open database file".
	if _, err := os.Stat(filepath.Dir(string(f))); err != nil {
		return nil, err
	}
	pragmas := url.Values{"_pragma": {
		"busy_timeout(2000)", // in ms; a context cannot end this wait
		"journal_mode(WAL)",
		"journal_size_limit(67108864)", // give back the log of a large image
		"synchronous(FULL)",
		"fullfsync(ON)",
		"cache_size(-16384)", // in KiB
	}}
	uri := url.URL{Scheme: "file", Path: filepath.ToSlash(string(f)), RawQuery: pragmas.Encode()}
	return sql.Open("sqlite", uri.String())
}

func (file) CheckName(name string) error {
	if strings.HasPrefix(strings.ToLower(name), "sqlite_") {
		return errors.New("SQLite reserves names that start with sqlite_")
	}
	return nil
}

func (file) Permanent(err error) bool {
	var e *sqlite.Error
	if !errors.As(err, &e) {
		return false
	}
	switch e.Code() & 0xff { // the primary result code
	case sqlite3.SQLITE_ERROR, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_CONSTRAINT, sqlite3.SQLITE_TOOBIG:
		return true
	}
	return false
}

func (file) TakeOver(context.Context, *sql.Conn, string, uint64) error { return nil }

func (file) Shape(values table.ValueType) []string {
	// Not JSON: a column of that type would turn 1.0 into the number 1.
	value := "value TEXT NOT NULL"
	if values == table.Bytes {
		value = "value BLOB NOT NULL"
	}
	return []string{"key BLOB NOT NULL PRIMARY KEY", value, "mod_lsn INTEGER NOT NULL"}
}

func (file) Index(context.Context, *sql.Conn, string) error { return nil }

func (file) Clear(ctx context.Context, conn *sql.Conn, name string, span kv.Span) error {
	statement, args := "DELETE FROM "+table.Quote(name)+" WHERE key >= ?", []any{table.NotNull(span.Start)}
	if len(span.End) > 0 {
		statement, args = statement+" AND key < ?", append(args, span.End)
	}
	_, err := conn.ExecContext(ctx, statement, args...)
	return err
}

func (file) Write(ctx context.Context, conn *sql.Conn, name string, values table.ValueType, changes []pipeline.Change) (err error) {
	put, err := conn.PrepareContext(ctx, "INSERT INTO "+table.Quote(name)+" AS mirror"+
		" VALUES (?, ?, ?) ON CONFLICT (key) DO UPDATE SET value = excluded.value, mod_lsn = excluded.mod_lsn")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, put.Close()) }()
	remove, err := conn.PrepareContext(ctx, "DELETE FROM "+table.Quote(name)+" WHERE key = ?")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, remove.Close()) }()

	// The driver starts a goroutine for each statement that can be cancelled.
	brief := context.WithoutCancel(ctx)
	for _, c := range changes {
		switch {
		case ctx.Err() != nil:
			err = ctx.Err()
		case c.Deleted:
			_, err = remove.ExecContext(brief, c.Key)
		case values == table.Bytes:
			_, err = put.ExecContext(brief, c.Key, c.Value, int64(c.ModLSN))
		default:
			_, err = put.ExecContext(brief, c.Key, string(c.Value), int64(c.ModLSN))
		}
		if err != nil {
			return err
		}
	}
	return nil
}
