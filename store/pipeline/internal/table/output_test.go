package table_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store/pipeline"
	"github.com/rangestore/rangestore/store/pipeline/internal/table"
	"github.com/rangestore/rangestore/store/pipeline/pipelinetest"
	"github.com/rangestore/rangestore/store/pipeline/postgres"
	"github.com/rangestore/rangestore/store/pipeline/sqlite"
)

func TestConformance(t *testing.T) {
	for name, open := range systems {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			pipelinetest.TestOutput(t, func(t *testing.T) pipelinetest.Sink {
				db := open(t)
				return pipelinetest.Sink{
					New:  func() (pipeline.Output, error) { return db.newOutput(table.Options{Table: "t"}) },
					Read: func() ([]pipeline.Change, error) { return db.read("t") },
				}
			})
		})
	}
}

func TestKeysOfAnyBytesAndLength(t *testing.T) {
	onBoth(t, func(t *testing.T, db database) {
		noise := make([]byte, 8<<10-1) // random, so that no index can compress it
		_, err := rand.NewChaCha8([32]byte{}).Read(noise)
		must(t, err)
		long := "l" + string(noise[1:])
		want := map[string]string{}
		out, position := db.recovered(1, table.Options{}), uint64(0)
		for _, value := range []string{"old\x00\xff", ""} {
			for _, key := range []string{"\x00", "a", "a\x00", "\xff", "'); DROP TABLE t; --", long + "a", long + "b", long + "c", long + "d"} {
				position++
				must(t, write(t, out, put(position, key, value)))
				want[key] = value
			}
			db.expect("t", want)
		}
		must(t, write(t, out, pipeline.Item{
			Input: "in", Position: 100,
			Reset:   []kv.Span{{Start: []byte(long + "b"), End: []byte(long + "c")}, {End: []byte("\x01")}, {Start: []byte("z")}},
			Changes: []pipeline.Change{{Key: []byte(long + "d"), Deleted: true}, {Key: []byte("a")}},
		}))
		maps.DeleteFunc(want, func(key, _ string) bool {
			return key == long+"b" || key == long+"d" || key == "\x00" || key == "\xff"
		})
		db.expect("t", want)
	})
}

func TestTableNamesStayNames(t *testing.T) {
	onBoth(t, func(t *testing.T, db database) {
		for i, name := range []string{`x"; DROP TABLE rangestore_pipelines; --`, "a.b $1 ? %s '\\", "excluded", "select", strings.Repeat("é", 31) + "X"} {
			for version := range uint64(2) {
				out := db.start(fmt.Sprint(i), table.Options{Table: name})
				must(t, out.Recover(t.Context(), version+1, nil))
				item := put(version+1, "k", fmt.Sprint(version))
				item.Reset = []kv.Span{kv.Prefix("other")}
				item.Changes = append(item.Changes, pipeline.Change{Key: []byte("gone"), Deleted: true})
				must(t, write(t, out, item))
			}
			db.expect(name, map[string]string{"k": "1"})
		}
	})
}

func TestValueTypes(t *testing.T) {
	fits := map[table.ValueType][]string{
		table.Text: {"", "007", "é'\\"},
		table.JSON: {"1.0", ` {"b": 1, "a": 1e999999} `, `"\u0000"`, `"\ud800"`, "null"},
	}
	misfits := map[table.ValueType][]string{table.Text: {"\xff", "a\x00"}, table.JSON: {"", "{", "\"\xff\""}}
	onBoth(t, func(t *testing.T, db database) {
		for values := range fits {
			opts := table.Options{Table: string(values), ValueType: values}
			out, want := db.recovered(1, opts), map[string]string{}
			for i, value := range fits[values] {
				must(t, write(t, out, put(uint64(i+1), "k"+value, value)))
				want["k"+value] = value
			}
			for i, value := range misfits[values] {
				at := uint64(10 + 2*i)
				bad := put(at+1, "same transaction", "1")
				bad.Changes = append(bad.Changes, put(at+1, "culprit", value).Changes...)
				refused(t, write(t, db.recovered(at, opts), put(at, "before", fmt.Sprint(at)), bad), `key "culprit"`)
				want["before"] = fmt.Sprint(at)
				db.expect(opts.Table, want)
			}
		}
	})
}

func TestReplayedRunIsSkippedAlone(t *testing.T) {
	onBoth(t, func(t *testing.T, db database) {
		must(t, write(t, db.recovered(1, table.Options{}), put(9, "k", "new")))
		other := put(1, "other", "kept")
		other.Input = "second"
		reset := partial(pipeline.Item{Input: "in", Position: 5, Reset: []kv.Span{{}}})
		out := db.recovered(2, table.Options{})
		must(t, write(t, out, other, reset, partial(put(5, "k", "old"))))
		must(t, write(t, out, pipeline.Item{Input: "in", Position: 5}, put(9, "k", "again"), put(10, "next", "1")))
		db.expect("t", map[string]string{"k": "new", "other": "kept", "next": "1"})

		var lsn int
		must(t, db.QueryRow("SELECT sum(mod_lsn) FROM t").Scan(&lsn))
		if lsn != 9+1+10 {
			t.Fatalf("mod_lsn adds up to %d", lsn)
		}
	})
}

