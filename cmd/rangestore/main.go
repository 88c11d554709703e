// Command rangestore runs a node or a local cluster, and is its client.
// The reference is docs/cli.md.
package main

import (
	"context"
	"os"
)

func main() {
	os.Exit(run(context.Background(), os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}
