package main

import (
	"context"
	"io"
	"net"
	"sync"
	"sync/atomic"
)

// meter counts the bytes that pass its TCP relays, in both directions.
type meter struct {
	bytes atomic.Int64

	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
}

func (b *bench) newMeter() *meter {
	m := new(meter)
	m.ctx, m.cancel = context.WithCancel(context.Background())
	b.atEnd(func() error {
		m.cancel()
		m.running.Wait()
		return nil
	})
	return m
}

// relay returns a loopback address that leads to target.
func (m *meter) relay(target string) (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	closeWhenDone(m.ctx, listener)
	m.running.Go(func() {
		for {
			caller, err := listener.Accept()
			if err != nil {
				return
			}
			m.running.Go(func() { m.carry(caller, target) })
		}
	})
	return listener.Addr().String(), nil
}

// carry passes any failure on to both ends, by hanging up.
func (m *meter) carry(caller net.Conn, target string) {
	ctx, hangUp := context.WithCancel(m.ctx)
	defer hangUp()
	closeWhenDone(ctx, caller)
	callee, err := new(net.Dialer).DialContext(ctx, "tcp", target)
	if err != nil {
		return
	}
	closeWhenDone(ctx, callee)
	pump := func(to, from net.Conn) {
		if _, err := io.Copy(to, io.TeeReader(from, m)); err != nil || to.(*net.TCPConn).CloseWrite() != nil {
			hangUp()
		}
	}
	var pumps sync.WaitGroup
	pumps.Go(func() { pump(callee, caller) })
	pump(caller, callee)
	pumps.Wait()
}

// Write counts p.
func (m *meter) Write(p []byte) (int, error) {
	m.bytes.Add(int64(len(p)))
	return len(p), nil
}

func closeWhenDone(ctx context.Context, c io.Closer) {
	context.AfterFunc(ctx, func() { _ = c.Close() })
}
