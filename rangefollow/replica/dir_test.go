package replica_test

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/rangefollow/internal/script"
	"github.com/rangestore/rangestore/rangefollow/replica"
)

// files returns the contents of every file under dir, by relative path.
func files(t *testing.T, dir string) map[string]string {
	t.Helper()
	found := map[string]string{}
	check(t, fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := os.ReadFile(filepath.Join(dir, path))
		found[path] = string(data)
		return err
	}))
	return found
}

func copyOf(t *testing.T, dir string) string {
	t.Helper()
	target := t.TempDir()
	check(t, os.CopyFS(target, os.DirFS(dir)))
	return target
}

func TestQuietReplicaSavesOnlyTheLSNsThatItShows(t *testing.T) {
	dir := t.TempDir()
	r, _, s := filled(t, replica.Options{Dir: dir})
	label := files(t, dir)["REPLICA"] // counts the commits
	for lsn := uint64(11); lsn <= 100; lsn++ {
		check(t, s.Send(script.Current(lsn)))
	}
	if files(t, dir)["REPLICA"] != label || r.LSN() != 10 {
		t.Fatalf("marks alone were committed, or LSN %d is shown without being saved", r.LSN())
	}

	check(t, r.WaitFor(patient(t), 100))
	killed, err := replica.OpenReadOnly(copyOf(t, dir), nil)
	check(t, err)
	if r.LSN() != 100 || killed.LSN() != 100 {
		t.Errorf("the replica shows LSN %d, and its files %d", r.LSN(), killed.LSN())
	}
	check(t, killed.Close())
}

func TestReadOnly(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "copy")
	_, err := replica.OpenReadOnly(dir, nil)
	fails(t, err, fs.ErrNotExist)
	_, err = replica.Open(script.NewSource(t), kv.Span{Start: span.End, End: span.Start}, replica.Options{Dir: dir})
	fails(t, err, kv.ErrInvalid)
	_, err = os.Stat(dir)
	fails(t, err, fs.ErrNotExist)

	live, _, _ := filled(t, replica.Options{Dir: dir})
	if _, err := replica.OpenReadOnly(dir+"/.", nil); err == nil || !strings.Contains(err.Error(), "in use") {
		t.Errorf("opening a running replica's directory gave %v", err)
	}
	check(t, live.Close())

	before := files(t, dir)
	r, err := replica.OpenReadOnly(dir, nil)
	check(t, err)
	holds(t, r, "a1=1 a2=1 n=1")
	check(t, r.WaitFor(t.Context(), 10))
	fails(t, r.WaitFor(t.Context(), 11), kv.ErrUnavailable)
	check(t, r.Close())
	if !r.Span().Equal(span) || !cmp.Equal(before, files(t, dir)) {
		t.Errorf("the span reads as %v, or files were changed", r.Span())
	}
}

func TestForeignDirectoriesAreNamedAndLeftAlone(t *testing.T) {
	for file, c := range map[string]struct {
		text, says string
		want       error
	}{
		"notes.txt": {"", `holds "notes.txt"`, kv.ErrWrongStore},
		"raft.db":   {"", "belongs to a node", kv.ErrWrongStore},
		"REPLICA":   {"rangestore replica format 2\nanything", "format 2", kv.ErrVersion},
	} {
		dir := t.TempDir()
		check(t, os.WriteFile(filepath.Join(dir, file), []byte(c.text), 0o600))
		_, err := replica.Open(script.NewSource(t), span, replica.Options{Dir: dir})
		_, readErr := replica.OpenReadOnly(dir, nil)
		for _, err := range []error{err, readErr} {
			if !errors.Is(err, c.want) || !strings.Contains(err.Error(), c.says) {
				t.Errorf("with %s: got %v", file, err)
			}
		}
		after := files(t, dir)
		if file == "REPLICA" {
			delete(after, "LOCK")
		}
		if diff := cmp.Diff(map[string]string{file: c.text}, after); diff != "" {
			t.Errorf("with %s, the directory changed:\n%s", file, diff)
		}
	}

	opts := replica.Options{Dir: t.TempDir()}
	r, source, _ := filled(t, opts)
	check(t, r.Close())
	_, err := replica.Open(source, kv.Prefix("a"), opts)
	fails(t, err, kv.ErrWrongStore)
	holds(t, open(t, source, span, opts), "a1=1 a2=1 n=1")
}

// Whatever happens to one file, the replica either names the damage or holds
// exactly what it held.
func TestDamageIsNeverServed(t *testing.T) {
	dir := t.TempDir()
	r, _, s := filled(t, replica.Options{Dir: dir})
	check(t, s.Send(script.Record(script.At(2, 11, 2, 7), "o=2"), script.Mark(11)))
	check(t, s.Send(script.Reset(20, kv.Prefix("a")), script.Image("a3=3"), script.Mark(20)))
	check(t, s.Send(script.Record(script.At(2, 21, 2, 7), "p=4"), script.Mark(21)))
	check(t, r.Close())

	read := func(dir string) (string, error) {
		r, err := replica.Open(script.NewSource(t), span, replica.Options{Dir: dir})
		if err != nil {
			return "", err
		}
		defer func() { _ = r.Close() }()
		items, err := dump(r, span)
		return fmt.Sprint(items, " at ", r.LSN()), err
	}
	named := 0
	try := func(what string, harm func(dir string) error) {
		harmed := copyOf(t, dir)
		check(t, harm(harmed))
		if got, err := read(harmed); errors.Is(err, kv.ErrDamaged) {
			named++
		} else if err != nil || got != "a3=3 n=1 o=2 p=4 at 21" {
			t.Errorf("%s: holds %q, %v", what, got, err)
		}
	}
	try("no database", func(dir string) error { return os.RemoveAll(filepath.Join(dir, "data")) })
	for name, text := range files(t, dir) {
		try("deleted "+name, func(dir string) error { return os.Remove(filepath.Join(dir, name)) })
		if text == "" {
			continue
		}
		places := []int{0, len(text) / 3, len(text) * 2 / 3, len(text) - 1}
		// A manifest cut inside its last entries still opens, without their tables.
		for at := len(text) - 20; strings.HasPrefix(name, "data/MANIFEST") && at > 0; at -= 40 {
			places = append(places, at)
		}
		for _, at := range places {
			flipped := bytes.Clone([]byte(text))
			flipped[at] ^= 0x10
			try(fmt.Sprintf("%s cut at %d", name, at), func(dir string) error { return os.Truncate(filepath.Join(dir, name), int64(at)) })
			try(fmt.Sprintf("%s flipped at %d", name, at), func(dir string) error { return os.WriteFile(filepath.Join(dir, name), flipped, 0o600) })
		}
	}
	if named == 0 {
		t.Error("no harm was noticed")
	}
}
