package fsm

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/rangestore/rangestore/kv"
)

func TestDigestsFindDamageBehindTheCache(t *testing.T) {
	t.Parallel()
	m := newMember(t)
	m.must(txnReq(putOp("k", []byte("v"))))
	check(t, m.db.Flush())
	v := m.View()
	defer v.Close()
	_, err := v.Digests(t.Context())
	check(t, err)

	tables, err := filepath.Glob(filepath.Join(m.dir, "*.sst"))
	check(t, err)
	table := tables[len(tables)-1]
	data, err := os.ReadFile(table)
	check(t, err)
	data[0] ^= 1
	check(t, os.WriteFile(table, data, 0o600))
	_, err = v.Digests(t.Context())
	wantError(t, err, kv.ErrDamaged, table)
	<-m.Failed()
}
