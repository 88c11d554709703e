package main

import (
	"bytes"
	"crypto/rand"
	"database/sql"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rangestore/rangestore/store/storetest"
)

// pairing is one source and one sink, in directories and prefixes of their own.
type pairing struct {
	*testing.T
	name, dir  string
	own, other string // endpoints
}

func (p pairing) check(err error) {
	p.Helper()
	if err != nil {
		p.Fatal(err)
	}
}

func (p pairing) cli(endpoint string, args ...string) string {
	p.Helper()
	var stdout, stderr bytes.Buffer
	if code := run(p.Context(), append(args, "--endpoints", endpoint), nil, &stdout, &stderr); code != exitDone {
		p.Fatalf("%q exited with %d: %s", args, code, &stderr)
	}
	return stdout.String()
}

// source returns its flags, and a function that puts a key or, with no value, deletes it.
func (p pairing) source(kind string) ([]string, func(key, value string)) {
	if kind == "file" {
		path, text := filepath.Join(p.dir, "in.jsonl"), ""
		return []string{"--from", "file:" + path}, func(key, value string) {
			if value == "" {
				text += fmt.Sprintf(`{"op":"delete","key":"%s/%s"}`+"\n", p.name, key)
			} else {
				text += fmt.Sprintf(`{"key":"%s/%s","value":%q}`+"\n", p.name, key, value)
			}
			p.check(os.WriteFile(path, []byte(text), 0o600))
		}
	}
	flags, endpoint := []string{"--from", "range:" + p.name + "/"}, p.own
	if kind == "other" {
		flags, endpoint = append(flags, "--from-endpoints", p.other), p.other
	}
	return flags, func(key, value string) {
		if value == "" {
			p.cli(endpoint, "del", p.name+"/"+key)
		} else {
			p.cli(endpoint, "put", p.name+"/"+key, value)
		}
	}
}

// sink returns its flags, and a function that gives its rows by their keys' last part.
func (p pairing) sink(kind string) ([]string, func() map[string]string) {
	switch kind {
	case "range":
		return []string{"--to", "range:copy/" + p.name + "/"}, func() map[string]string {
			return p.replay(p.cli(p.own, "scan", "copy/"+p.name, "--json"))
		}
	case "other":
		return []string{"--to", "range:copy/" + p.name + "/", "--to-endpoints", p.other}, func() map[string]string {
			return p.replay(p.cli(p.other, "scan", "copy/"+p.name, "--json"))
		}
	case "file":
		return []string{"--to", "file:" + p.dir + "/out"}, func() map[string]string {
			paths, err := filepath.Glob(p.dir + "/out/*.jsonl")
			p.check(err)
			var all []byte
			for _, path := range paths {
				text, err := os.ReadFile(path)
				p.check(err)
				all = append(all, text...)
			}
			return p.replay(string(all))
		}
	case "sqlite":
		return []string{"--to", "sqlite:" + p.dir + "/db"}, p.table("sqlite", p.dir+"/db")
	}
	url := os.Getenv("RANGESTORE_TEST_POSTGRES")
	if url == "" {
		p.Skip("RANGESTORE_TEST_POSTGRES names no server")
	}
	return []string{"--to", url, "--value-type", "text"}, p.table("pgx", url)
}

// replay applies lines of JSON, none of which may come twice.
func (p pairing) replay(text string) map[string]string {
	rows, seen := map[string]string{}, map[string]bool{}
	for line := range strings.Lines(text) {
		var form struct{ Op, Key, Value string }
		p.check(json.Unmarshal([]byte(line), &form))
		if seen[line] {
			p.Errorf("twice: %s", line)
		}
		seen[line] = true
		if form.Op == "delete" {
			delete(rows, filepath.Base(form.Key))
		} else if form.Key != "" {
			rows[filepath.Base(form.Key)] = form.Value
		}
	}
	return rows
}

func (p pairing) table(driver, source string) func() map[string]string {
	db, err := sql.Open(driver, source)
	p.check(err)
	p.Cleanup(func() {
		_, err := db.Exec("DROP TABLE IF EXISTS " + p.name)
		p.check(err)
		p.check(db.Close())
	})
	return func() map[string]string {
		rows, err := db.Query("SELECT key, value FROM " + p.name)
		p.check(err)
		all := map[string]string{}
		for rows.Next() {
			var key, value string
			p.check(rows.Scan(&key, &value))
			all[filepath.Base(key)] = value
		}
		p.check(rows.Err())
		return all
	}
}

func TestEveryPairingCopiesAndResumes(t *testing.T) {
	own := storetest.New(t, storetest.Options{}).Endpoints()[0]
	other := storetest.New(t, storetest.Options{}).Endpoints()[0]
	for _, from := range []string{"range", "other", "file"} {
		for _, to := range []string{"range", "other", "file", "sqlite", "postgres"} {
			t.Run(from+" to "+to, func(t *testing.T) {
				p := pairing{t, "pipe_" + strings.ToLower(rand.Text()), t.TempDir(), own, other}
				source, write := p.source(from)
				sink, read := p.sink(to)
				expect := func(want map[string]string) {
					t.Helper()
					p.cli(own, append(append([]string{"pipe", p.name, "--once"}, source...), sink...)...)
					if got := read(); !maps.Equal(got, want) {
						t.Fatalf("the sink holds %v, want %v", got, want)
					}
				}
				write("a", "1")
				write("b", "2")
				expect(map[string]string{"a": "1", "b": "2"})
				write("a", "")
				write("b", "3")
				write("c", "'é\n")
				expect(map[string]string{"b": "3", "c": "'é\n"})
				expect(map[string]string{"b": "3", "c": "'é\n"})
			})
		}
	}
}
