package table_test

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rangestore/rangestore/store/pipeline"
	"github.com/rangestore/rangestore/store/pipeline/internal/table"
	"github.com/rangestore/rangestore/store/pipeline/postgres"
	"github.com/rangestore/rangestore/store/pipeline/sqlite"
)

// database is an empty SQLite file or PostgreSQL schema, with a reader's connection.
type database struct {
	*sql.DB
	t         *testing.T
	address   string
	newOutput func(table.Options) (pipeline.Output, error)
}

var systems = map[string]func(*testing.T) database{"sqlite": newSQLite, "postgres": newPostgres}

func onBoth(t *testing.T, test func(*testing.T, database)) {
	for name, open := range systems {
		t.Run(name, func(t *testing.T) { test(t, open(t)) })
	}
}

func newSQLite(t *testing.T) database {
	path := filepath.Join(t.TempDir(), "odd ?#%41 name.db")
	uri := url.URL{Scheme: "file", Path: path, RawQuery: "_pragma=busy_timeout(5000)"}
	return database{connect(t, "sqlite", uri.String()), t, path, func(opts table.Options) (pipeline.Output, error) {
		return sqlite.NewOutput(path, sqlite.Options{Table: opts.Table, ValueType: sqlite.ValueType(opts.ValueType)})
	}}
}

func newPostgres(t *testing.T) database {
	address := os.Getenv("RANGESTORE_TEST_POSTGRES")
	if address == "" {
		t.Skip("no PostgreSQL server: set RANGESTORE_TEST_POSTGRES to its URL")
	}
	schema := "test_" + strings.ToLower(rand.Text())
	address = withParameter(t, address, "search_path", schema)
	db := database{connect(t, "pgx", address), t, address, func(opts table.Options) (pipeline.Output, error) {
		return postgres.NewOutput(address, postgresOptions(opts))
	}}
	db.exec("CREATE SCHEMA " + schema)
	t.Cleanup(func() { db.exec("DROP SCHEMA " + schema + " CASCADE") })
	return db
}

func withParameter(t *testing.T, address, name, value string) string {
	u, err := url.Parse(address)
	must(t, err)
	query := u.Query()
	query.Set(name, value)
	u.RawQuery = query.Encode()
	return u.String()
}

func connect(t *testing.T, driver, address string) *sql.DB {
	db, err := sql.Open(driver, address)
	must(t, err)
	t.Cleanup(func() { must(t, db.Close()) })
	return db
}

func (db database) exec(statement string) {
	db.t.Helper()
	_, err := db.Exec(statement)
	must(db.t, err)
}

func (db database) read(name string) ([]pipeline.Change, error) {
	rows, err := db.Query("SELECT key, value, mod_lsn FROM " + table.Quote(name))
	if err != nil {
		return nil, err
	}
	var all []pipeline.Change
	for rows.Next() {
		var c pipeline.Change
		if err := rows.Scan(&c.Key, &c.Value, &c.ModLSN); err != nil {
			return nil, errors.Join(err, rows.Close())
		}
		all = append(all, c)
	}
	return all, errors.Join(rows.Err(), rows.Close())
}

func (db database) expect(name string, want map[string]string) {
	db.t.Helper()
	rows, err := db.read(name)
	must(db.t, err)
	got := map[string]string{}
	for _, row := range rows {
		got[string(row.Key)] = string(row.Value)
	}
	if len(rows) != len(want) || !maps.Equal(got, want) {
		db.t.Fatalf("the table has %d rows %.40q, want %.40q", len(rows), got, want)
	}
}

// start returns an output of the pipeline with that ID. Its default table is "t".
func (db database) start(id string, opts table.Options) pipeline.Output {
	db.t.Helper()
	out, err := db.newOutput(opts)
	must(db.t, err)
	// An ID is unique on the server, which tests share.
	must(db.t, out.Start(db.t.Context(), pipeline.Env{Pipeline: "t", Name: "sink", ID: id + db.address}))
	db.t.Cleanup(func() { must(db.t, out.Stop(context.Background())) })
	return out
}

func (db database) recovered(replicaVersion uint64, opts table.Options) pipeline.Output {
	db.t.Helper()
	out := db.start("first", opts)
	must(db.t, out.Recover(db.t.Context(), replicaVersion, nil))
	return out
}

func put(position uint64, key, value string) pipeline.Item {
	change := pipeline.Change{Key: []byte(key), Value: []byte(value), ModLSN: position}
	return pipeline.Item{Input: "in", Position: position, Changes: []pipeline.Change{change}}
}

func partial(item pipeline.Item) pipeline.Item {
	item.Partial = true
	return item
}

func write(t *testing.T, out pipeline.Output, items ...pipeline.Item) error {
	_, err := out.WriteBatch(t.Context(), pipeline.Batch{Items: items})
	return err
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func refused(t *testing.T, err error, reason string) {
	t.Helper()
	if !pipeline.IsPermanent(err) || !strings.Contains(err.Error(), reason) {
		t.Fatalf("got %v, want a permanent error with %q", err, reason)
	}
}

func retryable(t *testing.T, err error) {
	t.Helper()
	if err == nil || pipeline.IsPermanent(err) {
		t.Fatalf("got %v, want an error that is retried", err)
	}
}

func postgresOptions(opts table.Options) postgres.Options {
	return postgres.Options{Table: opts.Table, ValueType: postgres.ValueType(opts.ValueType), Timeout: opts.Timeout}
}
