package compat

import (
	"archive/zip"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store"
)

var newFixture = flag.String("fixture", "", "keep what this version writes as the fixture with this `name`")

const (
	fixtures = "testdata/fixtures"
	// patience ends a test that hangs.
	patience = time.Minute
	// forever keeps the history of a fixture however old it is.
	forever = 200 * 365 * 24 * time.Hour
)

// The files and directories of a fixture.
const (
	factsFile   = "facts.json"
	nodeDir     = "node"
	replicaDir  = "replica"
	backupFile  = "backup"
	instanceDir = "instance"
	linesFile   = "lines.jsonl"
	linesDir    = "lines"
	sqliteFile  = "mirror.db"
)

// facts is what the version that wrote a fixture saw. Old fixtures fix its form,
// so fields may only be added.
type facts struct {
	Secret, RootToken string
	// Chapters has the one in the node's state, and then the one only in its log.
	Chapters []chapter
	// Since is an LSN that history reaches back to.
	Since uint64
	// Node is the store at its last LSN, which is that of the backup too.
	Node     contents
	Manifest []string
	// Replica is the replica, which stopped between the chapters.
	Replica    []string
	ReplicaLSN uint64
}

// fixture is a directory of what one version wrote, which a test is free to change.
type fixture struct {
	facts
	t   *testing.T
	ctx context.Context
	dir string
}

func blank(t *testing.T) *fixture {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return &fixture{t: t, ctx: ctx, dir: t.TempDir()}
}

// The fixtures are what earlier versions wrote. What this one writes goes through
// the same checks, so that the writer works on the day that it is needed.
func TestFixtures(t *testing.T) {
	t.Parallel()
	t.Run("this version", func(t *testing.T) {
		t.Parallel()
		f := blank(t)
		f.write()
		archive := f.pack()
		unpack(t, archive).verify()
		if *newFixture != "" && !t.Failed() {
			file := must(os.OpenFile(filepath.Join(fixtures, *newFixture+".zip"), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666))(t)
			_, err := file.Write(archive)
			check(t, errors.Join(err, file.Close()))
		}
	})
	paths := must(filepath.Glob(filepath.Join(fixtures, "*.zip")))(t)
	if len(paths) == 0 && *newFixture == "" {
		t.Error("there is no fixture in", fixtures)
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			t.Parallel()
			unpack(t, must(os.ReadFile(path))(t)).verify()
		})
	}
}

func (f *fixture) pack() []byte {
	t, files := f.t, os.DirFS(f.dir)
	check(t, os.WriteFile(f.path(factsFile), must(json.MarshalIndent(f.facts, "", "\t"))(t), 0o666))
	check(t, fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && bytes.Contains(must(fs.ReadFile(files, name))(t), []byte(f.dir)) {
			t.Errorf("%s holds the path that it was written at", name)
		}
		return err
	}))
	var archive bytes.Buffer
	w := zip.NewWriter(&archive)
	check(t, errors.Join(w.AddFS(files), w.Close()))
	return archive.Bytes()
}

func unpack(t *testing.T, archive []byte) *fixture {
	f := blank(t)
	check(t, os.CopyFS(f.dir, must(zip.NewReader(bytes.NewReader(archive), int64(len(archive))))(t)))
	check(t, json.Unmarshal(must(os.ReadFile(f.path(factsFile)))(t), &f.facts))
	return f
}

func (f *fixture) path(name string) string { return filepath.Join(f.dir, name) }

// open starts the node in one of the fixture's directories.
func (f *fixture) open(dir string, history time.Duration) *store.Store {
	t := f.t
	s := must(store.Open(store.Options{Dir: f.path(dir), Secret: must(kv.ParseSecret(f.Secret))(t), History: history}))(t)
	t.Cleanup(func() { check(t, s.Close()) })
	check(t, s.Ready(f.ctx))
	return s
}

func (f *fixture) await(what string, holds func() bool) {
	f.t.Helper()
	for !holds() {
		if f.ctx.Err() != nil {
			f.t.Fatal("gave up waiting for", what)
		}
		time.Sleep(5 * time.Millisecond)
	}
}
