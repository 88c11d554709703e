package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"reflect"
	"syscall"

	"github.com/alecthomas/kong"
)

// commands is the grammar of the command line. Each command has a method Run,
// which kong calls with a context and the [app]. Help and completion come from it too.
type commands struct {
	Flags clientFlags `embed:""`

	Dev   devCmd   `cmd:"" local:"" group:"Running:" help:"Run a local cluster in one process, until Ctrl-C."`
	Serve serveCmd `cmd:"" local:"" group:"Running:" help:"Run one node."`

	Put    putCmd    `cmd:"" group:"Keys:" help:"Store a value under a key."`
	Get    getCmd    `cmd:"" group:"Keys:" help:"Print a key's value."`
	Del    delCmd    `cmd:"" group:"Keys:" help:"Delete a key, or all keys with a prefix."`
	Scan   scanCmd   `cmd:"" group:"Keys:" help:"Print keys and values in order, as of one LSN."`
	Txn    txnCmd    `cmd:"" group:"Keys:" help:"Run a transaction that is given as JSON."`
	Import importCmd `cmd:"" group:"Keys:" help:"Store the keys and values of a JSON Lines file."`
	Export exportCmd `cmd:"" group:"Keys:" help:"Print keys and values as JSON Lines for import, as of one LSN."`

	Range     rangeCmd     `cmd:"" group:"Ranges, leases and followers:" help:"List, cut, join and guard ranges."`
	Lease     leaseCmd     `cmd:"" group:"Ranges, leases and followers:" help:"Own a range."`
	Group     groupCmd     `cmd:"" group:"Ranges, leases and followers:" help:"See and steer the instances of a service that share ranges."`
	Watch     watchCmd     `cmd:"" group:"Ranges, leases and followers:" help:"Print changes as they happen."`
	Follow    followCmd    `cmd:"" group:"Ranges, leases and followers:" help:"Keep a local copy of a prefix."`
	Followers followersCmd `cmd:"" group:"Ranges, leases and followers:" help:"Show how far each follower has come in each range."`
	Pipe      pipeCmd      `cmd:"" group:"Ranges, leases and followers:" help:"Move ranges into other systems, and files into ranges: pipe NAME --from SOURCE --to SINK. See pipe run --help."`

	Status  statusCmd  `cmd:"" group:"Operating:" help:"Describe the cluster and its members."`
	Member  memberCmd  `cmd:"" group:"Operating:" help:"Change who belongs to the cluster."`
	Secret  secretCmd  `cmd:"" local:"" group:"Operating:" help:"Write a new secret for a cluster's nodes."`
	Token   tokenCmd   `cmd:"" group:"Operating:" help:"Create, list and revoke clients' tokens."`
	Inspect inspectCmd `cmd:"" local:"" group:"Operating:" help:"Print the manifest of a backup or a stopped node."`
	Verify  verifyCmd  `cmd:"" group:"Operating:" help:"Compare what the members hold on disk."`
	Backup  backupCmd  `cmd:"" group:"Operating:" help:"Copy the whole store into a file."`
	Restore restoreCmd `cmd:"" local:"" group:"Operating:" help:"Make the first node of a new timeline from a backup."`
	Recover recoverCmd `cmd:"" local:"" group:"Operating:" help:"Make a stopped survivor the first node of a new timeline, after the quorum is lost for good."`
	Bench   benchCmd   `cmd:"" group:"Operating:" help:"Put load on a running cluster. Overwrites keys under --key-prefix."`

	Version    versionCmd    `cmd:"" local:"" group:"This program:" help:"Print this program's version."`
	Completion completionCmd `cmd:"" local:"" group:"This program:" help:"Print a completion script for bash, zsh or fish."`
}

// app is what every command is given.
type app struct {
	clientFlags
	stdin          io.Reader
	stdout, stderr io.Writer
}

// run runs one command line and returns its exit code.
func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	// The first signal asks the command to finish. A second one is not caught.
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop)

	a := &app{stdin: stdin, stdout: stdout, stderr: stderr}
	err := a.dispatch(ctx, args)
	if _, quiet := errors.AsType[exitStatus](err); err != nil && !quiet {
		a.notef("%v", err)
	}
	return exitCode(err)
}

func (a *app) dispatch(ctx context.Context, args []string) error {
	var grammar commands
	helped := false
	parser, err := kong.New(&grammar,
		kong.Name("rangestore"),
		kong.Description(description),
		kong.Writers(a.stdout, a.stderr),
		kong.Exit(func(int) { helped = true }),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, FlagsLast: true, WrapUpperBound: 120}),
		kong.Help(printHelp),
		kong.Groups{clientGroup: "Reaching the cluster:"},
		kong.DefaultEnvars("RANGESTORE"),
		kong.KindMapper(reflect.String, kong.MapperFunc(verbatim)),
		kong.BindTo(ctx, (*context.Context)(nil)),
	)
	if err != nil {
		return err
	}
	if len(args) == 0 {
		_, _ = parser.Parse([]string{"--help"}) // prints, and then misses the command
		return exitStatus(exitUsage)
	}
	if args[0] == completeCommand {
		return complete(a.stdout, parser.Model.Node, args[1:])
	}
	parsed, err := parser.Parse(respelled(args))
	if helped {
		return nil
	}
	if err != nil {
		return usageError{fmt.Errorf("%s (see --help)", withoutURLs(err.Error(), args))}
	}
	a.clientFlags = grammar.Flags
	return parsed.Run(a)
}

// verbatim reads a string argument. Kong's own mapper passes it through JSON,
// which would replace the bytes of a key that are not UTF-8.
func verbatim(ctx *kong.DecodeContext, target reflect.Value) error {
	token, err := ctx.Scan.PopValue("string")
	if err != nil {
		return err
	}
	target.SetString(fmt.Sprint(token.Value))
	return nil
}

// interruptible returns what read returns, unless ctx ends first. Standard input
// cannot be cancelled, so the read is then left for the process's exit to end.
func interruptible[T any](ctx context.Context, read func() (T, error)) (T, error) {
	var value, zero T
	done := make(chan error, 1)
	go func() {
		var err error
		value, err = read()
		done <- err
	}()
	select {
	case err := <-done:
		return value, err
	case <-ctx.Done():
		return zero, context.Cause(ctx)
	}
}
