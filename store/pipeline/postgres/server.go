package postgres

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store/pipeline"
	"github.com/rangestore/rangestore/store/pipeline/internal/table"
)

// maxName is the length to which PostgreSQL silently cuts an identifier.
const maxName = 63

// A B-tree entry holds about 2,700 bytes, and a key may be longer. So the unique
// index is on a key's head, which serves spans, and on its digest.
func identity() string { return head("key") + ", sha256(key)" }

func head(key string) string { return "substr(" + key + ", 1, 1024)" }

type server struct{ url string }

func (server) Dialect() table.Dialect {
	return table.Dialect{
		Begin: "BEGIN ISOLATION LEVEL READ COMMITTED",
		Columns: `SELECT attname || ' ' || format_type(atttypid, atttypmod) || CASE WHEN attnotnull THEN ' NOT NULL' ELSE '' END
			FROM pg_attribute WHERE attrelid = to_regclass(quote_ident($1))
			AND attnum > 0 AND NOT attisdropped AND attgenerated = '' ORDER BY attnum`,
		NameType: "text",
	}
}

// Open parses the URL anew, to see renewed passwords and certificates.
func (s server) Open() (*sql.DB, error) {
	config, err := parse(s.url)
	if err != nil {
		return nil, err
	}
	return stdlib.OpenDB(*config), nil
}

func (server) CheckName(name string) error {
	if len(name) > maxName {
		return fmt.Errorf("it has %d bytes, and PostgreSQL allows %d", len(name), maxName)
	}
	return nil
}

func (server) Permanent(err error) bool {
	var e *pgconn.PgError
	if !errors.As(err, &e) || len(e.Code) != 5 {
		return false
	}
	if e.Code == "42P07" || e.Code == "42710" || e.SchemaName == "pg_catalog" {
		return false // another pipeline created the same table at the same moment
	}
	// Bad data, a constraint, a refused login, no such database or schema, a missing
	// right or object, a fixed limit.
	return slices.Contains([]string{"22", "23", "28", "3D", "3F", "42", "54"}, e.Code[:2])
}

func (server) TakeOver(ctx context.Context, conn *sql.Conn, writer string, replicaVersion uint64) error {
	// The names of one writer's connections sort by replica version.
	digest := sha256.Sum256([]byte(writer))
	prefix := fmt.Sprintf("rangestore %x ", digest[:12])
	name := fmt.Sprintf("%s%020d", prefix, replicaVersion)
	_, err := conn.ExecContext(ctx, `SELECT set_config('application_name', $1, false),
		CASE current_setting('synchronous_commit') WHEN 'off' THEN set_config('synchronous_commit', 'on', false) END`, name)
	if err != nil {
		return err
	}
	_, err = conn.ExecContext(ctx, `SELECT pg_terminate_backend(pid) FROM pg_stat_activity
		WHERE datname = current_database() AND usename = current_user
		AND starts_with(application_name, $1) AND application_name COLLATE "C" < $2`, prefix, name)
	return err
}

func (server) Shape(values table.ValueType) []string {
	return []string{"key bytea NOT NULL", "value " + columnType(values) + " NOT NULL", "mod_lsn bigint NOT NULL"}
}

func columnType(values table.ValueType) string {
	if values == table.Bytes {
		return "bytea"
	}
	return string(values)
}

// Index adds a hash index too, which serves "key = ..." for a key of any length.
func (server) Index(ctx context.Context, conn *sql.Conn, name string) error {
	_, err := conn.ExecContext(ctx, fmt.Sprintf("CREATE UNIQUE INDEX ON %[1]s (%[2]s); CREATE INDEX ON %[1]s USING hash (key)",
		table.Quote(name), identity()))
	return err
}

func (server) Clear(ctx context.Context, conn *sql.Conn, name string, span kv.Span) error {
	statement := "DELETE FROM " + table.Quote(name) + " WHERE key >= $1 AND " + head("key") + " >= " + head("$1::bytea")
	args := []any{table.NotNull(span.Start)}
	if len(span.End) > 0 {
		statement += " AND key < $2 AND " + head("key") + " <= " + head("$2::bytea")
		args = append(args, span.End)
	}
	_, err := conn.ExecContext(ctx, statement, args...)
	return err
}

func (server) Write(ctx context.Context, conn *sql.Conn, name string, values table.ValueType, changes []pipeline.Change) error {
	var deleted, keys, contents [][]byte
	var lsns []int64
	for _, c := range changes {
		if c.Deleted {
			deleted = append(deleted, c.Key)
		} else {
			keys, contents, lsns = append(keys, c.Key), append(contents, c.Value), append(lsns, int64(c.ModLSN))
		}
	}
	if len(deleted) > 0 {
		if _, err := conn.ExecContext(ctx, "DELETE FROM "+table.Quote(name)+" WHERE key = ANY($1::bytea[])", deleted); err != nil {
			return err
		}
	}
	if len(keys) == 0 {
		return nil
	}
	value := "v"
	if values != table.Bytes {
		value = "convert_from(v, 'UTF8')::" + columnType(values)
	}
	_, err := conn.ExecContext(ctx, fmt.Sprintf(`INSERT INTO %s AS mirror (key, value, mod_lsn)
		SELECT k, %s, l FROM unnest($1::bytea[], $2::bytea[], $3::bigint[]) AS changes (k, v, l)
		ON CONFLICT (%s) DO UPDATE SET value = excluded.value, mod_lsn = excluded.mod_lsn`,
		table.Quote(name), value, identity()), keys, contents, lsns)
	return err
}
