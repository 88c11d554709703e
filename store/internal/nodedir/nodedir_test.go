package nodedir

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/rangestore/rangestore/kv"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func create(t *testing.T, path string) *Dir {
	t.Helper()
	d, err := Open(path)
	must(t, err)
	t.Cleanup(func() { must(t, d.Close()) })
	must(t, d.Create())
	return d
}

func write(t *testing.T, dir, name, text string) {
	t.Helper()
	path := filepath.Join(dir, name)
	must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	must(t, os.WriteFile(path, []byte(text), 0o600))
}

// member returns the closed directory of a node that founded a store with a peer.
func member(t *testing.T) (path, id string) {
	t.Helper()
	path = t.TempDir()
	d := create(t, path)
	write(t, path, raftFile, "votes")
	write(t, path, stateDir+"/table", "keys")
	must(t, d.Enter("s", 1, []string{d.NodeID(), "b"}))
	must(t, d.Remember("b", "bee", "b:1"))
	must(t, d.Close())
	return path, d.NodeID()
}

func contents(t *testing.T, dir string) map[string]string {
	t.Helper()
	files := map[string]string{}
	must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		var data []byte
		if err == nil && !entry.IsDir() {
			data, err = os.ReadFile(path)
		}
		files[path] = string(data)
		return err
	}))
	return files
}

func TestIdentitySurvivesRestart(t *testing.T) {
	path, id := member(t)
	d := create(t, path)
	store, timeline := d.Store()
	name, addr := d.Peer("b")
	if d.NodeID() != id || store != "s" || timeline != 1 || name != "bee" || addr != "b:1" || d.Alone() {
		t.Errorf("reopened as %+v", d.current.Load())
	}
	if diff := cmp.Diff([]string{id, "b"}, d.Founders()); diff != "" {
		t.Error(diff)
	}
	if err := d.Enter("other", 1, nil); !errors.Is(err, kv.ErrWrongStore) {
		t.Errorf("entering a second store: %v", err)
	}
}

func TestOpenWritesNothing(t *testing.T) {
	root := t.TempDir()
	for _, path := range []string{root, filepath.Join(root, "a", "b")} {
		d, err := Open(path)
		must(t, err)
		must(t, d.Close())
	}
	if files := contents(t, root); len(files) != 1 {
		t.Errorf("left %v", files)
	}
}

func TestInterruptedFirstStart(t *testing.T) {
	path := t.TempDir()
	write(t, path, scratchFile, "half")
	write(t, path, "lost+found/x", "")
	first := create(t, path)
	must(t, first.Close())
	if again := create(t, path); again.NodeID() != first.NodeID() {
		t.Errorf("id changed from %s to %s", first.NodeID(), again.NodeID())
	}
}

func TestDirectoryInUse(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a", "b")
	late, err := Open(path) // finds nothing to lock yet
	must(t, err)
	d := create(t, path)
	_, err = Open(path)
	for _, err := range []error{err, late.Create()} {
		if err == nil || !strings.Contains(err.Error(), path+": it is in use") {
			t.Errorf("got %v", err)
		}
	}
	must(t, d.Close())
	if err := d.Remember("b", "bee", "b:1"); !errors.Is(err, kv.ErrClosed) {
		t.Errorf("writing without the lock: %v", err)
	}
	create(t, path)
}

func TestUnusableDirectoriesAreLeftUntouched(t *testing.T) {
	for _, tc := range []struct {
		name   string
		remove []string
		file   string
		text   string
		want   error
		says   string
	}{
		{"foreign", []string{identityFile, raftFile, stateDir}, "photo.jpg", "", kv.ErrInvalid, "photo.jpg"},
		{"identity gone", []string{identityFile}, "", "", kv.ErrDamaged, identityFile},
		{"only state left", []string{identityFile, raftFile}, "", "", kv.ErrInvalid, identityFile},
		{"identity empty", nil, identityFile, "", kv.ErrDamaged, identityFile},
		{"newer format", nil, identityFile, `{"version":2,"crc32":"other"}`, kv.ErrVersion, "format 2"},
		{"log gone", []string{raftFile}, "", "", kv.ErrDamaged, raftFile},
		{"log empty", nil, raftFile, "", kv.ErrDamaged, raftFile},
		{"state gone", []string{stateDir}, "", "", kv.ErrDamaged, stateDir},
		{"state empty", []string{stateDir + "/table"}, "", "", kv.ErrDamaged, stateDir},
	} {
		t.Run(tc.name, func(t *testing.T) {
			path, _ := member(t)
			for _, name := range tc.remove {
				must(t, os.RemoveAll(filepath.Join(path, name)))
			}
			if tc.file != "" {
				write(t, path, tc.file, tc.text)
			}
			before := contents(t, path)
			for range 2 { // a refusal must not keep the lock
				if _, err := Open(path); !errors.Is(err, tc.want) || !strings.Contains(err.Error(), tc.says) {
					t.Errorf("got %v, want %v naming %s", err, tc.want, tc.says)
				}
			}
			if diff := cmp.Diff(before, contents(t, path)); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestNoFlippedBitChangesTheIdentity(t *testing.T) {
	want := &identity{Node: "a", Store: "s", Timeline: 1, Peers: map[string]peer{"b": {"<bee>", "b:1"}}}
	data, err := want.encode()
	must(t, err)
	if _, err := decodeIdentity(data); err != nil {
		t.Fatal(err)
	}
	for bit := range 8 * len(data) {
		flipped := bytes.Clone(data)
		flipped[bit/8] ^= 1 << (bit % 8)
		if got, err := decodeIdentity(flipped); err == nil && !cmp.Equal(got, want) {
			t.Fatalf("%s was read as %+v", flipped, got)
		}
	}
}
