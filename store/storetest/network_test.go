package storetest

import (
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// connect returns both ends of a connection between two stopped nodes.
func connect(t *testing.T, c *Cluster, from, to int) (caller, callee net.Conn) {
	t.Helper()
	l := c.node(to).peerPort.listen()
	caller, err := c.network.dial(t.Context(), from, c.PeerAddr(to))
	must(t, err)
	callee, err = l.Accept()
	must(t, errors.Join(err, l.Close()))
	t.Cleanup(func() { must(t, errors.Join(caller.Close(), callee.Close())) })
	return caller, callee
}

func send(t *testing.T, from, to net.Conn) error {
	t.Helper()
	_, err := from.Write([]byte("x"))
	must(t, err)
	_, err = io.ReadFull(to, make([]byte, 1))
	return err
}

func TestHeldTrafficArrivesAfterItsSenderHasGone(t *testing.T) {
	c := New(t, Options{Nodes: 2, Stopped: true})
	for _, forward := range []bool{true, false} {
		sender, receiver := connect(t, c, 0, 1)
		if !forward {
			receiver, sender = connect(t, c, 1, 0)
		}
		c.Hold(0, 1)
		must(t, send(t, receiver, sender))
		must(t, receiver.SetReadDeadline(time.Now().Add(20*time.Millisecond)))
		if err := send(t, sender, receiver); !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Fatalf("a held read ended with %v", err)
		}
		must(t, errors.Join(sender.Close(), receiver.SetReadDeadline(time.Time{})))
		c.Heal()
		if got, err := io.ReadAll(receiver); err != nil || string(got) != "x" {
			t.Errorf("received %q, %v", got, err)
		}
	}
}

func TestCutsBreakAndRefuse(t *testing.T) {
	c := New(t, Options{Nodes: 3, Stopped: true})
	refused := func(from, to int) {
		t.Helper()
		if _, err := c.network.dial(t.Context(), from, c.PeerAddr(to)); err == nil {
			t.Fatalf("%d reaches %d", from, to)
		}
	}
	_, callee := connect(t, c, 0, 1)
	backCaller, backCallee := connect(t, c, 1, 0)
	c.Cut(0, 1)
	refused(0, 1)
	if _, err := callee.Read(make([]byte, 1)); err == nil {
		t.Error("a connection outlived its cut")
	}
	must(t, errors.Join(send(t, backCaller, backCallee), send(t, backCallee, backCaller)))

	c.Partition([]int{0, 1})
	refused(2, 0)
	refused(1, 2)
	caller, callee := connect(t, c, 0, 1)
	must(t, send(t, caller, callee))
}
