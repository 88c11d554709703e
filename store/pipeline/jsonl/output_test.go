package jsonl_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store/pipeline"
	"github.com/rangestore/rangestore/store/pipeline/jsonl"
)

func open(t *testing.T, dir, id string, replicaVersion uint64, checkpoint []byte) (*jsonl.Output, error) {
	t.Helper()
	out, err := jsonl.NewOutput(dir)
	check(t, err)
	check(t, out.Start(t.Context(), pipeline.Env{Pipeline: "../p", Name: "out", ID: id}))
	t.Cleanup(func() { check(t, out.Stop(t.Context())) })
	return out, out.Recover(t.Context(), replicaVersion, checkpoint)
}

// stage writes items, and returns the checkpoint after them.
func stage(t *testing.T, out *jsonl.Output, items ...pipeline.Item) []byte {
	t.Helper()
	_, err := out.WriteBatch(t.Context(), pipeline.Batch{Items: items})
	check(t, err)
	_, err = out.Synced(t.Context(), 1)
	check(t, err)
	checkpoint, err := out.Checkpoint(t.Context())
	check(t, err)
	return checkpoint
}

func glob(t *testing.T, dir, pattern string, want int) []string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(dir, pattern))
	if err != nil || len(paths) != want {
		t.Fatalf("%s matches %q (%v), want %d files", pattern, paths, err, want)
	}
	return paths
}

var put = pipeline.Item{Input: "in", Position: 9, Changes: []pipeline.Change{{Key: []byte("a"), Value: []byte{}}}}

func TestResetsAreShown(t *testing.T) {
	dir := t.TempDir()
	out, err := open(t, dir, "id", 1, nil)
	check(t, err)
	stage(t, out,
		pipeline.Item{Input: "in", Position: 7, Partial: true, Reset: []kv.Span{kv.Prefix("a")}},
		pipeline.Item{Input: "in", Position: 7, Changes: []pipeline.Change{{Key: []byte("a\xff"), Value: []byte("<\n"), ModLSN: 2}}},
		put)
	glob(t, dir, "*.jsonl", 0)
	check(t, out.Checkpointed(t.Context(), 1))
	got, err := published(dir)
	check(t, err)
	want := `{"input":"in","position":7,"op":"reset","start":"a","end":"b"}
{"input":"in","position":7,"op":"image","key_base64":"Yf8=","value":"<\n","mod_lsn":2}
{"input":"in","position":7,"op":"mark"}
{"input":"in","position":9,"op":"put","key":"a","value":""}
`
	if got != want {
		t.Fatalf("got\n%swant\n%s", got, want)
	}
}

func TestRecoverSweepsOnlyItsOwnOrphans(t *testing.T) {
	dir := t.TempDir()
	neighbour, err := open(t, dir, "other", 1, nil)
	check(t, err)
	stage(t, neighbour, put)
	out, err := open(t, dir, "id", 9, nil)
	check(t, err)
	checkpoint := stage(t, out, put)
	stage(t, out, put)
	glob(t, dir, ".*.staged", 3)

	_, err = open(t, dir, "id", 10, checkpoint)
	check(t, err)
	glob(t, dir, ".*.staged", 1)

	// A file that its reader has taken does not come back.
	check(t, os.Remove(glob(t, dir, "*.jsonl", 1)[0]))
	_, err = open(t, dir, "id", 11, checkpoint)
	check(t, err)
	glob(t, dir, "*.jsonl", 0)

	_, err = open(t, t.TempDir(), "id", 12, checkpoint)
	refused(t, err, "is not the directory")
}

func TestRestoredCheckpointPublishesNothingTwice(t *testing.T) {
	dir := t.TempDir()
	deliver := func(replicaVersion uint64, from []byte, positions ...uint64) []byte {
		out, err := open(t, dir, "id", replicaVersion, from)
		check(t, err)
		var items []pipeline.Item
		for _, position := range positions {
			items = append(items, pipeline.Item{Input: "in", Position: position, Changes: put.Changes})
		}
		checkpoint := stage(t, out, items...)
		check(t, out.Checkpointed(t.Context(), 1))
		return checkpoint
	}
	backup := deliver(1, nil, 1)
	deliver(2, backup, 2, 3)
	for _, path := range glob(t, dir, "*.jsonl", 2) { // its reader takes them
		check(t, os.Remove(path))
	}
	deliver(4, deliver(3, backup, 2), 3, 4)
	deliver(5, backup, 2, 3, 4)
	got, err := published(dir)
	if err != nil || strings.Count(got, "\n") != 1 || !strings.Contains(got, `"position":4`) {
		t.Fatalf("published %s(%v), want only position 4", got, err)
	}
	glob(t, dir, ".*.record", 1)
}

func TestDeletedStagingFailsTheBarrier(t *testing.T) {
	dir := t.TempDir()
	out, err := open(t, dir, "id", 1, nil)
	check(t, err)
	_, err = out.WriteBatch(t.Context(), pipeline.Batch{Items: []pipeline.Item{put}})
	check(t, err)
	check(t, os.Remove(glob(t, dir, ".*.staged", 1)[0]))
	if _, err := out.Synced(t.Context(), 1); err == nil || pipeline.IsPermanent(err) {
		t.Fatalf("got %v, want an error that is retried", err)
	}
}
