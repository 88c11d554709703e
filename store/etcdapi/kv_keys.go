package etcdapi

import (
	"bytes"

	"go.etcd.io/etcd/api/v3/mvccpb"

	"github.com/rangestore/rangestore/internal/convert"
	"github.com/rangestore/rangestore/internal/reserved"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

// spanOf returns the keys that etcd means by a key and a range end. If no user's
// key can be among them, the span ends where it starts.
func spanOf(key, rangeEnd []byte) *kvpb.Span {
	switch {
	case reserved.Is(key):
		nowhere := []byte(kv.Reserved[:1])
		return &kvpb.Span{Start: nowhere, End: nowhere}
	case len(rangeEnd) == 0:
		return convert.SpanPB(kv.Only(key))
	case string(rangeEnd) == "\x00":
		return &kvpb.Span{Start: key}
	case bytes.Compare(rangeEnd, key) < 0:
		return &kvpb.Span{Start: key, End: key}
	}
	return &kvpb.Span{Start: key, End: rangeEnd}
}

// isOneKey reports whether an operation on the key can stand for one on its span.
func isOneKey(key, rangeEnd []byte) bool { return len(rangeEnd) == 0 && !reserved.Is(key) }

func keyValue(item *kvpb.Item) *mvccpb.KeyValue {
	return &mvccpb.KeyValue{
		Key: item.Key, Value: item.Value, Lease: int64(item.Session),
		CreateRevision: int64(item.CreateLsn), ModRevision: int64(item.ModLsn), Version: int64(item.Version),
	}
}
