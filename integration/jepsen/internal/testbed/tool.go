package testbed

import (
	"bytes"
	"context"
	"fmt"
	"os/exec"
	"strings"
	"time"

	"github.com/rangestore/rangestore/integration/internal/procs"
)

// toolTimeout ends a system tool that hangs.
const toolTimeout = time.Minute

// tool finds a system tool, also where the PATH of a plain user does not lead.
func tool(name string) string {
	for _, dir := range []string{"", "/usr/sbin/", "/sbin/"} {
		if path, err := exec.LookPath(dir + name); err == nil {
			return path
		}
	}
	return name
}

// run runs a system tool and returns its standard output.
func run(stdin, name string, args ...string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(context.Background(), toolTimeout)
	defer cancel()
	var stderr bytes.Buffer
	cmd := procs.Command(ctx, tool(name), args...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(stdin+"\n"), &stderr
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s: %w: %s", name, err, strings.Join(strings.Fields(stderr.String()), " "))
	}
	return out, nil
}
