package jsonl_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rangestore/rangestore/store/pipeline"
	"github.com/rangestore/rangestore/store/pipeline/jsonl"
	"github.com/rangestore/rangestore/store/pipeline/pipelinetest"
)

func appendTo(path, text string) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = f.WriteString(text)
	return errors.Join(err, f.Close())
}

// published returns the text of a directory's files, in the order of their names.
func published(dir string) (string, error) {
	paths, err := filepath.Glob(filepath.Join(dir, "*.jsonl"))
	var all strings.Builder
	for _, path := range paths {
		text, readErr := os.ReadFile(path)
		err = errors.Join(err, readErr)
		all.Write(text)
	}
	return all.String(), err
}

func TestInputConforms(t *testing.T) {
	for _, once := range []bool{false, true} {
		t.Run(fmt.Sprint("once=", once), func(t *testing.T) {
			pipelinetest.TestInput(t, func(t *testing.T) pipelinetest.Source {
				path := fileOf(t, "")
				return pipelinetest.Source{
					New: func() (pipeline.Input, error) { return jsonl.NewInput(path, jsonl.InputOptions{Once: once}) },
					Append: func(key, value []byte) error {
						return appendTo(path, fmt.Sprintf(`{"key":%q,"value":%s}`+"\n", key, value))
					},
					Bounded: once,
				}
			})
		})
	}
}

func TestOutputConforms(t *testing.T) {
	pipelinetest.TestOutput(t, func(t *testing.T) pipelinetest.Sink {
		dir := filepath.Join(t.TempDir(), "out")
		read := func() (changes []pipeline.Change, err error) {
			text, err := published(dir)
			for line := range strings.Lines(text) {
				var form struct{ Op, Key, Value string }
				err = errors.Join(err, json.Unmarshal([]byte(line), &form))
				if form.Op != "reset" && form.Op != "mark" {
					changes = append(changes, pipeline.Change{Key: []byte(form.Key), Value: []byte(form.Value), Deleted: form.Op == "delete"})
				}
			}
			return changes, err
		}
		return pipelinetest.Sink{New: func() (pipeline.Output, error) { return jsonl.NewOutput(dir) }, Read: read, Log: true}
	})
}

func fileOf(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "in.jsonl")
	check(t, appendTo(path, text))
	return path
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
