package main

import (
	"context"
	"iter"

	"github.com/rangestore/rangestore/kv"
)

// A stack is a server with its Go client. Scenarios treat both stacks alike.
type stack interface {
	name() string
	// command returns the program and arguments that run m.
	command(m *member, all []*member) []string
	// readyURL answers 200 once m can serve a linearizable read.
	readyURL(m *member) string
	// transferMessage is logged when a member was brought up from behind the Raft log.
	transferMessage() string
	// routes lists the ways to aim the client that are worth trying.
	routes() []route
	dial(endpoints []string) (conn, error)
}

// route says which members a client is told of.
type route string

const (
	allEndpoints route = "all endpoints"
	leaderOnly   route = "the leader only"
)

type consistency int

const (
	linearizable consistency = iota
	// local reads the copy of the member that is asked.
	local
)

// A conn is one client, shared by all callers.
type conn interface {
	// leader returns the leader's name, or "".
	leader(ctx context.Context) (string, error)
	// split makes each part a range, if the stack has ranges.
	split(ctx context.Context, parts []dataset) error
	// own leases each part, if the stack can, so that later puts are fenced.
	own(ctx context.Context, parts []dataset) error
	put(ctx context.Context, key, value []byte) error
	// putAll writes the items in one transaction.
	putAll(ctx context.Context, items []kv.Item) error
	// get is linearizable. An absent key is an error.
	get(ctx context.Context, key []byte) ([]byte, error)
	scan(ctx context.Context, span kv.Span, c consistency) iter.Seq2[kv.Item, error]
	// watch yields how many keys of span each event from now on has changed, until
	// ctx ends. Its first yield says that it has begun.
	watch(ctx context.Context, span kv.Span) iter.Seq2[int, error]
	Close() error
}
