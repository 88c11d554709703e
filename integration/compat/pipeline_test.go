package compat

import (
	"bytes"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store/client"
	"github.com/rangestore/rangestore/store/pipeline"
	"github.com/rangestore/rangestore/store/pipeline/jsonl"
	"github.com/rangestore/rangestore/store/pipeline/span"
	"github.com/rangestore/rangestore/store/pipeline/sqlite"
)

// feed gives each of the pipeline's two inputs a key with that name.
func (f *fixture) feed(c *client.Client, name string) {
	must(c.Put(f.ctx, []byte("orders/"+name), []byte("paid")))(f.t)
	file := must(os.OpenFile(f.path(linesFile), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666))(f.t)
	_, err := fmt.Fprintf(file, "{\"key\":\"file/%s\",\"value\":\"read\"}\n", name)
	check(f.t, errors.Join(err, file.Close()))
}

// runPipeline runs one with every plugin that needs no server, until each output
// has what was fed under those names, once.
func (f *fixture) runPipeline(c *client.Client, names ...string) {
	t := f.t
	opts := pipeline.Options{
		Name: "mirror", Description: "a fixture", BarrierInterval: 10 * time.Millisecond,
		Inputs: map[string]pipeline.Input{
			"orders": must(span.NewInput(c, kv.Prefix("orders/"), span.InputOptions{}))(t),
			"file":   must(jsonl.NewInput(f.path(linesFile), jsonl.InputOptions{}))(t),
		},
		Outputs: map[string]pipeline.Output{
			"copy":  must(span.NewOutput(c, span.OutputOptions{To: "copy/"}))(t),
			"lines": must(jsonl.NewOutput(f.path(linesDir)))(t),
			"table": must(sqlite.NewOutput(f.path(sqliteFile), sqlite.Options{}))(t),
		},
	}
	var want []string
	for _, name := range names {
		want = append(want, "file/"+name, "orders/"+name)
	}
	slices.Sort(want)

	ctx, stop := context.WithCancel(f.ctx)
	defer stop()
	ended := make(chan error, 1)
	go func() { ended <- pipeline.Run(ctx, c, opts) }()
	// Lines are published after the checkpoint that all outputs have reached.
	f.await("the pipeline", func() bool { return len(ended) > 0 || len(without(want, f.publishedKeys())) == 0 })
	stop()
	if err := <-ended; !errors.Is(err, context.Canceled) {
		t.Fatal("the pipeline ended with", err)
	}
	same(f, "the published lines", want, f.publishedKeys())
	same(f, "the table", want, f.tableKeys())
	var copied []string
	for item, err := range c.Scan(f.ctx, kv.Prefix("copy/")) {
		check(t, err)
		same(f, "the version of a copied key", 1, item.Version)
		copied = append(copied, strings.TrimPrefix(string(item.Key), "copy/"))
	}
	same(f, "the copied span", want, copied)
}

func (f *fixture) publishedKeys() (keys []string) {
	for _, path := range must(filepath.Glob(filepath.Join(f.path(linesDir), "*.jsonl")))(f.t) {
		for text := range bytes.Lines(must(os.ReadFile(path))(f.t)) {
			var line struct{ Key string }
			if check(f.t, json.Unmarshal(text, &line)); line.Key != "" {
				keys = append(keys, line.Key)
			}
		}
	}
	slices.Sort(keys)
	return keys
}

func (f *fixture) tableKeys() []string {
	db := must(sql.Open("sqlite", f.path(sqliteFile)))(f.t)
	var keys string
	err := db.QueryRowContext(f.ctx, "SELECT group_concat(key, ' ' ORDER BY key) FROM mirror").Scan(&keys)
	check(f.t, errors.Join(err, db.Close()))
	return strings.Fields(keys)
}
