package transfer

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"testing"

	"google.golang.org/protobuf/encoding/protodelim"

	"github.com/rangestore/rangestore/internal/statepb"
	"github.com/rangestore/rangestore/kv"
)

// FuzzReadBackup overwrites a part of a backup, and cuts or extends it. Package
// fsm fuzzes what is behind the checksum.
func FuzzReadBackup(f *testing.F) {
	out := bytes.NewBufferString(BackupHeader)
	write := func(frame *statepb.Frame) {
		if _, err := protodelim.MarshalTo(out, frame); err != nil {
			f.Fatal(err)
		}
	}
	write(&statepb.Frame{Meta: &statepb.Meta{Version: 1, StoreId: "s", Lsn: 7}})
	write(&statepb.Frame{Keys: [][]byte{[]byte("key")}, Values: [][]byte{[]byte("value")}})
	sum := sha256.Sum256(out.Bytes()[len(BackupHeader):])
	write(&statepb.Frame{End: sum[:]})
	sound := out.Bytes()

	f.Add(byte(0), byte(0), []byte{})
	f.Add(byte(len(backupMagic)), byte(1), []byte{2})
	f.Add(byte(len(BackupHeader)), byte(1), []byte{0xff, 0xff, 0xff, 0xff, 0x7f})
	f.Add(byte(30), byte(255), []byte{})
	f.Add(byte(len(sound)), byte(0), []byte{0})
	f.Fuzz(func(t *testing.T, at, drop byte, insert []byte) {
		start, end := min(int(at), len(sound)), min(int(at)+int(drop), len(sound))
		backup := bytes.Join([][]byte{sound[:start], insert, sound[end:]}, nil)
		var values []byte
		meta, err := ReadBackup(bytes.NewReader(backup), func(frame *statepb.Frame) error {
			values = append(values, bytes.Join(frame.Values, nil)...)
			return nil
		})
		switch {
		case err == nil && (meta.Lsn != 7 || string(values) != "value"):
			t.Fatalf("%q passes, as %v with %q", backup, meta, values)
		case err != nil && bytes.Equal(backup, sound):
			t.Fatal(err)
		case err != nil && !errors.Is(err, kv.ErrDamaged) && !errors.Is(err, kv.ErrVersion):
			t.Fatalf("unclassified error: %v", err)
		}
	})
}
