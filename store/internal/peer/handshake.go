package peer

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/rangestore/rangestore/kv"
)

// A hello is the magic, a version byte, a 16-bit length and that much JSON. The
// caller sends one and gets one back. Each end then judges the pair by the same
// rule, so both know why a connection is refused and no verdict is sent.
const (
	magic           = "rangestore"
	protocolVersion = 1
	headerSize      = len(magic) + 3
	maxHelloSize    = 1 << 10

	handshakeTimeout = 5 * time.Second
)

// kind says what a connection carries.
type kind string

const (
	kindRaft   kind = "raft"
	kindRPC    kind = "rpc"
	kindGossip kind = "gossip"
	// kindSurvey is how nodes find out about each other, so it alone is open
	// to nodes of another store or of none.
	kindSurvey kind = "survey"
)

type hello struct {
	// Kind is empty in an answer if the node does not serve that kind.
	Kind     kind   `json:"kind"`
	From     string `json:"from"`
	To       string `json:"to"`
	Store    string `json:"store"`
	Timeline uint64 `json:"timeline"`
	// Secured is set only to turn away a caller that has no secret.
	Secured bool `json:"secured,omitempty"`
}

// admit decides whether a connection may be used.
func admit(call, answer hello) error {
	switch {
	case answer.Secured:
		return errNeedsSecret
	case answer.Kind == "" || answer.Kind != call.Kind:
		return fmt.Errorf("%w: node %s does not serve %q connections", kv.ErrVersion, answer.From, call.Kind)
	case call.Kind == kindSurvey:
		return nil
	case call.To != answer.From:
		return fmt.Errorf("node %s answers in the place of node %s", answer.From, call.To)
	case call.Store == "" || answer.Store == "":
		return fmt.Errorf("nodes %s and %s have not both joined a store", call.From, answer.From)
	case call.Store != answer.Store || call.Timeline != answer.Timeline:
		return fmt.Errorf("%w: node %s is of store %s, timeline %d, and node %s of store %s, timeline %d",
			kv.ErrWrongStore, call.From, call.Store, call.Timeline, answer.From, answer.Store, answer.Timeline)
	}
	return nil
}

// handshake runs exchange, and closes conn if that fails or takes too long.
func handshake(ctx context.Context, conn net.Conn, exchange func() error) error {
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	err := exchange()
	if !stop() {
		err = fmt.Errorf("handshake: %w", ctx.Err())
	}
	if err != nil {
		_ = conn.Close()
	}
	return err
}

func writeHello(w io.Writer, h hello) error {
	body, err := json.Marshal(h)
	if err != nil {
		return err
	}
	header := binary.BigEndian.AppendUint16(append([]byte(magic), protocolVersion), uint16(len(body)))
	_, err = w.Write(append(header, body...))
	return err
}

// readHello reads not one byte past the hello.
func readHello(r io.Reader) (hello, error) {
	var header [headerSize]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return hello{}, fmt.Errorf("handshake: %w", err)
	}
	if header[0] == tlsHandshakeRecord {
		return hello{}, errNeedsSecret
	}
	if string(header[:len(magic)]) != magic {
		return hello{}, errors.New("the other end does not speak rangestore's peer protocol")
	}
	size := binary.BigEndian.Uint16(header[len(magic)+1:])
	if size > maxHelloSize {
		return hello{}, fmt.Errorf("%w: handshake of %d bytes, at most %d", kv.ErrLimit, size, maxHelloSize)
	}
	body := make([]byte, size)
	if _, err := io.ReadFull(r, body); err != nil {
		return hello{}, fmt.Errorf("handshake: %w", err)
	}
	if version := header[len(magic)]; version != protocolVersion {
		return hello{}, fmt.Errorf("%w: the other end speaks peer protocol %d, and this build %d", kv.ErrVersion, version, protocolVersion)
	}
	var h hello
	if err := json.Unmarshal(body, &h); err != nil {
		return hello{}, fmt.Errorf("handshake: %w", err)
	}
	return h, nil
}
