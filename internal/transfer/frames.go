// Package transfer reads and checks the stream in which a store's state travels:
// to a member that is behind, or into a backup. It knows the framing, and leaves
// the entries to package fsm, so a client can check a backup without Pebble.
package transfer

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"hash"
	"io"

	"google.golang.org/protobuf/proto"

	"github.com/rangestore/rangestore/internal/statepb"
	"github.com/rangestore/rangestore/kv"
)

// maxFrameSize leaves room for a page and the largest entry that a command makes.
const maxFrameSize = 64 << 20

// Reader reads frames, each after its length, and checks their digest.
type Reader struct {
	in     *bufio.Reader
	digest hash.Hash
}

// NewReader returns a reader of the frames in r. It may read past the last one.
func NewReader(r io.Reader) *Reader {
	return &Reader{in: bufio.NewReader(r), digest: sha256.New()}
}

// Next returns nil once the last frame has vouched for all the others. A stream
// that was cut or altered gives [kv.ErrDamaged], at the latest then.
func (r *Reader) Next() (*statepb.Frame, error) {
	size, err := binary.ReadUvarint(r.in)
	if err == nil && size > maxFrameSize {
		err = fmt.Errorf("a frame claims %d bytes", size)
	}
	var data []byte
	if err == nil {
		data = make([]byte, size)
		_, err = io.ReadFull(r.in, data)
	}
	frame := new(statepb.Frame)
	if err == nil {
		err = proto.Unmarshal(data, frame)
	}
	switch {
	case err != nil:
		return nil, fmt.Errorf("%w: the transfer is cut short or malformed: %w", kv.ErrDamaged, err)
	case len(frame.Keys) != len(frame.Values), frame.End != nil && !bytes.Equal(frame.End, r.digest.Sum(nil)):
		return nil, fmt.Errorf("%w: the transfer fails its checksum", kv.ErrDamaged)
	case frame.End != nil:
		return nil, nil
	}
	r.digest.Write(binary.AppendUvarint(nil, size))
	r.digest.Write(data)
	return frame, nil
}

// Drain checks the frames that are left.
func (r *Reader) Drain() error {
	for {
		if frame, err := r.Next(); frame == nil {
			return err
		}
	}
}
