// Package postgres is a pipeline output that mirrors keys into a table
// (key, value, mod_lsn) of PostgreSQL. Readers see only whole transactions.
//
// Positions are kept in the table rangestore_pipelines, beside the mirror. Commits
// are synchronous even where the server's default is not. A copy that takes over
// ends the connections of those before it, if they have the same role, and finds
// them by the application_name that the output sets.
package postgres

import (
	"errors"
	"net/url"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/rangestore/rangestore/store/pipeline"
	"github.com/rangestore/rangestore/store/pipeline/internal/table"
)

// ValueType says what the value column holds. A value that does not fit it stops
// the pipeline with a permanent error.
type ValueType string

// The value types.
const (
	Bytes = ValueType(table.Bytes) // anything, as bytea
	Text  = ValueType(table.Text)  // UTF-8 without NUL, as text
	JSON  = ValueType(table.JSON)  // a JSON text, as json; jsonb would rewrite it
)

// Options configure an output.
type Options struct {
	// Table is one identifier of up to 63 bytes, and is created if it is missing.
	// Empty means the pipeline's name. The URL's search_path chooses the schema.
	Table string
	// ValueType is [Bytes] if empty.
	ValueType ValueType
	// Timeout bounds a wait for the server, other than for a reset, before the
	// pipeline recovers and tries again. Zero means a minute.
	Timeout time.Duration

	_ [0]func() // not comparable, so that fields of any type can be added
}

// NewOutput returns an output to the database at a postgres:// URL. As in libpq,
// the PG variables and the password file fill in what the URL leaves out.
func NewOutput(url string, opts Options) (pipeline.Output, error) {
	if _, err := parse(url); err != nil {
		return nil, err
	}
	return table.NewOutput(server{url}, table.Options{Table: opts.Table, ValueType: table.ValueType(opts.ValueType), Timeout: opts.Timeout})
}

var errMalformed = errors.New("malformed PostgreSQL URL: check the port, and percent-encode any of @/?#%&= in a name or password")

// parse reads a URL. Its errors never quote it, for it may hold a password.
func parse(raw string) (*pgx.ConnConfig, error) {
	scheme, rest, _ := strings.Cut(raw, "://")
	if scheme != "postgres" && scheme != "postgresql" {
		return nil, errors.New("a PostgreSQL URL starts with postgres://")
	}
	// Part of a password with a bare delimiter would pass for a host or a
	// database, which errors do name.
	at := strings.LastIndexByte(rest, '@')
	if _, err := url.Parse(raw); err != nil || at >= 0 && strings.ContainsAny(rest[:at], "@/?#") {
		return nil, errMalformed
	}
	config, err := pgx.ParseConfig(raw)
	if err != nil {
		if strings.Contains(err.Error(), "failed to parse as URL") {
			return nil, errMalformed // the driver quotes the piece at fault
		}
		var e *pgconn.ParseConfigError
		if errors.As(err, &e) {
			e.ConnString = "the PostgreSQL URL"
		}
		return nil, err
	}
	// A prepared statement would keep the plan that it got while the table was empty.
	config.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
	config.RuntimeParams["client_encoding"] = "UTF8"
	return config, nil
}
