package store_test

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/rangestore/rangestore/internal/pebbledb"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store"
	"github.com/rangestore/rangestore/store/etcdapi"
	"github.com/rangestore/rangestore/store/server"
	"github.com/rangestore/rangestore/store/storetest"
)

const (
	diskSize     = 64 << 20 // so it is nearly full with 8 MiB free
	namespaceEnv = "RANGESTORE_TEST_OWN_MOUNTS"
)

// withOwnMounts reports whether the test may mount file systems. If not, it has
// run the test again in namespaces where it may, which takes no privilege.
func withOwnMounts(t *testing.T) bool {
	t.Helper()
	if os.Getenv(namespaceEnv) != "" {
		return true
	}
	t.Parallel()
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.timeout=5m", "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), namespaceEnv+"=1")
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	out, err := cmd.CombinedOutput()
	if cmd.ProcessState == nil || strings.Contains(string(out), "--- SKIP") {
		t.Skipf("this system lets a user mount no small disk: %v %s", err, out)
	}
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return false
}

func smallDisk(t *testing.T) string {
	mount := t.TempDir()
	if err := syscall.Mount("none", mount, "tmpfs", 0, fmt.Sprint("size=", diskSize)); err != nil {
		t.Skip(err)
	}
	t.Cleanup(func() { must(t, syscall.Unmount(mount, syscall.MNT_DETACH)) })
	return mount
}

// smallDisks is a cluster of three, each on a file system of its own.
type smallDisks struct {
	*storetest.Cluster
	t        *testing.T
	log      smallLog
	mounts   [3]string
	problems [3]atomic.Pointer[error]
	// host is locked to make the host hang when it hears of a problem.
	host sync.RWMutex
}

func newSmallDisks(t *testing.T) *smallDisks {
	d := &smallDisks{t: t}
	for i := range d.mounts {
		d.mounts[i] = smallDisk(t)
	}
	d.Cluster = storetest.New(t, storetest.Options{Nodes: 3, APIs: []server.API{etcdapi.New()}, Configure: func(i int, o *store.Options) {
		d.log.configure(i, o)
		o.Dir, o.OnProblem = filepath.Join(d.mounts[i], "node"), func(problem error) {
			d.problems[i].Store(&problem)
			d.host.RLock()
			defer d.host.RUnlock()
		}
	}})
	return d
}

// fill leaves a disk that many bytes.
func (d *smallDisks) fill(i int, free int64) {
	ballast, err := os.Create(filepath.Join(d.mounts[i], "ballast"))
	must(d.t, err)
	size, err := ballast.Write(make([]byte, diskSize))
	if !errors.Is(err, syscall.ENOSPC) {
		d.t.Fatalf("filling the disk gave %v", err)
	}
	must(d.t, errors.Join(ballast.Truncate(int64(size)-free), ballast.Close()))
}

func (d *smallDisks) free(i int) { must(d.t, os.Remove(filepath.Join(d.mounts[i], "ballast"))) }

// hears waits until the host of node i was last told want.
func (d *smallDisks) hears(i int, want error) {
	d.t.Helper()
	eventually(d.t, func() error {
		if got := d.problems[i].Load(); got == nil || !errors.Is(*got, want) {
			return fmt.Errorf("node %d has not reported %s", i, fmt.Sprint(want))
		}
		return nil
	})
}

func TestFullDisksLoseNothingAndNeedNoRepair(t *testing.T) {
	if !withOwnMounts(t) {
		return
	}
	d := newSmallDisks(t)
	outcomes := map[string]error{}
	write := func(limit time.Duration) error {
		key := fmt.Sprint("key/", len(outcomes), "/")
		outcomes[key+"0"] = fill(within(t, limit), d.Client(), key, 1, 200<<10)
		return outcomes[key+"0"]
	}

	full := d.Leader()
	d.host.Lock()
	unhang := sync.OnceFunc(d.host.Unlock)
	defer unhang()
	d.fill(full, 0)
	for range 20 {
		must(t, write(patience))
	}
	unhang()
	d.hears(full, syscall.ENOSPC)
	status, err := d.Client().Status(within(t, patience))
	must(t, err)
	says := func(m kv.Member) bool { return !m.Healthy && strings.Contains(m.Problem, "no space left") }
	if !slices.ContainsFunc(status.Members, says) {
		t.Errorf("no member says that its disk is full: %+v", status.Members)
	}

	a, b := othersThan(full)
	d.fill(a, 0)
	d.fill(b, 0)
	eventually(t, func() error {
		if err := write(500 * time.Millisecond); !errors.Is(err, kv.ErrUnavailable) {
			return fmt.Errorf("with every disk full, a write got %w", err)
		}
		return nil
	})

	for i := range 3 {
		d.free(i)
		d.hears(i, nil)
	}
	must(t, write(patience))
	data := sameData(t, d.Cluster)
	for key, err := range outcomes {
		if _, stored := data[key]; stored != (err == nil) && !errors.Is(err, kv.ErrOutcomeUnknown) {
			t.Errorf("%s got %v, and stored is %v", key, err, stored)
		}
	}
}