func TestRecoverRefuses(t *testing.T) {
	for _, c := range []struct {
		name, change, id, checkpoint, reason string
		opts                                 table.Options
	}{
		{name: "another pipeline", id: "second", reason: `of pipeline "t"`},
		{name: "another type", opts: table.Options{ValueType: table.Text}, reason: "value type bytes"},
		{name: "another table", opts: table.Options{Table: "u"}, reason: `that of table "t"`},
		{name: "another shape", change: "ALTER TABLE t ADD extra integer", reason: "extra"},
		{name: "lost table", change: "DROP TABLE t", reason: "lost data"},
		{name: "lost claim", change: "DROP TABLE " + table.Claims, reason: "lost data"},
		{name: "old backup", change: "UPDATE " + table.Claims + ` SET positions = '{"in":6}'`, reason: "position 6"},
		{name: "unknown rows", change: "DELETE FROM " + table.Claims, checkpoint: `{"table":"t"}`, reason: "it has rows"},
		{name: "newer claim", change: "UPDATE " + table.Claims + " SET format = 2", reason: "format 2"},
		{name: "newer checkpoint", checkpoint: `{"format":2}`, reason: "format 2"},
		{name: "foreign checkpoint", checkpoint: `{"format":1,"line":3}`, reason: "not that of a table"},
	} {
		t.Run(c.name, func(t *testing.T) {
			onBoth(t, func(t *testing.T, db database) {
				out := db.recovered(1, table.Options{})
				must(t, write(t, out, put(7, "k", "v")))
				checkpoint, err := out.Checkpoint(t.Context())
				must(t, err)
				if c.checkpoint != "" {
					checkpoint = []byte(c.checkpoint)
				}
				if c.change != "" {
					db.exec(c.change)
				}
				id := "first"
				if c.id != "" {
					id = c.id
				}
				refused(t, db.start(id, c.opts).Recover(t.Context(), 2, checkpoint), c.reason)
			})
		})
	}
}

func TestDroppedTableStartsOver(t *testing.T) {
	onBoth(t, func(t *testing.T, db database) {
		old := db.recovered(5, table.Options{})
		must(t, write(t, old, put(7, "old", "v")))
		db.exec("DROP TABLE t")
		out := db.start("second", table.Options{})
		must(t, out.Recover(t.Context(), 1, nil))
		must(t, write(t, out, put(1, "new", "v")))
		retryable(t, write(t, old, put(8, "late", "v")))
		db.expect("t", map[string]string{"new": "v"})
	})
}

func TestBadOptions(t *testing.T) {
	for _, opts := range []table.Options{{ValueType: "xml"}, {Table: "a\x00"}, {Table: "\xff"}, {Table: table.Claims}, {Table: strings.Repeat("x", 64)}, {Timeout: -1}} {
		if _, err := postgres.NewOutput("postgres://127.0.0.1/db", postgresOptions(opts)); err == nil {
			t.Errorf("%+v was accepted", opts)
		}
	}
	if _, err := sqlite.NewOutput("db", sqlite.Options{Table: "SQLite_master"}); err == nil {
		t.Error("a reserved name was accepted")
	}
}

func TestSQLiteRefuses(t *testing.T) {
	db := newSQLite(t)
	db.recovered(1, table.Options{})
	refused(t, db.start("second", table.Options{Table: "T"}).Recover(t.Context(), 2, nil), "another pipeline")

	out := db.start("first", table.Options{Table: "u"})
	must(t, out.Start(t.Context(), pipeline.Env{Pipeline: "t", Name: "other sink", ID: "first" + db.address}))
	refused(t, out.Recover(t.Context(), 1, nil), "another output")

	db = newSQLite(t)
	must(t, os.WriteFile(db.address, []byte(strings.Repeat("prose ", 100)), 0o600))
	refused(t, db.start("first", table.Options{}).Recover(t.Context(), 1, nil), "not a database")
}

func TestSQLiteWaitsForItsDirectory(t *testing.T) {
	db := newSQLite(t)
	out, dir := db.start("first", table.Options{}), filepath.Dir(db.address)
	must(t, os.Remove(dir))
	err := out.Recover(t.Context(), 1, nil)
	if retryable(t, err); !strings.Contains(err.Error(), dir) {
		t.Errorf("%q does not name the directory", err)
	}
	must(t, os.Mkdir(dir, 0o700))
	must(t, out.Recover(t.Context(), 2, nil))
}

func TestSQLiteSuccessorWaitsForOpenTransaction(t *testing.T) {
	t.Parallel()
	db := newSQLite(t)
	paused, successor := db.recovered(1, table.Options{}), db.start("first", table.Options{})
	must(t, write(t, paused, partial(put(1, "k", "first"))))
	retryable(t, successor.Recover(t.Context(), 2, nil))
	must(t, write(t, paused, pipeline.Item{Input: "in", Position: 1}))
	must(t, successor.Recover(t.Context(), 3, nil))
	retryable(t, write(t, paused, put(2, "late", "v")))
	must(t, write(t, successor, put(1, "k", "again")))
	db.expect("t", map[string]string{"k": "first"})
}
