package testbed

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// chunkSize is the most that a connection carries per delay.
	chunkSize = 256 << 10
	// cutAfter is how long a connection outlives the first reply it lost. More
	// requests get through meanwhile.
	cutAfter = 300 * time.Millisecond
	// acceptPause follows a failed accept, as when descriptors have run out.
	acceptPause = 10 * time.Millisecond
)

var chunks = sync.Pool{New: func() any { return new([chunkSize]byte) }}

// proxy stands before one port of a node. It does what netem would, which takes
// privilege and which many kernels lack. It queues nothing, so a reader that
// stalls still stalls its writer.
type proxy struct {
	listener net.Listener
	target   string
	stop     context.CancelFunc
	wg       sync.WaitGroup

	delay            atomic.Int64 // a time.Duration
	dropping         atomic.Bool
	delayed, dropped atomic.Uint64 // bytes
}

func newProxy(host, target string) (*proxy, error) {
	listener, err := net.Listen("tcp", net.JoinHostPort(host, "0"))
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	p := &proxy{listener: listener, target: target, stop: stop}
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	p.wg.Go(func() {
		for ctx.Err() == nil {
			caller, err := listener.Accept()
			if err != nil {
				sleep(ctx, acceptPause)
				continue
			}
			p.wg.Go(func() { p.serve(ctx, caller.(*net.TCPConn)) })
		}
	})
	return p, nil
}

func (p *proxy) addr() string { return p.listener.Addr().String() }

func (p *proxy) port() int { return p.listener.Addr().(*net.TCPAddr).Port }

func (p *proxy) close() {
	p.stop()
	p.wg.Wait()
}

// serve joins a caller to the node until both are done, or either side fails.
func (p *proxy) serve(ctx context.Context, caller *net.TCPConn) {
	ctx, cut := context.WithCancel(ctx)
	defer cut()
	context.AfterFunc(ctx, func() { _ = caller.Close() })
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", p.target)
	if err != nil {
		_ = caller.SetLinger(0) // a reset is the nearest thing to a refusal
		return
	}
	node := conn.(*net.TCPConn)
	context.AfterFunc(ctx, func() { _ = node.Close() })

	var wg sync.WaitGroup
	relay := func(to, from *net.TCPConn, lose func(int) bool) {
		if p.copy(ctx, to, from, lose) != nil {
			cut()
		}
	}
	wg.Go(func() { relay(node, caller, func(int) bool { return false }) })
	relay(caller, node, p.replyLoser(cut))
	wg.Wait()
}

// replyLoser returns a function that decides, for each chunk that the node
// sends on one connection, whether it is lost.
func (p *proxy) replyLoser(cut func()) func(size int) bool {
	var greeted, broken bool
	return func(size int) bool {
		if !greeted {
			greeted = true // a gRPC client sends no request before the server's preface
			return false
		}
		if !broken && p.dropping.Load() {
			broken = true // for good: a stream may end early, but never has a hole
			time.AfterFunc(cutAfter, cut)
		}
		if broken {
			p.dropped.Add(uint64(size))
		}
		return broken
	}
}

func (p *proxy) copy(ctx context.Context, to, from *net.TCPConn, lose func(size int) bool) error {
	chunk := chunks.Get().(*[chunkSize]byte)
	defer chunks.Put(chunk)
	for {
		n, err := from.Read(chunk[:])
		if errors.Is(err, io.EOF) {
			return to.CloseWrite()
		}
		if err != nil {
			return err
		}
		if lose(n) {
			continue
		}
		if d := time.Duration(p.delay.Load()); d > 0 {
			p.delayed.Add(uint64(n))
			sleep(ctx, d)
		}
		if _, err := to.Write(chunk[:n]); err != nil {
			return err
		}
	}
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
