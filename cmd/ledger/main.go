// Command ledger is an example of package store/owner: an HTTP ledger whose
// processes embed the store and share the accounts among them.
// docs/owning.md walks through it.
package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/alecthomas/kong"
	"github.com/hashicorp/go-hclog"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal kills
	if err := run(ctx, os.Args[1:], os.Stdout, os.Stderr); err != nil {
		fmt.Fprintln(os.Stderr, "ledger:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	var cli struct {
		Serve process `cmd:"" help:"Run one process of the ledger, until SIGINT or SIGTERM."`
	}
	parser, err := kong.New(&cli, kong.Name("ledger"), kong.Writers(stdout, stderr))
	if err != nil {
		return err
	}
	if _, err := parser.Parse(args); err != nil {
		return err
	}
	return cli.Serve.run(ctx, hclog.New(&hclog.LoggerOptions{Output: stderr}))
}
