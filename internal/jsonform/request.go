package jsonform

import (
	"io"

	"github.com/rangestore/rangestore/kv"
)

// readObject reads a document that is one object, as strictly as [ReadTxn] says.
func readObject[T any](r io.Reader, read func(*object) T) (none T, err error) {
	raw, err := readDocument(r)
	if err != nil {
		return none, err
	}
	o, err := newObject("", raw)
	if err != nil {
		return none, err
	}
	value := read(o)
	if err := o.finish(); err != nil {
		return none, err
	}
	return value, nil
}

// ReadKey reads an object with a key.
func ReadKey(r io.Reader) ([]byte, error) {
	return readObject(r, func(o *object) []byte { return o.requiredBytes("key") })
}

// ReadSpan reads an object with a prefix, or a start and an end.
func ReadSpan(r io.Reader) (kv.Span, error) { return readObject(r, requiredSpan) }

// ReadCuts reads an object with a key or a span, and returns the boundaries that
// set it apart. The ends of the key space need none.
func ReadCuts(r io.Reader) ([][]byte, error) {
	return readObject(r, func(o *object) (cuts [][]byte) {
		key, span := readTarget(o)
		if span == nil {
			return [][]byte{key}
		}
		for _, bound := range [][]byte{span.Start, span.End} {
			if len(bound) > 0 && string(bound) != kv.Reserved {
				cuts = append(cuts, bound)
			}
		}
		return cuts
	})
}

// ReadHolder reads an object with a session's id.
func ReadHolder(r io.Reader) (kv.SessionID, error) { return readObject(r, requiredSession) }

// Claim asks that a session lease a span.
type Claim struct {
	Session kv.SessionID
	Span    kv.Span
}

// ReadClaim reads an object with a session's id and a span.
func ReadClaim(r io.Reader) (Claim, error) {
	return readObject(r, func(o *object) Claim { return Claim{requiredSession(o), requiredSpan(o)} })
}

func requiredSession(o *object) kv.SessionID {
	id, ok := o.number("session")
	if !ok {
		o.fail(o.errorf(`"session" is missing`))
	}
	return kv.SessionID(id)
}

func requiredSpan(o *object) kv.Span {
	span := readSpan(o)
	if span == nil {
		o.fail(o.errorf(`give "prefix", or "start" and "end"`))
		return kv.Span{}
	}
	return *span
}