func TestNearlyFullDisksStillRenewAndDelete(t *testing.T) {
	if !withOwnMounts(t) {
		return
	}
	d := newSmallDisks(t)
	ctx, c := within(t, patience), d.Client()
	lease := acquire(t, c, "owned/", time.Minute)
	put(t, c, "doomed", "v")
	for i := range 3 {
		d.fill(i, 4<<20)
	}
	for i := range 3 {
		d.hears(i, syscall.ENOSPC)
	}
	eventually(t, func() error {
		_, err := c.Put(within(t, 200*time.Millisecond), []byte("new"), nil)
		if !errors.Is(err, kv.ErrUnavailable) || !strings.Contains(err.Error(), "no space left") {
			return fmt.Errorf("a put got %w", err)
		}
		return nil
	})
	must(t, c.Renew(ctx, lease.Fence()))
	wantValue(t, c, "doomed", "v")
	_, err := c.Delete(ctx, []byte("doomed"))
	must(t, err)
}

func TestFullDisksAreRefusedInEtcdsWords(t *testing.T) {
	if testing.Short() {
		t.Skip("waits as long as for an election")
	}
	if !withOwnMounts(t) {
		return
	}
	d := newSmallDisks(t)
	for i := range 3 {
		d.fill(i, 4<<20)
	}
	for i := range 3 {
		d.hears(i, syscall.ENOSPC)
	}
	follower, _ := othersThan(d.Leader())
	conn, err := grpc.NewClient(d.Endpoints()[follower], grpc.WithTransportCredentials(insecure.NewCredentials()))
	must(t, err)
	defer func() { must(t, conn.Close()) }()
	eventually(t, func() error {
		_, err := pb.NewKVClient(conn).Put(within(t, patience), &pb.PutRequest{Key: []byte("new")})
		if !errors.Is(err, rpctypes.ErrGRPCNoSpace) {
			return fmt.Errorf("a put got %w", err)
		}
		return nil
	})
}

func TestADiskThatFillsDuringACatchUpNeedsNoRepair(t *testing.T) {
	if !withOwnMounts(t) {
		return
	}
	d := newSmallDisks(t)
	d.Stop(2)
	for batch := range 4 {
		must(t, fill(within(t, patience), d.Client(), fmt.Sprint(batch, "/"), 3, 1<<20))
	}
	d.log.awaitCut(t, d.Cluster)
	d.fill(2, 9<<20)
	d.Start(2)
	eventually(t, func() error {
		if d.log.transfers[2].Load() < 2 {
			return errors.New("no transfer has failed yet")
		}
		return nil
	})
	if d.log.installs[2].Load() > 0 {
		t.Fatal("a transfer that cannot fit was installed")
	}
	d.free(2)
	d.WaitReady()
	sameData(t, d.Cluster)
}

func TestAStageThatDoesNotFitGivesItsSpaceBack(t *testing.T) {
	if !withOwnMounts(t) {
		return
	}
	mount := smallDisk(t)
	db, err := pebbledb.Open(pebbledb.Options{Dir: mount})
	must(t, err)
	defer func() { must(t, db.Close()) }()
	value := make([]byte, 64<<10)
	_, _ = rand.Read(value) // never fails
	for range 4 {           // whether a commit is stalled at the end is a matter of timing
		stage, err := db.NewStage()
		for n := 0; err == nil; n++ {
			err = stage.Set(fmt.Append(nil, n), value)
		}
		if !errors.Is(err, syscall.ENOSPC) {
			t.Fatal(err)
		}
		must(t, stage.Close())
		if used := diskUse(mount); used > diskSize/8 {
			t.Fatalf("%d bytes are still in use", used)
		}
	}
}
