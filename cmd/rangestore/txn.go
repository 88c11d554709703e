package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/rangestore/rangestore/internal/jsonform"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store/client"
)

type txnCmd struct {
	File  string     `arg:"" optional:"" default:"-" help:"Standard input if left out or -."`
	Write writeFlags `embed:""`
}

// Help is called by kong.
func (*txnCmd) Help() string {
	return `Exits with 3 if a compare failed, after running "else". For example:

    {"if":   [{"key": "stock", "value": "0", "is": "!="}],
     "then": [{"op": "add", "key": "stock", "delta": -1},
              {"op": "put", "key": "orders/7", "value": "paid"}],
     "else": [{"op": "scan", "prefix": "orders/", "limit": 10}]}

A compare has a key or a prefix, and one of value, version, create_lsn, mod_lsn and session; "is" is =, !=, < or >. An op is get, scan, put, delete, add or txn. docs/cli.md has every field.`
}

// Run runs the transaction and prints the result of the branch that ran.
func (cmd *txnCmd) Run(ctx context.Context, a *app) error {
	txn, err := interruptible(ctx, func() (kv.Txn, error) {
		if cmd.File == "-" {
			return jsonform.ReadTxn(a.stdin)
		}
		return readTxnFile(cmd.File)
	})
	if err != nil {
		return err
	}
	txn.Fences = slices.Concat(txn.Fences, cmd.Write.fences())
	return a.call(ctx, func(ctx context.Context, c *client.Client) error {
		result, err := c.Txn(ctx, txn)
		if err != nil {
			return err
		}
		lines := strings.Join(resultLines(txn, result, ""), "\n")
		if err := a.report(jsonform.ResultOf(txn, result), "lsn %d, %s", result.LSN, lines); err != nil {
			return err
		}
		if !result.Succeeded {
			return errCompareFailed
		}
		return nil
	})
}

func readTxnFile(path string) (kv.Txn, error) {
	f, err := os.Open(path)
	if err != nil {
		return kv.Txn{}, err
	}
	defer func() { _ = f.Close() }() // only read
	txn, err := jsonform.ReadTxn(f)
	if err != nil {
		return kv.Txn{}, fmt.Errorf("%s: %w", path, err)
	}
	return txn, nil
}

// resultLines names the branch that ran, and lists the items that it returned.
func resultLines(txn kv.Txn, result kv.Result, indent string) []string {
	name, branch := "else", txn.Else
	if result.Succeeded {
		name, branch = "then", txn.Then
	}
	lines := []string{indent + "ran " + name}
	indent += "  "
	for i, answer := range result.Ops {
		for _, item := range answer.Items {
			lines = append(lines, indent+itemLine(item, branch[i].KeysOnly))
		}
		if answer.More {
			lines = append(lines, indent+"(more keys follow)")
		}
		if answer.Txn != nil {
			lines = append(lines, resultLines(*branch[i].Txn, *answer.Txn, indent)...)
		}
	}
	return lines
}
