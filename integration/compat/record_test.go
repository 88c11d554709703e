package compat

import (
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

var recording = flag.Bool("record", false, "add new names to the records")

var (
	errBreak      = errors.New("users may depend on these, and they are gone or changed")
	errUnrecorded = errors.New("these are new; make them private, or run make api to promise them")
)

// holdTo fails unless the record with that name lists exactly the present features.
func holdTo(t *testing.T, name string, present []string) {
	t.Helper()
	check(t, reconcile(filepath.Join("testdata", name), present, *recording))
}

// reconcile compares features with the record at path, which has one on each
// line. It may add to the record, and never takes from it.
func reconcile(path string, present []string, add bool) error {
	text, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	recorded := strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' || r == '\r' })
	present = slices.Compact(slices.Sorted(slices.Values(present)))
	gone, added := without(recorded, present), without(present, recorded)
	if len(gone) == 0 && add {
		return os.WriteFile(path, []byte(strings.Join(present, "\n")+"\n"), 0o666)
	}
	return errors.Join(listing(path, errBreak, gone), listing(path, errUnrecorded, added))
}

func without(lines, others []string) []string {
	return slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return slices.Contains(others, line) })
}

func listing(path string, kind error, lines []string) error {
	if len(lines) == 0 {
		return nil
	}
	return fmt.Errorf("%s: %w:\n\t%s", path, kind, strings.Join(lines, "\n\t"))
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// must is for must(f())(t), which returns f's value or fails t.
func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		check(t, err)
		return value
	}
}
