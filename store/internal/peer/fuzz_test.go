package peer

import (
	"bytes"
	"testing"
)

func FuzzHello(f *testing.F) {
	for _, h := range []hello{
		{Kind: kindRaft, From: "b", To: "a", Store: "s", Timeline: 1},
		{Kind: kindRPC, From: "b", To: "a", Store: "s", Timeline: 2},
		{Kind: kindSurvey, From: "b"},
		{Secured: true},
	} {
		var wire bytes.Buffer
		if err := writeHello(&wire, h); err != nil {
			f.Fatal(err)
		}
		f.Add(append(wire.Bytes(), "what follows"...))
	}
	f.Add([]byte(magic + "\x01\xff\xff"))
	f.Add([]byte("GET / HTTP/1.1\r\n\r\n"))
	f.Fuzz(func(t *testing.T, wire []byte) {
		in := bytes.NewReader(wire)
		call, err := readHello(in)
		read := len(wire) - in.Len()
		if read > headerSize+maxHelloSize {
			t.Fatalf("read %d bytes of a stranger's", read)
		}
		if err != nil {
			return
		}
		if _, err := readHello(bytes.NewReader(wire[:read-1])); err == nil {
			t.Fatal("read past the hello")
		}
		answer := hello{Kind: call.Kind, From: "a", Store: "s", Timeline: 1}
		ours := call.To == "a" && call.Store == "s" && call.Timeline == 1
		if admit(call, answer) == nil && call.Kind != kindSurvey && !ours {
			t.Fatalf("%+v is admitted by %+v", call, answer)
		}
		var again bytes.Buffer
		must(t, writeHello(&again, call))
		if again.Len() > headerSize+maxHelloSize {
			return // escapes have made it longer
		}
		if got, err := readHello(&again); err != nil || got != call {
			t.Fatalf("%+v comes back as %+v, %v", call, got, err)
		}
	})
}
