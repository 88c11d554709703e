package integration

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/rangestore/rangestore/integration/internal/procs"
	"github.com/rangestore/rangestore/internal/testcert"
)

func TestTheOperationsPageRuns(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	f := &fixture{t: t, dir: t.TempDir()}
	page, err := os.ReadFile("../docs/operations.md")
	f.check(err)
	var script strings.Builder
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllSubmatch(page, -1) {
		script.Write(block[1])
	}

	// The page uses the default ports, so the nodes get loopback addresses of their own.
	shell := procs.Command(ctx, "sh", "-eux", "-c", script.String())
	subnet := rand.Uint32()
	var addrs []net.IP
	for i := range byte(3) {
		addrs = append(addrs, net.IPv4(127, byte(subnet>>8)|1, byte(subnet), 1+i))
		shell.Env = append(shell.Env, fmt.Sprintf("N%d=%v", 1+i, addrs[i]))
	}
	f.check(testcert.Write(filepath.Join(f.dir, "node"), addrs...))
	f.check(os.Symlink("node.crt", filepath.Join(f.dir, "ca.crt")))
	output, err := os.Create(filepath.Join(f.dir, "shell.log"))
	f.check(err)
	shell.Dir, shell.Stdout, shell.Stderr = f.dir, output, output
	shell.Env = append(shell.Env, "PATH="+filepath.Dir(binary)+":"+os.Getenv("PATH"))
	shell.SysProcAttr.Setpgid = true

	f.check(shell.Start())
	failure := shell.Wait()
	_ = syscall.Kill(-shell.Process.Pid, syscall.SIGKILL) // nodes are left only after a failure
	f.check(output.Close())
	logs, err := filepath.Glob(filepath.Join(f.dir, "*.log"))
	f.check(err)
	if failure == nil && len(logs) == 4 {
		return
	}
	for _, log := range logs {
		text, err := os.ReadFile(log)
		f.check(err)
		t.Logf("%s:\n%s", log, text)
	}
	t.Fatalf("the page's commands ended with %v, and left %d logs", failure, len(logs))
}
