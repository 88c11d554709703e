package membership

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"net"
	"sync"
	"time"

	"github.com/hashicorp/memberlist"
)

// nowhere is every node's address as far as memberlist knows. It refuses a known
// node at a new address, and cannot carry a host name, so the real address
// travels in the node's metadata and the transport dials by id.
const nowhere = "0.0.0.0:0"

// The first byte of a gossip connection says what follows.
const (
	carriesStream  = 's' // one exchange of memberlist's own
	carriesPackets = 'p' // packets, one way, each after its 16-bit length
)

const (
	// linkQueue bounds the packets waiting for one peer. Further ones are dropped.
	linkQueue = 64
	// linkLife is how long one connection carries packets. Nothing comes back on
	// it, so this is what ends a link that is idle or leads into the void.
	linkLife = 30 * time.Second
)

var errUnnamed = errors.New("gossip reaches nodes only by id")

// transport runs memberlist over a [Network]. Packets go over connections too,
// so that there is no UDP port, and all traffic passes the same handshake.
type transport struct {
	network Network
	packets chan *memberlist.Packet
	streams chan net.Conn

	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu    sync.Mutex             // also orders the start of a link against Shutdown
	links map[string]chan []byte // queues of outgoing packets, by node id
}

var _ memberlist.NodeAwareTransport = (*transport)(nil)

func newTransport(network Network) *transport {
	t := &transport{
		network: network,
		packets: make(chan *memberlist.Packet),
		streams: make(chan net.Conn),
		links:   map[string]chan []byte{},
	}
	t.ctx, t.cancel = context.WithCancel(context.Background())
	t.running.Go(func() { serve(t.ctx, network.GossipListener(), t.receive) })
	return t
}

func (t *transport) Shutdown() error {
	t.mu.Lock()
	t.cancel()
	t.mu.Unlock()
	t.running.Wait()
	return nil
}

func (t *transport) PacketCh() <-chan *memberlist.Packet { return t.packets }
func (t *transport) StreamCh() <-chan net.Conn           { return t.streams }

func (*transport) FinalAdvertiseAddr(string, int) (net.IP, int, error) { return net.IPv4zero, 0, nil }
func (*transport) WriteTo([]byte, string) (time.Time, error)           { return time.Time{}, errUnnamed }
func (*transport) DialTimeout(string, time.Duration) (net.Conn, error) { return nil, errUnnamed }

func (t *transport) DialAddressTimeout(to memberlist.Address, timeout time.Duration) (net.Conn, error) {
	return t.dial(t.ctx, to.Name, carriesStream, timeout)
}

// WriteToAddress never waits. Like UDP, it may lose the packet.
func (t *transport) WriteToAddress(packet []byte, to memberlist.Address) (time.Time, error) {
	if len(packet) > math.MaxUint16 {
		return time.Time{}, errors.New("gossip packet is too large")
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ctx.Err() != nil {
		return time.Time{}, net.ErrClosed
	}
	queue, ok := t.links[to.Name]
	if !ok {
		queue = make(chan []byte, linkQueue)
		t.links[to.Name] = queue
		t.running.Go(func() {
			t.send(to.Name, queue)
			t.mu.Lock()
			defer t.mu.Unlock()
			delete(t.links, to.Name)
		})
	}
	select {
	case queue <- append(binary.BigEndian.AppendUint16(nil, uint16(len(packet))), packet...):
	default:
	}
	return time.Now(), nil
}

// dial returns a connection that ends with ctx. It has timeout to connect.
func (t *transport) dial(ctx context.Context, id string, carries byte, timeout time.Duration) (net.Conn, error) {
	dialCtx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	conn, err := t.network.DialGossip(dialCtx, id)
	if err != nil {
		return nil, err
	}
	conn = bind(ctx, conn)
	if _, err := conn.Write([]byte{carries}); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return conn, nil
}

// send writes queued packets to one peer until the link fails or is too old.
func (t *transport) send(id string, queue <-chan []byte) {
	ctx, cancel := context.WithTimeout(t.ctx, linkLife)
	defer cancel()
	conn, err := t.dial(ctx, id, carriesPackets, streamTimeout)
	if err != nil {
		return
	}
	defer func() { _ = conn.Close() }()
	for err == nil {
		select {
		case frame := <-queue:
			_, err = conn.Write(frame)
		case <-ctx.Done():
			return
		}
	}
}

// receive passes what arrives on conn to memberlist.
func (t *transport) receive(conn net.Conn) {
	if conn.SetDeadline(time.Now().Add(linkLife)) != nil {
		return
	}
	var carries [1]byte
	if _, err := io.ReadFull(conn, carries[:]); err != nil {
		return
	}
	switch carries[0] {
	case carriesStream:
		t.lend(conn)
	case carriesPackets:
		for t.receivePacket(conn) == nil {
			continue
		}
	}
}

func (t *transport) receivePacket(conn net.Conn) error {
	var size [2]byte
	if _, err := io.ReadFull(conn, size[:]); err != nil {
		return err
	}
	packet := make([]byte, binary.BigEndian.Uint16(size[:]))
	if _, err := io.ReadFull(conn, packet); err != nil {
		return err
	}
	select {
	case t.packets <- &memberlist.Packet{Buf: packet, From: conn.RemoteAddr(), Timestamp: time.Now()}:
		return nil
	case <-t.ctx.Done():
		return net.ErrClosed
	}
}

// lend gives a stream to memberlist, and waits until it is done with it.
func (t *transport) lend(conn net.Conn) {
	ctx, giveBack := context.WithCancel(t.ctx)
	defer giveBack()
	select {
	case t.streams <- lentConn{conn, giveBack}:
		<-ctx.Done()
	case <-ctx.Done():
	}
}

type lentConn struct {
	net.Conn
	giveBack func()
}

func (c lentConn) Close() error {
	c.giveBack()
	return nil
}
