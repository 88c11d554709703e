package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store/client"
)

type leaseRunCmd struct {
	Prefix  string        `arg:"" help:"The keys to own. They become one range."`
	Command []string      `arg:"" help:"The command and its arguments, after --."`
	Holder  holderFlags   `embed:""`
	Wait    bool          `default:"true" negatable:"" help:"Wait while the prefix is leased: for ever, unless --timeout is given."`
	Grace   time.Duration `default:"2s" help:"The time between SIGTERM and SIGKILL when the command is stopped."`
}

// Help is called by kong.
func (*leaseRunCmd) Help() string {
	return `Waits for the lease, renews it, and runs the command with RANGESTORE_FENCE set, so that put, del, txn and import in it are fenced. Exits with the command's status. If the lease is lost, the command is stopped and the exit code is 4.

    rangestore lease run reports/ --ttl 30s -- ./nightly.sh`
}

// Run ends with the command's exit status or, if the lease was lost first, as fenced.
func (cmd *leaseRunCmd) Run(ctx context.Context, a *app) error {
	if _, err := exec.LookPath(cmd.Command[0]); err != nil {
		return err
	}
	return a.connect(func(c *client.Client) error {
		session, lease, err := cmd.Holder.acquire(ctx, a, c, cmd.Prefix, cmd.Wait)
		if err != nil {
			return err
		}
		defer func() {
			if err := session.Close(); err != nil {
				a.notef("the lease is left to expire: %v", err)
			}
		}()
		if ctx.Err() != nil { // a signal came before there was a command to pass it to
			return context.Cause(ctx)
		}

		job := exec.Command(cmd.Command[0], cmd.Command[1:]...)
		job.Stdin, job.Stdout, job.Stderr = a.stdin, a.stdout, a.stderr
		job.Env = append(os.Environ(), "RANGESTORE_FENCE="+lease.Fence().String(), "RANGESTORE_ENDPOINTS="+strings.Join(a.Endpoints, ","))
		job.Env = append(job.Env, a.environment()...)
		err = runJob(lease.Context(), job, cmd.Grace)
		if errors.Is(err, kv.ErrFenced) {
			return fmt.Errorf("stopped %s: %w", cmd.Command[0], err)
		}
		return err
	})
}
