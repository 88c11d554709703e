package fsm

import "github.com/rangestore/rangestore/kv/kvpb"

// slabSize is the most that items share, and so what keeping one can keep alive.
const slabSize = 32 << 10

// pageBuilder gathers a scan's items, with few allocations.
type pageBuilder struct {
	keysOnly bool
	items    []*kvpb.Item
	size     int

	// Room for further items and values. Each slab grows with the page.
	spare  []kvpb.Item
	values []byte
}

func (p *pageBuilder) full() bool { return p.size >= pageSize }

// add keeps v's key, and copies its value.
func (p *pageBuilder) add(v version) {
	if len(p.spare) == 0 {
		p.spare = make([]kvpb.Item, min(1+len(p.items), 64))
	}
	item := &p.spare[0]
	p.spare, p.items = p.spare[1:], append(p.items, item)
	item.Key, item.CreateLsn, item.ModLsn, item.Version, item.Session = v.key, v.createLSN, v.modLSN, v.version, v.session
	if n := len(v.value); !p.keysOnly && n > 0 {
		if len(p.values) < n {
			p.values = make([]byte, max(n, min(p.size, slabSize)))
		}
		item.Value, p.values = p.values[:n:n], p.values[n:]
		copy(item.Value, v.value)
	}
	p.size += len(item.Key) + len(item.Value) + itemOverhead
}
