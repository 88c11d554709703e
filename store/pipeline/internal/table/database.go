// Package table is the output that mirrors keys into a SQL table. A [Database]
// supplies what differs between systems.
//
// Each table has a row in [Claims], which names its writer and says how far that
// has come. Every transaction begins by locking and checking the row, and ends by
// advancing it. So a commit of unknown outcome needs no guess: the next recovery
// waits for the same lock, and reads what happened.
package table

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store/pipeline"
)

// Database is one database, and its dialect. Table names are passed unquoted.
type Database interface {
	// Dialect returns what is fixed for the system.
	Dialect() Dialect
	// Open returns a handle that the caller closes.
	Open() (*sql.DB, error)
	// CheckName refuses a table name that the system reserves or would alter.
	CheckName(table string) error
	// Permanent reports whether trying again cannot mend a driver's error.
	Permanent(err error) bool
	// TakeOver readies a connection for writing. If it can, it ends the open
	// transactions of the writer's older replica versions.
	TakeOver(ctx context.Context, conn *sql.Conn, writer string, replicaVersion uint64) error
	// Shape returns the column definitions of a mirror, as Dialect.Columns lists them.
	Shape(ValueType) []string
	// Index adds the indexes that a new mirror needs.
	Index(ctx context.Context, conn *sql.Conn, table string) error
	// Clear deletes the keys of a span.
	Clear(ctx context.Context, conn *sql.Conn, table string, span kv.Span) error
	// Write applies changes, no two of which have the same key.
	Write(ctx context.Context, conn *sql.Conn, table string, values ValueType, changes []pipeline.Change) error
}

// Dialect is the SQL in which systems differ.
type Dialect struct {
	// Begin starts a transaction whose statements see all that has been committed.
	Begin string
	// Columns lists the column definitions of table $1; none if it is missing.
	Columns string
	// NameType is the column type that compares as table names do.
	NameType string
	// OneWriter is set if a transaction locks the whole database.
	OneWriter bool
}

// Quote returns name as a SQL identifier.
func Quote(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }

func checkName(db Database, name string) error {
	var err error
	switch {
	case name == "" || !utf8.ValidString(name) || strings.ContainsRune(name, 0):
		err = errors.New("it must be UTF-8 text without NUL")
	case strings.EqualFold(name, Claims):
		err = errors.New("pipelines keep their positions there")
	default:
		err = db.CheckName(name)
	}
	if err != nil {
		return fmt.Errorf("table name %q: %w", name, err)
	}
	return nil
}
