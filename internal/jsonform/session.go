package jsonform

import (
	"io"
	"time"

	"github.com/rangestore/rangestore/kv"
)

// Session is the form of a [kv.Session].
type Session struct {
	Session        kv.SessionID `json:"session"`
	Name           string       `json:"name"`
	Metadata       *string      `json:"metadata,omitempty"`
	MetadataBase64 []byte       `json:"metadata_base64,omitempty"`
	TTLMillis      int64        `json:"ttl_ms"`
	Keys           int          `json:"keys"`
	Leases         int          `json:"leases"`
}

// SessionOf returns the form of s.
func SessionOf(s kv.Session) Session {
	form := Session{Session: s.ID, Name: s.Name, TTLMillis: s.TTL.Milliseconds(), Keys: s.Keys, Leases: s.Leases}
	form.Metadata, form.MetadataBase64 = textOrBase64(s.Metadata)
	return form
}

// ReadSession reads the name, metadata and TTL of a session that is to be opened.
func ReadSession(r io.Reader) (kv.Session, error) {
	return readObject(r, func(o *object) (s kv.Session) {
		s.Name, _ = o.text("name")
		s.Metadata, _ = o.bytes("metadata")
		least, most := kv.MinSessionTTL.Milliseconds(), kv.MaxSessionTTL.Milliseconds()
		ttl, _ := field[int64](o, "ttl_ms", "a whole number")
		if ttl < least || ttl > most {
			o.fail(o.errorf(`"ttl_ms" must be from %d to %d`, least, most))
		}
		s.TTL = time.Duration(ttl) * time.Millisecond
		return s
	})
}
