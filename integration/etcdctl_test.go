package integration

import (
	"bufio"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rangestore/rangestore/integration/internal/procs"
)

// etcdctl skips the test if the program is not installed. The command inherits no
// variable that could aim it at another cluster.
func (u etcdUser) etcdctl(args ...string) *exec.Cmd {
	path, err := exec.LookPath("etcdctl")
	if err != nil {
		u.t.Skip("etcdctl is not installed; Debian has it in etcd-client")
	}
	flags := []string{"--endpoints", strings.Join(u.Endpoints(), ","), "--dial-timeout", patience.String(), "--command-timeout", patience.String()}
	cmd := procs.Command(u.ctx, path, append(flags, args...)...)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH")}
	return cmd
}

// output runs cmd, and returns the words that it printed, with single spaces.
func (u etcdUser) output(cmd *exec.Cmd) string {
	u.t.Helper()
	out, err := cmd.CombinedOutput()
	if err != nil {
		u.t.Fatalf("%v: %v\n%s", cmd, err, out)
	}
	return strings.Join(strings.Fields(string(out)), " ")
}

func (u etcdUser) ctl(line string) string {
	u.t.Helper()
	return u.output(u.etcdctl(strings.Fields(line)...))
}

func (u etcdUser) prints(line, want string) {
	u.t.Helper()
	u.equal(line, u.ctl(line), want)
}

func (u etcdUser) refuses(line, want string) {
	u.t.Helper()
	if out, err := u.etcdctl(strings.Fields(line)...).CombinedOutput(); err == nil || !strings.Contains(string(out), want) {
		u.t.Fatalf("%s: want %q, got %v\n%s", line, want, err, out)
	}
}

// running is an etcdctl that goes on until it is interrupted or the test ends.
type running struct {
	etcdUser
	cmd   *exec.Cmd
	words *bufio.Scanner
}

func (u etcdUser) begin(line string) running {
	cmd := u.etcdctl(strings.Fields(line)...)
	out, err := cmd.StdoutPipe()
	u.check(err)
	u.check(cmd.Start())
	u.t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() }) // it may have ended
	words := bufio.NewScanner(out)
	words.Split(bufio.ScanWords)
	return running{u, cmd, words}
}

// next waits for the next n words.
func (r running) next(n int) string {
	r.t.Helper()
	var words []string
	for len(words) < n {
		if !r.words.Scan() {
			r.t.Fatalf("%v ended after %q", r.cmd, words)
		}
		words = append(words, r.words.Text())
	}
	return strings.Join(words, " ")
}

func etcdctlKeys(u etcdUser) {
	u.prints("put ctl/a 1", "OK")
	u.equal("the native get", u.run("get", "ctl/a"), "1")
	u.run("put", "ctl/b", "2")
	before := u.put("ctl/c", "3")
	u.prints("put ctl/a 4 --prev-kv", "OK ctl/a 1")
	u.prints("get ctl/ --prefix", "ctl/a 4 ctl/b 2 ctl/c 3")
	u.prints("get ctl/ --prefix --sort-by MODIFY --order DESCEND --limit 2 --keys-only", "ctl/a ctl/c")
	u.prints(fmt.Sprint("get ctl/a --rev ", before), "ctl/a 1")
	for _, want := range []string{"SUCCESS OK 1", "FAILURE ctl/a 5"} {
		txn := u.etcdctl("txn")
		txn.Stdin = strings.NewReader("value(\"ctl/a\") = \"4\"\n\nput ctl/a 5\ndel ctl/b\n\nget ctl/a\n\n")
		u.equal("txn", u.output(txn), want)
	}
	u.prints("del ctl/ --prefix --prev-kv", "2 ctl/a 5 ctl/c 3")
	u.prints("get ctl/ --prefix", "")
}

func etcdctlWatch(u etcdUser) {
	watch := u.begin(fmt.Sprint("watch watched/ --prefix --prev-kv --rev ", u.put("watched/a", "1")))
	u.equal("history", watch.next(3), "PUT watched/a 1")
	u.run("put", "watched/a", "2")
	u.equal("a native put", watch.next(5), "PUT watched/a 1 watched/a 2")
	u.prints("del watched/a", "1")
	u.equal("a delete", watch.next(4), "DELETE watched/a 2 watched/a")
}

func etcdctlLease(u etcdUser) {
	var id string
	_, err := fmt.Sscanf(u.ctl("lease grant 300"), "lease %s granted with TTL(300s)", &id)
	u.check(err)
	u.prints("put leased yes --lease "+id, "OK")
	u.prints("lease keep-alive --once "+id, "lease "+id+" keepalived with TTL(300)")
	if got := u.ctl("lease timetolive --keys " + id); !strings.Contains(got, "granted with TTL(300s)") || !strings.HasSuffix(got, "attached keys([leased])") {
		u.t.Fatal("timetolive:", got)
	}
	if got := u.ctl("lease list"); !strings.Contains(got, id) {
		u.t.Fatalf("%s is not in the list: %s", id, got)
	}
	u.prints("lease revoke "+id, "lease "+id+" revoked")
	u.prints("get leased", "")
	u.prints("lease timetolive "+id, "lease "+id+" already expired")
	u.refuses("put leased again --lease "+id, "requested lease not found")
}

