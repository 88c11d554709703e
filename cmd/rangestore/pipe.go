package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/rangestore/rangestore/internal/reserved"
	"github.com/rangestore/rangestore/store/client"
	"github.com/rangestore/rangestore/store/pipeline"
)

type pipeCmd struct {
	Start  pipeRunCmd    `cmd:"" name:"run" default:"withargs" help:"Move a range or a file into a range, files or a table, exactly once. The word run may be left out."`
	List   pipeListCmd   `cmd:"" help:"List the pipelines, and how far each is behind."`
	Remove pipeRemoveCmd `cmd:"" help:"Forget a pipeline that is not running. What it wrote stays."`
}

type pipeRunCmd struct {
	Name string `arg:"" help:"The pipeline goes on from where it last stopped under this name. A second copy waits as a standby."`
	From string `required:"" placeholder:"SOURCE" help:"range:PREFIX, or file:PATH of JSON Lines."`
	To   string `required:"" placeholder:"SINK" help:"range:PREFIX, file:DIR, sqlite:PATH or a postgres:// URL."`
	Once bool   `help:"End at the LSN that is current at the start, or at the end of the file."`

	Table     string `placeholder:"NAME" help:"The table to write (default: the pipeline's name)."`
	ValueType string `placeholder:"TYPE" help:"What the table's value column holds: bytes (the default), text or json."`

	FromCluster otherCluster `embed:"" prefix:"from-" set:"end=source"`
	ToCluster   otherCluster `embed:"" prefix:"to-" set:"end=sink"`

	BarrierInterval time.Duration `default:"1s" help:"The time between checkpoints, and so between files."`
	TTL             time.Duration `name:"ttl" default:"10s" help:"How long a crashed copy keeps a standby waiting."`
	LogLevel        string        `default:"info" enum:"debug,info,warn,error" help:"One of ${enum}."`
}

// Help is called by kong.
func (*pipeRunCmd) Help() string {
	return `For example:

    rangestore pipe orders --from range:orders/ --to sqlite:orders.db
    rangestore pipe load --from file:orders.jsonl --to range: --once

As a sink, range:PREFIX replaces the source's prefix, and range: alone keeps keys as they are. An image deletes the keys under that prefix which the source lacks.`
}

// otherCluster holds one end of a pipeline. The token of the pipeline's own
// cluster is never sent to it.
type otherCluster struct {
	Endpoints []string `placeholder:"HOST:PORT" help:"Members of the ${end} range's cluster, if that is another."`
	TokenFile string   `placeholder:"FILE" help:"The token for that cluster."`
	CA        string   `name:"ca" placeholder:"FILE" help:"Use TLS to that cluster, and trust these certificates."`
}

// connect runs use with a client of the other cluster or, if none was given, with own.
func (o otherCluster) connect(own *client.Client, use func(*client.Client) error) error {
	if len(o.Endpoints) == 0 {
		return use(own)
	}
	return clientFlags{Endpoints: o.Endpoints, TokenFile: o.TokenFile, CA: o.CA}.connect(use)
}

func (o otherCluster) check(flag, end string) error {
	switch {
	case len(o.Endpoints) == 0 && o.TokenFile+o.CA != "":
		return fmt.Errorf("%s-token-file and %[1]s-ca need %[1]s-endpoints", flag)
	case len(o.Endpoints) > 0 && !strings.HasPrefix(end, rangeScheme):
		return fmt.Errorf("%s-endpoints needs %[1]s range:PREFIX", flag)
	}
	return nil
}

func (cmd *pipeRunCmd) check() error {
	switch {
	case strings.Contains(cmd.Name, "://"):
		return errors.New("the pipeline's name is a URL; give that to --to")
	case cmd.BarrierInterval <= 0 || cmd.TTL <= 0:
		return errors.New("--barrier-interval and --ttl must be above 0")
	case cmd.Table+cmd.ValueType != "" && (strings.HasPrefix(cmd.To, rangeScheme) || strings.HasPrefix(cmd.To, fileScheme)):
		return errors.New("--table and --value-type need --to sqlite:PATH or postgres://")
	}
	return errors.Join(reserved.CheckName(cmd.Name), cmd.FromCluster.check("--from", cmd.From), cmd.ToCluster.check("--to", cmd.To))
}

// Run runs the pipeline until SIGINT or SIGTERM or, with --once, until it completes.
func (cmd *pipeRunCmd) Run(ctx context.Context, a *app) error {
	if err := cmd.check(); err != nil {
		return usageError{err}
	}
	return a.connect(func(own *client.Client) error {
		return cmd.FromCluster.connect(own, func(from *client.Client) error {
			return cmd.ToCluster.connect(own, func(to *client.Client) error { return cmd.pipe(ctx, a, own, from, to) })
		})
	})
}

func (cmd *pipeRunCmd) pipe(ctx context.Context, a *app, own, from, to *client.Client) error {
	input, err := cmd.source(from)
	if err != nil {
		return usageError{fmt.Errorf("--from: %w", err)}
	}
	output, err := cmd.sink(to)
	if err != nil {
		return usageError{fmt.Errorf("--to: %w", err)}
	}
	if err = a.ready(ctx, own); err == nil {
		err = pipeline.Run(ctx, own, pipeline.Options{
			Name:            cmd.Name,
			Inputs:          map[string]pipeline.Input{"source": input},
			Outputs:         map[string]pipeline.Output{"sink": output},
			Description:     cmd.description(),
			BarrierInterval: cmd.BarrierInterval,
			TTL:             cmd.TTL,
			Logger:          newLogger(a.stderr, cmd.LogLevel, a.JSON),
		})
	}
	switch {
	case err == nil:
		return a.report(struct {
			Name      string `json:"name"`
			Completed bool   `json:"completed"`
		}{cmd.Name, true}, "pipeline %s has completed", shown(cmd.Name))
	case ctx.Err() == nil:
		return err
	case cmd.Once:
		return errors.New("stopped before the end; the same command goes on from the last checkpoint")
	}
	return nil
}

type pipeRemoveCmd struct {
	Name string `arg:"" help:"The name that pipe list shows."`
}

// Run removes the pipeline.
func (cmd *pipeRemoveCmd) Run(ctx context.Context, a *app) error {
	return a.call(ctx, func(ctx context.Context, c *client.Client) error { return pipeline.Remove(ctx, c, cmd.Name) })
}
