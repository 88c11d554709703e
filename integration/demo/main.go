// Command demo shows what rangestore promises on three real processes, using
// only the command line, and exits with 1 unless every claim holds.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/rangestore/rangestore/integration/internal/procs"
)

// timeLimit ends a demo that hangs. It takes a few seconds.
const timeLimit = 2 * time.Minute

func main() {
	binary := flag.String("rangestore", "bin/rangestore", "the `path` of the program")
	flag.Parse()
	if err := run(*binary, os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "demo failed:", err)
		os.Exit(1)
	}
}

func run(binary string, out io.Writer) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	limited, cancel := context.WithTimeout(ctx, timeLimit)
	defer cancel()

	dir, err := os.MkdirTemp("", "rangestore-demo-")
	if err != nil {
		return err
	}
	defer func() {
		if logs, _ := filepath.Glob(filepath.Join(dir, "*.log")); err != nil && ctx.Err() == nil {
			err = errors.Join(err, tails(logs))
		}
		err = errors.Join(err, os.RemoveAll(dir))
	}()
	cluster, err := procs.StartCluster(limited, procs.Options{Binary: binary, Dir: dir, Nodes: 3})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, cluster.Close()) }()

	s := &story{cluster: cluster, replica: filepath.Join(dir, "replica"), out: out}
	for _, scene := range []func(context.Context) error{s.load, s.replaceOwner, s.killLeader, s.resumeFollower} {
		if err := scene(limited); err != nil {
			return err
		}
	}
	s.say("\nEvery claim above was checked. To try it yourself: bin/rangestore dev")
	return nil
}

// tails quotes the end of each log, since the logs themselves are deleted.
func tails(logs []string) error {
	const tailSize = 1500
	var all error
	for _, log := range logs {
		text, err := os.ReadFile(log)
		all = errors.Join(all, err, fmt.Errorf("the end of %s:\n%s", filepath.Base(log), text[max(0, len(text)-tailSize):]))
	}
	return all
}
