package store_test

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"net/netip"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/rangestore/rangestore/store"
)

// nameServer answers every question for IPv4 addresses with its hosts.
type nameServer struct{ hosts atomic.Pointer[[]string] }

func (s *nameServer) dial(context.Context, string, string) (net.Conn, error) {
	near, far := net.Pipe()
	go func() {
		defer func() { _ = far.Close() }()
		var size uint16
		if binary.Read(far, binary.BigEndian, &size) != nil {
			return
		}
		query := make([]byte, size)
		if _, err := io.ReadFull(far, query); err == nil {
			answer := s.answer(query)
			_, _ = far.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(answer))), answer...))
		}
	}()
	return near, nil
}

func (s *nameServer) answer(query []byte) []byte {
	const headerSize, typeA = 12, 1
	end := headerSize
	for query[end] != 0 {
		end += 1 + int(query[end])
	}
	var hosts []string
	if query[end+2] == typeA {
		hosts = *s.hosts.Load()
	}
	header := []byte{query[0], query[1], 0x85, 0x80, 0, 1, 0, byte(len(hosts)), 0, 0, 0, 0}
	message := slices.Concat(header, query[headerSize:end+5])
	for _, host := range hosts {
		// The question's name, type A, class IN, no TTL, and four bytes.
		message = append(message, 0xc0, headerSize, 0, typeA, 0, 1, 0, 0, 0, 0, 0, 4)
		message = append(message, netip.MustParseAddr(host).AsSlice()...)
	}
	return message
}

// It replaces the process's resolver, and so runs alone.
func TestOneNameStandsForAllNodesAsTheyAllMove(t *testing.T) {
	var names nameServer
	system := net.DefaultResolver
	net.DefaultResolver = &net.Resolver{PreferGo: true, Dial: names.dial}
	t.Cleanup(func() { net.DefaultResolver = system })

	// Holding the port on one address keeps other programs from taking it on all.
	held, err := net.Listen("tcp", "127.0.7.100:0")
	must(t, err)
	defer func() { must(t, held.Close()) }()
	_, port, err := net.SplitHostPort(held.Addr().String())
	must(t, err)

	dirs := []string{t.TempDir(), t.TempDir(), t.TempDir()}
	start := func(hosts ...string) (nodes []*store.Store) {
		names.hosts.Store(&hosts)
		for i, host := range hosts {
			nodes = append(nodes, open(t, store.Options{
				Dir: dirs[i], Peer: net.JoinHostPort(host, port), Join: []string{"nodes.test.:" + port}, Expect: 3,
			}))
		}
		return nodes
	}
	nodes := start("127.0.7.1", "127.0.7.2", "127.0.7.3")
	put(t, nodes[0].Client(), "k", "v")
	for _, s := range nodes {
		wantValue(t, s.Client(), "k", "v")
	}
	for _, s := range nodes {
		must(t, s.Close())
	}
	// Two of the new addresses were other members' before.
	nodes = start("127.0.7.2", "127.0.7.3", "127.0.7.4")
	for _, s := range nodes {
		wantValue(t, s.Client(), "k", "v")
	}
	wantRoles(t, nodes[0], 3, 0)
}
