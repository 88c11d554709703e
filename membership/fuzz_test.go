package membership

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/memberlist"
)

func FuzzCard(f *testing.F) {
	f.Add(`{"id":"a","name":"n1","addr":"127.0.0.1:7","expect":3,"store":"s","timeline":1,"circle":"c","joining":true,"caller_gone":true}`)
	f.Add(`{"id":"a","addr":"b","store":"s"}`)
	f.Add(`{"id":"a","addr":"b","name":"` + strings.Repeat("n", maxCardSize) + `"}`)
	f.Fuzz(func(t *testing.T, text string) {
		in := strings.NewReader(text)
		c, err := readCard(in)
		if read := len(text) - in.Len(); read > maxCardSize {
			t.Fatalf("read %d bytes of a stranger's", read)
		}
		if err != nil {
			return
		}
		if c.ID == "" || c.Addr == "" || (c.Store == "") != (c.Timeline == 0) {
			t.Fatalf("%+v is incomplete", c)
		}
		shown, err := json.Marshal(c)
		if err != nil {
			t.Fatal(err)
		}
		if again, err := readCard(bytes.NewReader(shown)); len(shown) <= maxCardSize && (err != nil || again != c) {
			t.Fatalf("%+v comes back as %+v, %v", c, again, err)
		}
	})
}

// recording is a connection on which all that will arrive has arrived.
type recording struct {
	net.Conn
	in io.Reader
}

func (r recording) Read(p []byte) (int, error) { return r.in.Read(p) }
func (recording) RemoteAddr() net.Addr         { return nil }
func (recording) SetDeadline(time.Time) error  { return nil }

// FuzzPackets wants every whole packet of a link passed on, and nothing else.
func FuzzPackets(f *testing.F) {
	f.Add([]byte("\x00\x04ping\x00\x00\x00\x03ack"))
	f.Add([]byte("\x00\x01a\xff\xffcut short"))
	f.Fuzz(func(t *testing.T, wire []byte) {
		link := &transport{ctx: t.Context(), packets: make(chan *memberlist.Packet, len(wire))}
		link.receive(recording{in: bytes.NewReader(append([]byte{carriesPackets}, wire...))})
		close(link.packets)
		var passed []byte
		for packet := range link.packets {
			passed = append(binary.BigEndian.AppendUint16(passed, uint16(len(packet.Buf))), packet.Buf...)
		}
		rest, ok := bytes.CutPrefix(wire, passed)
		if !ok || (len(rest) >= 2 && int(binary.BigEndian.Uint16(rest)) <= len(rest)-2) {
			t.Fatalf("of %q, %q was passed on", wire, passed)
		}
	})
}
