package pipelines

import (
	"bytes"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/rangestore/rangestore/integration/jepsen/internal/workload"
	"github.com/rangestore/rangestore/store/client"
)

const (
	toSpan      = "span"
	toDirectory = "directory"
	toSQLite    = "sqlite"
	toPostgres  = "postgres"

	dropLimit = 10 * time.Second
)

// sink reads what an output has published, with none of the output's code.
type sink interface {
	read(ctx context.Context) (records, error)
}

func openSink(ctx context.Context, cfg config, c *client.Client) (sink, error) {
	switch cfg.Sink {
	case toSpan:
		return spanSink{c, cfg.SinkPrefix, cfg.Prefix}, nil
	case toDirectory:
		return directory(cfg.path()), nil
	case toSQLite:
		return openTable(ctx, "sqlite", cfg.path()+"?_pragma=busy_timeout(5000)", cfg.Table, sqliteAudit, "")
	default:
		return openTable(ctx, "pgx", cfg.Postgres, cfg.Table, postgresAudit, postgresDrop)
	}
}

// spanSink names the keys under prefix as if they were under source.
type spanSink struct {
	client         *client.Client
	prefix, source string
}

func (s spanSink) read(ctx context.Context) (records, error) {
	items, err := workload.ScanPrefix(ctx, s.client, s.prefix)
	if err != nil {
		return nil, err
	}
	held := records{}
	for _, item := range items {
		held[s.source+string(item.Key[len(s.prefix):])] = record{string(item.Value), int(item.Version)}
	}
	return held, nil
}

type directory string

// read replays the published files in the order of their names.
func (d directory) read(context.Context) (records, error) {
	entries, err := os.ReadDir(string(d))
	if err != nil {
		return nil, err
	}
	held, puts := records{}, map[string]int{}
	for _, entry := range entries {
		if name := entry.Name(); strings.HasPrefix(name, ".") || filepath.Ext(name) != ".jsonl" {
			continue
		}
		text, err := os.ReadFile(filepath.Join(string(d), entry.Name()))
		if err != nil {
			return nil, err
		}
		for text := range bytes.Lines(text) {
			var line struct{ Op, Key, Value string }
			if err := json.Unmarshal(text, &line); err != nil {
				return nil, fmt.Errorf("%s: %w", entry.Name(), err)
			}
			switch line.Op {
			case "put", "image":
				puts[line.Key]++
				held[line.Key] = record{line.Value, puts[line.Key]}
			case "delete":
				delete(held, line.Key)
			}
		}
	}
	return held, nil
}

// The statements have $table in the place of its name.
const (
	sqliteAudit = `CREATE TABLE $table_audit (key BLOB);
		CREATE TRIGGER $table_insert AFTER INSERT ON $table BEGIN INSERT INTO $table_audit VALUES (NEW.key); END;
		CREATE TRIGGER $table_update AFTER UPDATE ON $table BEGIN INSERT INTO $table_audit VALUES (NEW.key); END`
	postgresAudit = `CREATE TABLE $table_audit (key bytea);
		CREATE FUNCTION $table_note() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO $table_audit VALUES (NEW.key); RETURN NULL; END';
		CREATE TRIGGER audit AFTER INSERT OR UPDATE ON $table FOR EACH ROW EXECUTE FUNCTION $table_note()`
	postgresDrop = `DROP TABLE IF EXISTS $table, $table_audit; DROP FUNCTION IF EXISTS $table_note;
		DELETE FROM rangestore_pipelines WHERE table_name = '$table'`

	selectRecords = `SELECT t.key, t.value, coalesce(a.writes, 0) FROM $table t
		LEFT JOIN (SELECT key, count(*) AS writes FROM $table_audit GROUP BY key) a ON a.key = t.key`
	selectView = `SELECT count(*), (SELECT value FROM $table WHERE key = $1) FROM $table`
)

// table is a mirror with a trigger that notes every insert and update.
type table struct {
	db         *sql.DB
	name, drop string
}

func openTable(ctx context.Context, driver, source, name, audit, drop string) (sink, error) {
	db, err := sql.Open(driver, source)
	if err != nil {
		return nil, err
	}
	t := &table{db, name, drop}
	if _, err := db.ExecContext(ctx, t.sql(audit)); err != nil {
		return nil, errors.Join(err, t.close())
	}
	return t, nil
}

func (t *table) sql(statement string) string { return strings.ReplaceAll(statement, "$table", t.name) }

func (t *table) read(ctx context.Context) (records, error) {
	rows, err := t.db.QueryContext(ctx, t.sql(selectRecords))
	if err != nil {
		return nil, err
	}
	held := records{}
	for err == nil && rows.Next() {
		var key string
		var r record
		err = rows.Scan(&key, &r.value, &r.writes)
		held[key] = r
	}
	if err := errors.Join(err, rows.Err(), rows.Close()); err != nil {
		return nil, err
	}
	return held, nil
}

func (t *table) view(ctx context.Context, countKey string) (v view, err error) {
	var count []byte
	err = t.db.QueryRowContext(ctx, t.sql(selectView), []byte(countKey)).Scan(&v.rows, &count)
	// What is missing or no number counts as 0, which fits only an empty table.
	v.transactions, _ = strconv.Atoi(string(count))
	return v, err
}

func (t *table) close() (err error) {
	if t.drop != "" {
		ctx, cancel := context.WithTimeout(context.Background(), dropLimit)
		defer cancel()
		_, err = t.db.ExecContext(ctx, t.sql(t.drop))
	}
	return errors.Join(err, t.db.Close())
}

// reachPostgres fails early, and with the likely cause.
func reachPostgres(ctx context.Context, url string) error {
	db, err := sql.Open("pgx", url)
	if err == nil {
		err = errors.Join(db.PingContext(ctx), db.Close())
	}
	if err != nil {
		return fmt.Errorf("%s: %w; a run has its own network, so name a Unix socket or pass -unprivileged", postgresEnv, err)
	}
	return nil
}
