package procs

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
)

// Ports are drawn from below the kernel's ephemeral range, where no outgoing
// connection can take the port of a node while that node is down.
const (
	firstPort = 10_000
	portCount = 20_000
	maxDraws  = 100
)

// FreeAddrs returns n loopback addresses with consecutive ports that are free
// for TCP and UDP.
func FreeAddrs(n int) (addrs []string, err error) {
	for range maxDraws {
		first := firstPort + rand.IntN(portCount)
		addrs, err = make([]string, n), nil
		for i := 0; i < n && err == nil; i++ {
			addrs[i] = fmt.Sprintf("127.0.0.1:%d", first+i)
			err = errors.Join(closed(net.Listen("tcp", addrs[i])), closed(net.ListenPacket("udp", addrs[i])))
		}
		if err == nil {
			return addrs, nil
		}
	}
	return nil, fmt.Errorf("found no %d free ports in a row: %w", n, err)
}

func closed(c io.Closer, err error) error {
	if err != nil {
		return err
	}
	return c.Close()
}
