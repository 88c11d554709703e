package procs

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"time"
)

// ExitError is a client command that ended with a status other than 0.
type ExitError struct {
	Code int
	// Message is what the command wrote to standard error.
	Message string
}

func (e *ExitError) Error() string { return fmt.Sprintf("exit %d: %s", e.Code, e.Message) }

// Run runs a client command, such as "get", "k", against the cluster, with stdin
// as its standard input. It returns its standard output, and maybe an [ExitError].
func (c *Cluster) Run(ctx context.Context, stdin string, args ...string) (string, error) {
	cmd := Command(ctx, c.Nodes[0].Binary, append(c.EndpointsFlag(), args...)...)
	var stderr bytes.Buffer
	cmd.Stdin, cmd.Stderr = strings.NewReader(stdin), &stderr
	out, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		err = &ExitError{Code: exit.ExitCode(), Message: strings.TrimSpace(stderr.String())}
	}
	if err != nil {
		err = fmt.Errorf("rangestore %s: %w", strings.Join(args, " "), err)
	}
	return string(out), err
}

// EndpointsFlag returns the arguments that aim a client command at the cluster.
func (c *Cluster) EndpointsFlag() []string {
	return []string{"--endpoints", strings.Join(c.Endpoints(), ",")}
}

// Leader waits until the cluster has a leader, and returns it.
func (c *Cluster) Leader(ctx context.Context) (*Node, error) {
	for {
		out, err := c.Run(ctx, "", "status", "--json")
		if err != nil {
			return nil, err
		}
		var status struct{ Leader string }
		if err := json.Unmarshal([]byte(out), &status); err != nil {
			return nil, err
		}
		if n := c.Named(status.Leader); n != nil {
			return n, nil
		}
		time.Sleep(readyPoll)
	}
}
