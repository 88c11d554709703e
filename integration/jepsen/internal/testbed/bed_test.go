package testbed

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"
)

var key, value = []byte("k"), []byte("v")

func TestUnprivilegedBedRunsSparesAndRefusesTheRest(t *testing.T) {
	ctx, b := start(t, Options{Nodes: 1, Spares: 1, Unprivileged: true})
	member, spare := b.nodes[0], b.nodes[1]
	_, cutErr := b.CutPower(member)
	for a, err := range map[Ability]error{Partitions: b.Block(member, spare), FullDisk: member.FillDisk(), PowerCut: cutErr} {
		if err == nil || err.Error() != b.Lacks(a) {
			t.Errorf("ability %d: got %v, though it lacks %q", a, err, b.Lacks(a))
		}
	}
	_, err := dial(t, member.ClientAddr).Put(ctx, key, value)
	must(t, err)
	must(t, spare.Start())
	must(t, spare.Ready(ctx))
	if item, err := dial(t, spare.ClientAddr).Get(ctx, key); err != nil || string(item.Value) != "v" {
		t.Fatalf("the spare has %q, %v", item.Value, err)
	}

	must(t, spare.Wipe())
	must(t, b.SaveData())
	if files, err := os.ReadDir(filepath.Join(b.dir, member.Name)); len(files) == 0 {
		t.Error("nothing was saved of the member:", err)
	}
	if _, err := os.Stat(filepath.Join(b.dir, spare.Name)); !errors.Is(err, fs.ErrNotExist) {
		t.Error("the wiped spare had data to save:", err)
	}
}

func TestOnlyAnExitThatWasNotAskedForIsACrash(t *testing.T) {
	ctx, b := start(t, Options{Nodes: 1})
	n := b.nodes[0]
	for _, stop := range []func() error{n.Kill, n.Terminate} {
		must(t, errors.Join(n.Pause(), stop(), n.Start(), n.Ready(ctx)))
	}
	if crashes := n.Crashes(); len(crashes) != 0 {
		t.Fatal(crashes)
	}
	must(t, n.signal(syscall.SIGKILL))
	await(ctx, t, "the node has ended", func() bool { return !n.Running() })
	if crashes := n.Crashes(); len(crashes) != 1 {
		t.Fatal("want one crash, got", crashes)
	}
}

func TestADroppedReplyHidesAWriteThatHappened(t *testing.T) {
	ctx, b := start(t, Options{Nodes: 1})
	n := b.nodes[0]
	c, direct := dial(t, n.ClientAddr), dial(t, n.place.client)
	_, err := c.Put(ctx, key, []byte("before")) // a client's first write takes two round trips
	must(t, err)
	n.DropReplies()
	answer := make(chan error, 1)
	go func() {
		_, err := c.Put(ctx, key, value)
		answer <- err
	}()
	await(ctx, t, "the write is in the store", func() bool {
		item, err := direct.Get(ctx, key)
		return err == nil && string(item.Value) == "v" && n.DroppedReplies() > 0
	})
	select {
	case err := <-answer:
		t.Fatal("the client had an answer:", err)
	case <-time.After(2 * cutAfter):
	}
	n.Mend()
	must(t, <-answer)
}

func TestDelayHoldsUpBothDirections(t *testing.T) {
	const delay = 100 * time.Millisecond
	ctx, b := start(t, Options{Nodes: 1})
	n := b.nodes[0]
	c := dial(t, n.ClientAddr)
	_, err := c.Put(ctx, key, value)
	must(t, err)
	n.Delay(delay)
	began := time.Now()
	_, err = c.Get(ctx, key)
	must(t, err)
	if took := time.Since(began); took < 2*delay || n.Delayed() == 0 {
		t.Fatalf("a read took %v, and %d bytes were delayed", took, n.Delayed())
	}
}

func TestBlockIsOneWayAndSparesClients(t *testing.T) {
	ctx, b := start(t, Options{Nodes: 1, Spares: 1}, Partitions)
	member, spare := b.nodes[0], b.nodes[1]
	// A write through the spare needs a connection from it to the member.
	must(t, errors.Join(spare.Start(), spare.Ready(ctx)))
	viaSpare, viaMember := dial(t, spare.ClientAddr), dial(t, member.ClientAddr)
	put := func(ctx context.Context) error {
		_, err := viaSpare.Put(ctx, key, value)
		return err
	}
	dropping := func() bool {
		packets, err := b.Dropped()
		must(t, err)
		return packets > 0
	}
	if dropping() {
		t.Fatal("packets were dropped before any block")
	}

	must(t, b.Block(spare, member))
	short, cancel := context.WithTimeout(ctx, 500*time.Millisecond)
	defer cancel()
	if put(short) == nil {
		t.Fatal("a write was forwarded through the block")
	}
	await(ctx, t, "packets are dropped", dropping)
	_, err := viaMember.Put(ctx, key, value)
	must(t, err)
	must(t, b.Heal())
	must(t, put(ctx))

	// The answer crosses this block, on a connection that the spare opened.
	must(t, b.Block(member, spare))
	must(t, put(ctx))
}

func TestPowerCutKeepsOnlyWhatWasSynced(t *testing.T) {
	ctx, b := start(t, Options{Nodes: 1}, PowerCut)
	n := b.nodes[0]
	c := dial(t, n.ClientAddr)
	_, err := c.Put(ctx, key, value)
	must(t, err)

	// An overwrite, as bolt makes them, and an append, as Pebble does.
	path := filepath.Join(n.disk.root, "file")
	f, err := os.Create(path)
	must(t, err)
	_, err = f.WriteString("synced")
	must(t, errors.Join(err, f.Sync()))
	_, err = f.WriteAt([]byte("never synced at all"), 0)
	must(t, errors.Join(err, f.Close()))

	outage, err := b.CutPower(n)
	must(t, err)
	t.Log(outage)
	if got, err := os.ReadFile(path); string(got) != "synced" || outage.Killed != 1 || n.Running() {
		t.Fatalf("the file holds %q, %v, after %v", got, err, outage)
	}
	must(t, errors.Join(n.Start(), n.Ready(ctx)))
	if item, err := c.Get(ctx, key); err != nil || string(item.Value) != "v" {
		t.Fatalf("the acknowledged write is now %q, %v", item.Value, err)
	}
	must(t, errors.Join(n.Crashes()...))
}

func TestFillLeavesNoRoomOnEitherKindOfDisk(t *testing.T) {
	_, b := start(t, Options{Nodes: 1}, FullDisk)
	must(t, b.nodes[0].Kill()) // so that it frees nothing
	fallback, err := newDisk(filepath.Join(b.scratch, "fallback"), tmpfsDisk)
	must(t, err)
	for _, d := range []*disk{b.nodes[0].disk, fallback} {
		write := func(size int) error { return os.WriteFile(filepath.Join(d.root, "file"), make([]byte, size), 0o600) }
		must(t, errors.Join(d.fill(), d.fill()))
		if err := write(16 << 10); !errors.Is(err, syscall.ENOSPC) {
			t.Fatalf("a write to the full %s returned %v", d.root, err)
		}
		must(t, errors.Join(d.free(), write(2*tmpfsSlack)))
	}
}
