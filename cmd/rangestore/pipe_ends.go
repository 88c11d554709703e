package main

import (
	"cmp"
	"errors"
	"net/url"
	"strings"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store/client"
	"github.com/rangestore/rangestore/store/pipeline"
	"github.com/rangestore/rangestore/store/pipeline/jsonl"
	"github.com/rangestore/rangestore/store/pipeline/postgres"
	"github.com/rangestore/rangestore/store/pipeline/span"
	"github.com/rangestore/rangestore/store/pipeline/sqlite"
)

// An end that begins in another way is never quoted, for it may hold a password.
const (
	rangeScheme  = "range:"
	fileScheme   = "file:"
	sqliteScheme = "sqlite:"
)

func (cmd *pipeRunCmd) source(c *client.Client) (pipeline.Input, error) {
	if prefix, ok := strings.CutPrefix(cmd.From, rangeScheme); ok {
		return span.NewInput(c, kv.Prefix(prefix), span.InputOptions{Once: cmd.Once})
	}
	if path, ok := strings.CutPrefix(cmd.From, fileScheme); ok {
		return jsonl.NewInput(path, jsonl.InputOptions{Once: cmd.Once})
	}
	return nil, errors.New("want range:PREFIX or file:PATH")
}

func (cmd *pipeRunCmd) sink(c *client.Client) (pipeline.Output, error) {
	if to, ok := strings.CutPrefix(cmd.To, rangeScheme); ok {
		from, isRange := strings.CutPrefix(cmd.From, rangeScheme)
		if !isRange {
			from = ""
		}
		// Taking an empty prefix at its word would mirror the source over the whole
		// store, and so delete every other key.
		return span.NewOutput(c, span.OutputOptions{From: from, To: cmp.Or(to, from)})
	}
	if dir, ok := strings.CutPrefix(cmd.To, fileScheme); ok {
		return jsonl.NewOutput(dir)
	}
	if path, ok := strings.CutPrefix(cmd.To, sqliteScheme); ok {
		return sqlite.NewOutput(path, sqlite.Options{Table: cmd.Table, ValueType: sqlite.ValueType(cmd.ValueType)})
	}
	if isPostgres(cmd.To) {
		return postgres.NewOutput(cmd.To, postgres.Options{Table: cmd.Table, ValueType: postgres.ValueType(cmd.ValueType)})
	}
	return nil, errors.New("want range:PREFIX, file:DIR, sqlite:PATH or a postgres:// URL")
}

func isPostgres(end string) bool {
	return strings.HasPrefix(end, "postgres://") || strings.HasPrefix(end, "postgresql://")
}

// description names both ends, once source and sink have accepted them.
func (cmd *pipeRunCmd) description() string {
	text := describeEnd(cmd.From, cmd.FromCluster) + " -> " + describeEnd(cmd.To, cmd.ToCluster)
	if cmd.Table != "" {
		text += " table " + shown(cmd.Table)
	}
	return text
}

func describeEnd(end string, cluster otherCluster) string {
	if len(cluster.Endpoints) > 0 {
		return shown(end) + " at " + strings.Join(cluster.Endpoints, ",")
	}
	if !isPostgres(end) {
		return shown(end)
	}
	// Both the user's part and the query may hold passwords.
	if u, err := url.Parse(end); err == nil {
		return shown("postgres://" + u.Host + u.Path)
	}
	return "postgres://"
}

// withoutURLs cuts the URLs among args out of a complaint about them.
func withoutURLs(complaint string, args []string) string {
	for _, arg := range args {
		if _, rest, _ := strings.Cut(arg, "://"); rest != "" {
			complaint = strings.ReplaceAll(complaint, "://"+rest, "://...")
		}
	}
	return complaint
}
