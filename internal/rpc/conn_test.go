package rpc

import (
	"context"
	"errors"
	"net"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/rangestore/rangestore/internal/backend"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

func TestEveryCallGetsItsOwnAnswer(t *testing.T) {
	large := make([]byte, kv.MaxValueSize)
	b := &script{call: func(req *kvpb.Request, done func(*kvpb.Response)) {
		item := &kvpb.Item{Value: req.GetTxn().GetThenOps()[0].GetValue()}
		result := &kvpb.TxnResult{Ops: []*kvpb.OpResult{{Items: []*kvpb.Item{item}}}}
		go done(&kvpb.Response{Lsn: req.GetSequence(), Txn: result})
	}}
	conn := serve(t, b, "a").dial(t, Options{})
	var answered sync.WaitGroup
	for sequence := range uint64(5000) {
		var value []byte
		if sequence%250 == 0 {
			value = large // together far more than one message holds
		}
		answered.Add(1)
		conn.Call(put(sequence, value), func(resp *kvpb.Response) {
			defer answered.Done()
			if resp.GetError() != nil || resp.GetLsn() != sequence {
				t.Errorf("call %d got the answer to %d, with error %v", sequence, resp.GetLsn(), resp.GetError())
			}
		})
	}
	answered.Wait()
}

func TestSentCallsAreUnknownAndUnsentOnesUnavailable(t *testing.T) {
	b := &script{call: neverAnswer}
	m := serve(t, b, "a")
	conn := m.dial(t, Options{})
	sent := start(conn, put(1, nil))
	eventually(t, "the call arrives", func() bool { return b.calls.Load() == 1 })
	m.server.Stop()
	expect(t, sent, kv.ErrOutcomeUnknown)
	expect(t, start(conn, put(2, nil)), kv.ErrUnavailable)

	serveAt(t, new(script), "a", m.Addr().String())
	eventually(t, "the restarted member is found", func() bool { return <-start(conn, put(3, nil)) == nil })
}

func TestCloseAnswersEveryCall(t *testing.T) {
	b := &script{call: neverAnswer}
	conn := serve(t, b, "a").dial(t, Options{})
	sent := start(conn, put(1, nil))
	eventually(t, "the call arrives", func() bool { return b.calls.Load() == 1 })
	if err := conn.Close(); err != nil {
		t.Fatal(err)
	}
	expect(t, sent, kv.ErrOutcomeUnknown)
	expect(t, start(conn, put(2, nil)), kv.ErrUnavailable)
}

func TestClosedMemberIsUnavailable(t *testing.T) {
	conn := serve(t, &script{
		call: func(_ *kvpb.Request, done func(*kvpb.Response)) { done(backend.Failure(kv.ErrClosed)) },
		scan: func(func(*kvpb.ScanPage) error) error { return kv.ErrClosed },
	}, "a").dial(t, Options{})
	for _, err := range []error{<-start(conn, put(1, nil)), conn.Scan(t.Context(), &kvpb.ScanRequest{}, nil)} {
		if !errors.Is(err, kv.ErrUnavailable) || errors.Is(err, kv.ErrClosed) {
			t.Errorf("got %v, want unavailable alone", err)
		}
	}
}

func TestRenewalsPassAFullQueue(t *testing.T) {
	b := &script{call: neverAnswer}
	conn := serve(t, b, "a").dial(t, Options{})
	for sequence := range uint64(maxCalls) {
		start(conn, put(sequence, nil))
	}
	expect(t, start(conn, put(maxCalls, nil)), kv.ErrOverloaded)
	expect(t, start(conn, renewal()), nil)
}

func TestOversizedRequestIsRefusedUnsent(t *testing.T) {
	conn := serve(t, new(script), "a").dial(t, Options{})
	expect(t, start(conn, put(1, make([]byte, maxRequestMessage))), kv.ErrLimit)
}

func TestWithdrawnCallIsNeverSent(t *testing.T) {
	b := new(script)
	m := serve(t, b, "a")
	connect := make(chan struct{})
	conn := m.dial(t, Options{Dial: func(ctx context.Context) (net.Conn, error) {
		<-connect
		return new(net.Dialer).DialContext(ctx, "tcp", m.Addr().String())
	}})
	withdrawn, kept := put(1, nil), put(2, nil)
	silent, outcome := start(conn, withdrawn), start(conn, kept)
	if !conn.Withdraw(withdrawn) {
		t.Error("a queued call could not be withdrawn")
	}
	close(connect)
	expect(t, outcome, nil)
	if conn.Withdraw(kept) || b.calls.Load() != 1 || len(silent) != 0 {
		t.Errorf("the member ran %d calls, and the withdrawn one has %d answers", b.calls.Load(), len(silent))
	}
}

func TestFrozenMemberIsLeftAndFoundAgain(t *testing.T) {
	t.Parallel()
	m := serve(t, new(script), "a")
	used, fresh := m.dial(t, Options{}), m.dial(t, Options{})
	expect(t, start(used, put(1, nil)), nil)

	thaw := m.freeze(t)
	sent, unsent, asked := start(used, put(2, nil)), start(fresh, put(3, nil)), make(chan error, 1)
	go func() {
		_, err := used.Status(t.Context(), &kvpb.StatusRequest{})
		asked <- err
	}()
	expect(t, sent, kv.ErrOutcomeUnknown)
	expect(t, unsent, kv.ErrUnavailable)
	expect(t, asked, kv.ErrUnavailable)

	thaw()
	eventually(t, "the member is used again", func() bool { return <-start(used, put(4, nil)) == nil })
}

func TestSlowMemberIsKept(t *testing.T) {
	t.Parallel()
	held := make(chan func(*kvpb.Response), 1)
	b := &script{call: func(_ *kvpb.Request, done func(*kvpb.Response)) { held <- done }}
	outcome := start(serve(t, b, "a").dial(t, Options{}), put(1, nil))
	eventually(t, "the call has outlasted a frozen member's", func() bool { return b.probes.Load() >= 4 })
	(<-held)(&kvpb.Response{})
	expect(t, outcome, nil)
}

func TestConnectionsStayWithTheFirstStore(t *testing.T) {
	pin := Options{Pin: new(Pin)}
	stranger, unjoined := new(script), new(script)
	expect(t, start(serve(t, unjoined, "").dial(t, pin), put(1, nil)), kv.ErrUnavailable)
	expect(t, start(serve(t, new(script), "a").dial(t, pin), put(1, nil)), nil)

	conn := serve(t, stranger, "b").dial(t, pin)
	_, statusErr := conn.Status(t.Context(), &kvpb.StatusRequest{})
	for _, err := range []error{
		statusErr,
		<-start(conn, put(1, nil)),
		conn.Scan(t.Context(), &kvpb.ScanRequest{}, nil),
		conn.Follow(t.Context(), &kvpb.FollowRequest{}, nil, nil),
	} {
		if !errors.Is(err, kv.ErrWrongStore) {
			t.Errorf("got %v, want wrong store", err)
		}
	}
	if n := stranger.calls.Load() + stranger.probes.Load() + unjoined.calls.Load(); n != 0 {
		t.Errorf("%d calls ran outside the first store", n)
	}
}

func TestFollowCarriesAcksAndErrors(t *testing.T) {
	conn := serve(t, &script{follow: func(_ context.Context, acks <-chan *kvpb.FollowAck, send func(*kvpb.FollowBatch) error) error {
		mark := &kvpb.FollowEvent_Mark{Mark: &kvpb.Mark{Lsn: (<-acks).GetWantedLsn()}}
		return errors.Join(send(&kvpb.FollowBatch{Events: []*kvpb.FollowEvent{{Event: mark}}}), kv.ErrTrimmed)
	}}, "a").dial(t, Options{})
	acks := make(chan *kvpb.FollowAck, 1)
	acks <- &kvpb.FollowAck{WantedLsn: 7}
	var marked uint64
	err := conn.Follow(t.Context(), &kvpb.FollowRequest{}, acks, func(batch *kvpb.FollowBatch) error {
		marked = batch.GetEvents()[0].GetMark().GetLsn()
		return nil
	})
	if marked != 7 || !errors.Is(err, kv.ErrTrimmed) {
		t.Fatalf("got mark %d and %v, want mark 7 and trimmed", marked, err)
	}
}

func TestStalledScanBuffersLittleAndBlocksNothing(t *testing.T) {
	const pageSize = 32 << 10
	var sent atomic.Int64
	conn := serve(t, &script{scan: func(send func(*kvpb.ScanPage) error) error {
		for {
			if err := send(&kvpb.ScanPage{Items: []*kvpb.Item{{Value: make([]byte, pageSize)}}}); err != nil {
				return err
			}
			sent.Add(pageSize)
		}
	}}, "a").dial(t, Options{})
	enough := errors.New("enough")
	err := conn.Scan(t.Context(), &kvpb.ScanRequest{}, func(*kvpb.ScanPage) error {
		eventually(t, "the window is full", func() bool { return sent.Load() >= responseWindow })
		for sequence := range uint64(200) {
			expect(t, start(conn, put(sequence, nil)), nil)
		}
		return enough
	})
	if !errors.Is(err, enough) || sent.Load() > 2*responseWindow {
		t.Fatalf("the scan ended with %v after %d bytes", err, sent.Load())
	}
}

func BenchmarkCalls(b *testing.B) {
	conn := serve(b, new(script), "a").dial(b, Options{})
	req := put(1, make([]byte, 256))
	b.ReportAllocs()
	b.SetParallelism(512)
	b.RunParallel(func(pb *testing.PB) {
		answer := make(chan *kvpb.Response, 1)
		done := func(resp *kvpb.Response) { answer <- resp }
		for pb.Next() {
			conn.Call(req, done)
			if resp := <-answer; resp.GetError() != nil {
				b.Error(resp.GetError())
			}
		}
	})
}

func TestARefusedCallIsNeverInDoubt(t *testing.T) {
	refuse := make(chan struct{})
	conn, err := Dial("nobody", Options{Dial: func(context.Context) (net.Conn, error) {
		<-refuse
		return nil, net.ErrClosed
	}})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = conn.Close() }()

	// The second call is withdrawn while the first is being refused.
	second, settled := put(2, nil), make(chan bool, 1)
	var answered atomic.Bool
	conn.Call(put(1, nil), func(*kvpb.Response) {
		go func() { settled <- conn.Withdraw(second) || answered.Load() }()
		for range 1000 {
			runtime.Gosched()
		}
	})
	conn.Call(second, func(*kvpb.Response) { answered.Store(true) })
	close(refuse)
	if !<-settled {
		t.Fatal("a call that was never sent could be neither withdrawn nor found answered")
	}
}
