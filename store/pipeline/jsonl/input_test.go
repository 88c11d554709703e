package jsonl_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/rangestore/rangestore/store/pipeline"
	"github.com/rangestore/rangestore/store/pipeline/jsonl"
)

const (
	lineA = `{"key":"a","value":"1"}`
	lineB = `{"key":"b","value":"2"}`
)

// reader plays the runtime for one input.
type reader struct {
	*testing.T
	in     *jsonl.Input
	stored []byte
}

func read(t *testing.T, path string, opts jsonl.InputOptions) *reader {
	t.Helper()
	in, err := jsonl.NewInput(path, opts)
	check(t, err)
	check(t, in.Start(t.Context(), pipeline.Env{}))
	t.Cleanup(func() { check(t, in.Stop(t.Context())) })
	r := &reader{T: t, in: in}
	check(t, r.recover())
	return r
}

func (r *reader) recover() error { return r.in.Recover(r.Context(), 1, r.stored) }

func (r *reader) barrier() {
	r.Helper()
	var err error
	r.stored, err = r.in.Checkpoint(r.Context())
	check(r.T, err)
	check(r.T, r.in.Checkpointed(r.Context(), 1))
}

// expect polls until nothing comes, and compares what did.
func (r *reader) expect(want string) {
	r.Helper()
	var got []string
	for {
		item, ok, err := r.in.Poll(r.Context(), 0)
		check(r.T, err)
		if !ok {
			break
		}
		got = append(got, fmt.Sprintf("%d:%s=%s", item.Position, item.Changes[0].Key, item.Changes[0].Value))
	}
	if strings.Join(got, " ") != want {
		r.Fatalf("got %.200q, want %.200q", got, want)
	}
}

func (r *reader) poll() error {
	_, _, err := r.in.Poll(r.Context(), 0)
	return err
}

func refused(t *testing.T, err error, why string) {
	t.Helper()
	if !pipeline.IsPermanent(err) || !strings.Contains(err.Error(), why) {
		t.Fatalf("got %v, want a permanent error with %q", err, why)
	}
}

func TestTailTakesOnlyEndedLines(t *testing.T) {
	path := fileOf(t, "")
	r := read(t, path, jsonl.InputOptions{})
	for i, line := range []string{"\ufeff" + lineA + "\r", lineA} {
		for _, b := range []byte(line) {
			check(t, appendTo(path, string([]byte{b})))
			r.expect("")
		}
		r.barrier()
		check(t, r.recover())
		check(t, appendTo(path, "\n"))
		r.expect(fmt.Sprintf("%d:a=1", i+1))
	}
}

func TestLastLineWithoutEndKeepsItsNumber(t *testing.T) {
	path := fileOf(t, "\r\n"+lineA)
	r := read(t, path, jsonl.InputOptions{Once: true})
	r.expect("2:a=1")
	r.barrier()
	check(t, appendTo(path, "\n"+lineB))
	check(t, r.recover())
	r.expect("3:b=2")
	r.barrier()
	check(t, appendTo(path, lineA+"\n"))
	check(t, r.recover())
	refused(t, r.poll(), "line 3: the line has grown")
}

func TestBadLineWaitsForACheckpointAndCanBeMended(t *testing.T) {
	for bad, why := range map[string]string{
		`{"key":"b"}` + "\n":        `"value" is missing`,
		strings.Repeat("x", 17<<20): "size of a line",
	} {
		path := fileOf(t, lineA+"\n\n"+bad)
		r := read(t, path, jsonl.InputOptions{})
		r.expect("1:a=1")
		r.barrier()
		refused(t, r.poll(), path+", line 3: ")
		refused(t, r.poll(), why)
		long := strings.Repeat("v", 200_000)
		check(t, os.WriteFile(path, []byte(lineA+"\n\n"+`{"key":"b","value":"`+long+`"}`+"\n"), 0o600))
		check(t, r.recover())
		r.expect("3:b=" + long)
	}
}

func TestChangedFileIsRefused(t *testing.T) {
	replace := func(path, text string) error {
		if err := appendTo(path+".new", text); err != nil {
			return err
		}
		return os.Rename(path+".new", path)
	}
	rewrite := func(path, text string) error { return os.WriteFile(path, []byte(text), 0o600) }
	for name, c := range map[string]struct {
		write func(path, text string) error
		text  string
	}{
		"cut short":           {rewrite, lineA + "\n"},
		"rewritten and grown": {rewrite, strings.Repeat(lineA+"\n", 3)},
		"rotated":             {replace, strings.Repeat(lineB+"\n", 3)},
	} {
		t.Run(name, func(t *testing.T) {
			path := fileOf(t, lineA+"\n")
			r := read(t, path, jsonl.InputOptions{})
			r.expect("1:a=1")
			check(t, replace(path, lineA+"\n"+lineB+"\n")) // as an editor saves
			r.expect("2:b=2")
			r.barrier()
			check(t, c.write(path, c.text))
			refused(t, r.poll(), "does not begin with")
			refused(t, r.recover(), "does not begin with")
		})
	}
}

func TestInputRefusesANewerCheckpointAndADirectory(t *testing.T) {
	r := read(t, fileOf(t, ""), jsonl.InputOptions{})
	r.stored = []byte(`{"kind":"JSON Lines file","version":2}`)
	refused(t, r.recover(), "version 2")
	in, err := jsonl.NewInput(t.TempDir(), jsonl.InputOptions{})
	check(t, err)
	refused(t, in.Recover(t.Context(), 1, nil), "not a regular file")
}
