package rpc

import (
	"context"
	"net"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rangestore/rangestore/internal/wake"
)

const (
	tickInterval = wake.Beat
	// A member that owes an answer and is silent for quietTicks is probed. If it
	// stays silent for probeTimeout more, it is frozen or out of reach.
	quietTicks   = 3
	probeTimeout = time.Second
	// A member that answers probes but no call for starvedTicks is stuck, as on
	// a disk that hangs.
	starvedTicks = 40

	notAnswering = "the member does not answer"
)

// watchdog hangs up on a member that has stopped answering, which fails all
// that waits for it. It needs no timer per call, and leaves a member alone that
// is merely slow. gRPC's keepalive cannot do this: it waits at least 10 s.
type watchdog struct {
	socket atomic.Pointer[net.Conn] // the latest
	// heard is set by every message, and cleared by every tick.
	heard atomic.Bool
	// rpcs counts those in progress outside the pipes. Owed outlasts them until
	// a message comes, so that callers with short deadlines add up to a long wait.
	rpcs atomic.Int64
	owed atomic.Bool
	// frozen is set from a hang-up until a probe ends in time. Meanwhile calls
	// fail at once.
	frozen atomic.Bool
}

// track wraps dial, so that the watchdog knows which socket to close.
func (w *watchdog) track(dial func(context.Context) (net.Conn, error)) func(context.Context) (net.Conn, error) {
	return func(ctx context.Context) (net.Conn, error) {
		socket, err := dial(ctx)
		if err == nil {
			w.socket.Store(&socket)
		}
		return socket, err
	}
}

func (w *watchdog) hear() {
	w.heard.Store(true)
	w.owed.Store(false)
}

// expect notes that an RPC waits for the member, until finish is called.
func (w *watchdog) expect() (finish func()) {
	w.rpcs.Add(1)
	w.owed.Store(true)
	return func() { w.rpcs.Add(-1) }
}

func (w *watchdog) run(ctx context.Context, probe func(context.Context) error, calls, renewals *pipe) {
	for quiet := 0; wake.Tick(ctx, tickInterval); {
		starved := max(calls.tick(), renewals.tick())
		waiting := starved > 0 || w.rpcs.Load() > 0 || w.owed.Load()
		if quiet++; w.heard.Swap(false) || !waiting {
			quiet = 0
		}
		switch {
		case starved >= starvedTicks:
			w.hangUp()
		case quiet >= quietTicks || w.frozen.Load():
			quiet = 0
			w.check(ctx, probe)
		}
	}
}

func (w *watchdog) check(ctx context.Context, probe func(context.Context) error) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	if status.Code(probe(ctx)) == codes.DeadlineExceeded && !w.heard.Load() {
		w.hangUp()
		return
	}
	// Either the member is alive, or gRPC knows that it is not and says so itself.
	w.owed.Store(false)
	w.frozen.Store(false)
}

func (w *watchdog) hangUp() {
	w.frozen.Store(true)
	if socket := w.socket.Swap(nil); socket != nil {
		_ = (*socket).Close() // gRPC may have closed it first
	}
}