func etcdctlLock(u etcdUser) {
	u.prints("lock once echo held", "held")
	for _, command := range []string{"lock turns", "elect turns proposal"} {
		first := u.begin(command)
		held := first.next(1)
		second := u.begin(command)
		u.await("the second to queue", func() bool { return len(u.under("turns/")) == 2 })
		u.check(first.cmd.Process.Signal(os.Interrupt))
		taken := second.next(1)
		if keys := slices.Collect(maps.Keys(u.under("turns/"))); taken == held || !slices.Equal(keys, []string{taken}) {
			u.t.Fatalf("%s: %s followed %s, and the keys are %v", command, taken, held, keys)
		}
		u.check(second.cmd.Process.Signal(os.Interrupt))
		u.await("the second to let go", func() bool { return len(u.under("turns/")) == 0 })
	}
}

func etcdctlCluster(u etcdUser) {
	var list struct {
		Members []struct {
			ID         uint64
			Name       string
			ClientURLs []string
		}
	}
	u.check(json.Unmarshal([]byte(u.ctl("member list -w json")), &list))
	names := map[uint64]string{}
	for _, m := range list.Members {
		names[m.ID] = m.Name
	}
	var statuses []struct {
		Status struct {
			Header struct {
				MemberID uint64 `json:"member_id"`
			}
			Leader uint64
		}
	}
	u.check(json.Unmarshal([]byte(u.ctl("endpoint status -w json")), &statuses))
	u.equal("members and statuses", fmt.Sprint(len(names), len(statuses)), "3 3")
	for i, s := range statuses {
		u.equal("the member that answers", names[s.Status.Header.MemberID], u.Nodes[i].Name)
		if names[s.Status.Leader] == "" {
			u.t.Errorf("%s is led by %x, which is no member", u.Nodes[i].Name, s.Status.Leader)
		}
	}
	if got := u.ctl("endpoint health --cluster"); strings.Count(got, "is healthy") != 3 {
		u.t.Fatal("health:", got)
	}
	u.refuses("user list", "Unimplemented")
}

// etcdctlMirror has the cluster at both ends. The benchmark's module has the
// test with a real etcd for the source.
func etcdctlMirror(u etcdUser) {
	u.put("from/a", "1")
	u.put("from/b", "2")
	u.begin("make-mirror --prefix from/ --dest-prefix to/ " + u.Endpoints()[1])
	u.await("the first copy", func() bool { return maps.Equal(u.under("to/"), map[string]string{"to/a": "1", "to/b": "2"}) })
	u.prints("del from/a", "1")
	u.put("from/c", "3")
	u.await("the changes", func() bool { return maps.Equal(u.under("to/"), map[string]string{"to/b": "2", "to/c": "3"}) })
}

func etcdctlCompaction(u etcdUser) {
	old, floor := u.put("compacted", "1"), u.put("compacted", "2")
	u.put("compacted", "3")
	u.prints(fmt.Sprint("compaction ", floor), fmt.Sprint("compacted revision ", floor))
	u.prints(fmt.Sprint("get compacted --rev ", floor), "compacted 2")
	u.refuses(fmt.Sprint("get compacted --rev ", old), "required revision has been compacted")
	u.refuses(fmt.Sprint("watch compacted --rev ", old), "required revision has been compacted")
	u.refuses(fmt.Sprint("compaction ", floor+1000), "required revision is a future revision")
}

// TestEtcdctlLogsIn follows the manual, on a node that has a secret.
func TestEtcdctlLogsIn(t *testing.T) {
	dir := t.TempDir()
	secret, tokenFile := filepath.Join(dir, "secret"), filepath.Join(dir, "orders.token")
	if out, err := procs.Command(t.Context(), binary, "secret", secret).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	u := etcdUser{fixture: start(t, 1, "--secret-file", secret)}
	u.run("token", "create", "orders", "--right", "write", "--prefix", "orders/", "--secret-file", secret, "--out", tokenFile)
	token, err := os.ReadFile(tokenFile)
	u.check(err)
	login := "--user orders:" + string(token) + " "
	u.prints(login+"put orders/42 paid", "OK")
	u.refuses(login+"put other key", "permission denied")
	u.refuses("get orders/42", "user name is empty")
	u.refuses("--user orders:wrong get orders/42", "authentication failed")

	u.run("lease", "acquire", "orders/", "--ttl", "10m", "--token-file", tokenFile)
	u.refuses(login+"put orders/42 unfenced", "FailedPrecondition")
	u.prints(login+"get orders/42", "orders/42 paid")
}
