// Command rangestore runs a node or a local cluster, and is its client.
// Its --help lists the flags, and docs/cli.md has what scripts rely on.
package main

import (
	"context"
	"os"
)

func main() {
	os.Exit(run(context.Background(), os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}
