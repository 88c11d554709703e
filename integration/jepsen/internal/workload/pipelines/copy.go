package pipelines

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store/client"
	"github.com/rangestore/rangestore/store/pipeline"
	"github.com/rangestore/rangestore/store/pipeline/jsonl"
	"github.com/rangestore/rangestore/store/pipeline/postgres"
	"github.com/rangestore/rangestore/store/pipeline/span"
	"github.com/rangestore/rangestore/store/pipeline/sqlite"
)

// CopyCommand is the first argument of a process that is to call [RunCopy] with the other two.
const CopyCommand = "pipeline-copy"

const (
	configFile      = "config.json"
	ttl             = kv.MinSessionTTL
	barrierInterval = 150 * time.Millisecond
)

// config tells a copy what to run.
type config struct {
	Name, Source, Sink string
	Endpoints          []string
	// Dir holds the traps and the sink's files, and Logs the copies' output.
	Dir, Logs string
	// Prefix begins the keys of both sources. A span sink has SinkPrefix instead.
	Prefix, SinkPrefix    string
	File, Postgres, Table string
}

func (c config) path() string { return filepath.Join(c.Dir, c.Sink) }

// RunCopy runs one copy of the pipeline in dir, with its real plugins inside traps.
func RunCopy(ctx context.Context, dir, name string) (err error) {
	var cfg config
	text, err := os.ReadFile(filepath.Join(dir, configFile))
	if err == nil {
		err = json.Unmarshal(text, &cfg)
	}
	if err != nil {
		return err
	}
	c, err := client.Dial(client.Options{Endpoints: cfg.Endpoints})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, c.Close()) }()
	t := traps{dir, name}
	in, err := cfg.input(c, t)
	if err != nil {
		return err
	}
	out, err := cfg.output(c)
	if err != nil {
		return err
	}
	return pipeline.Run(ctx, c, pipeline.Options{
		Name: cfg.Name, TTL: ttl, BarrierInterval: barrierInterval, Logger: hclog.New(&hclog.LoggerOptions{Level: hclog.Debug}),
		Inputs: map[string]pipeline.Input{"source": in}, Outputs: map[string]pipeline.Output{"sink": trappedOutput{out, t}},
	})
}

func (c config) input(store *client.Client, t traps) (pipeline.Input, error) {
	if c.Source == fromFile {
		in, err := jsonl.NewInput(c.File, jsonl.InputOptions{})
		return trappedInput{in, t}, err
	}
	in, err := span.NewInput(store, kv.Prefix(c.Prefix), span.InputOptions{})
	return trappedSpan{trappedInput{in, t}, in}, err
}

func (c config) output(store *client.Client) (pipeline.Output, error) {
	switch c.Sink {
	case toSpan:
		return span.NewOutput(store, span.OutputOptions{From: c.Prefix, To: c.SinkPrefix})
	case toDirectory:
		return jsonl.NewOutput(c.path())
	case toSQLite:
		return sqlite.NewOutput(c.path(), sqlite.Options{Table: c.Table})
	default:
		return postgres.NewOutput(c.Postgres, postgres.Options{Table: c.Table})
	}
}
