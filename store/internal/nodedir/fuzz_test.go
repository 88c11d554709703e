package nodedir

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"testing"

	"github.com/rangestore/rangestore/kv"
)

// FuzzIdentity also seals its input in an envelope, to get past the checksum.
func FuzzIdentity(f *testing.F) {
	const body = `{"node":"0123456789abcdef","store":"s","timeline":1,"founders":["0123456789abcdef"],` +
		`"peers":{"fedcba9876543210":{"name":"n2","addr":"127.0.0.1:7"}},"restoring":true,"recovery":{"base":9},"renewed":true}`
	seal := func(body []byte) []byte {
		return fmt.Appendf(nil, `{"version":1,"crc32":%d,"identity":%s}`, crc32.ChecksumIEEE(body), body)
	}
	f.Add([]byte(body), true)
	f.Add([]byte(`null`), true)
	f.Add(seal([]byte(body)), false)
	f.Add([]byte(`{"version":2}`), false)
	f.Fuzz(func(t *testing.T, file []byte, sealed bool) {
		if sealed {
			file = seal(file)
		}
		id, err := decodeIdentity(file)
		if err != nil {
			if !errors.Is(err, kv.ErrDamaged) && !errors.Is(err, kv.ErrVersion) {
				t.Fatalf("unclassified error: %v", err)
			}
			return
		}
		if id.Node == "" {
			t.Fatalf("%q names no node", file)
		}
		saved, err := id.encode()
		must(t, err)
		id, err = decodeIdentity(saved)
		must(t, err)
		if again, err := id.encode(); err != nil || !bytes.Equal(again, saved) {
			t.Fatalf("%s comes back as %s, %v", saved, again, err)
		}
	})
}
