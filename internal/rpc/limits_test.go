package rpc

import (
	"errors"
	"io"
	"net"
	"sync/atomic"
	"testing"

	"github.com/rangestore/rangestore/internal/backend"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

func TestConnectionsPastTheLimitAreClosedAtOnce(t *testing.T) {
	inner, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	l := limitConnections(inner, 1)
	accepted := make(chan net.Conn)
	go func() {
		defer close(accepted)
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			accepted <- conn
		}
	}()
	dial := func() net.Conn {
		conn, err := net.Dial("tcp", l.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = conn.Close() })
		return conn
	}

	dial()
	first := <-accepted
	if _, err := dial().Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Errorf("a second connection got %v, want to be closed", err)
	}
	closed := first.Close()
	dial()
	if err := errors.Join(closed, (<-accepted).Close(), l.Close()); err != nil {
		t.Fatal(err)
	}
	<-accepted
}

func TestAFloodOfOneMethodLeavesRoomForOthers(t *testing.T) {
	m := &methodLimit{limit: 1, running: map[string]int{}}
	idle := func() error { return nil }
	err := m.run("Scan", func() error {
		if refusal := backend.DecodeError(backend.FromStatus(m.run("Scan", idle))); !errors.Is(refusal, kv.ErrOverloaded) {
			t.Errorf("a second scan got %v", refusal)
		}
		return m.run("Calls", idle)
	})
	if err := errors.Join(err, m.run("Scan", idle)); err != nil {
		t.Fatal(err)
	}
}

func TestPeersThatStopReadingDoNotAddUp(t *testing.T) {
	const streams, gets = 4, 100
	result := &kvpb.TxnResult{Ops: []*kvpb.OpResult{{Items: []*kvpb.Item{{Value: make([]byte, kv.MaxValueSize)}}}}}
	var answered atomic.Int64
	conn := serve(t, &script{call: func(_ *kvpb.Request, done func(*kvpb.Response)) {
		done(&kvpb.Response{Txn: result})
		answered.Add(1)
	}}, "a").dial(t, Options{})
	get := &kvpb.Request{Op: &kvpb.Request_Read{Read: &kvpb.Read{Txn: &kvpb.Txn{ThenOps: []*kvpb.Op{{Kind: kvpb.Op_KIND_GET, Key: []byte("k")}}}}}}
	batch := new(kvpb.Requests)
	for tag := range uint64(gets) {
		batch.Tags, batch.Requests = append(batch.Tags, tag), append(batch.Requests, get)
	}
	var stalled []kvpb.Store_CallsClient
	for range streams {
		stream, err := conn.store.Calls(t.Context())
		if err == nil {
			err = errors.Join(stream.Send(batch), stream.CloseSend())
		}
		if err != nil {
			t.Fatal(err)
		}
		stalled = append(stalled, stream)
	}
	eventually(t, "all are answered", func() bool { return answered.Load() == streams*gets })
	expect(t, start(conn, get), nil) // a peer that reads is served meanwhile

	kept := 0
	for _, stream := range stalled {
		for batch, err := stream.Recv(); err == nil; batch, err = stream.Recv() {
			for _, resp := range batch.Responses {
				if err := backend.DecodeError(resp.Error); err == nil {
					kept++
				} else if !errors.Is(err, kv.ErrOverloaded) {
					t.Fatal(err)
				}
			}
		}
	}
	if most := serverBacklog/kv.MaxValueSize + 3*streams; kept == 0 || kept > most {
		t.Fatalf("%d results were kept for peers that did not read, want at most %d", kept, most)
	}
}
