package fsm

import (
	"slices"
	"sync"

	"google.golang.org/protobuf/proto"

	"github.com/rangestore/rangestore/internal/convert"
	"github.com/rangestore/rangestore/internal/statepb"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

// maxRefusals is how many fences are remembered. The longest unseen goes first.
const maxRefusals = 64

// refusals remembers the fences that transactions were lately refused for. It is
// there for people to look at: it is not stored, and nothing is decided by it.
// A fence has one place, so one persistent owner cannot push out the others.
type refusals struct {
	mu     sync.Mutex
	latest []refusal // first
}

type refusal struct {
	fence kv.Fence
	count uint64
	time  int64
	rng   *kvpb.Range
}

func (rs *refusals) add(r refusal) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if i := slices.IndexFunc(rs.latest, func(old refusal) bool { return old.fence == r.fence }); i >= 0 {
		r.count += rs.latest[i].count
		rs.latest = slices.Delete(rs.latest, i, i+1)
	}
	rs.latest = slices.Insert(rs.latest[:min(len(rs.latest), maxRefusals-1)], 0, r)
}

// noteRefusal remembers those of a refused transaction's fences that are stale.
func (b *batch) noteRefusal(carried []*kvpb.Fence) {
	noted := 0
	for _, fence := range carried {
		if _, err := b.ranges.leasedBy(fence); err == nil {
			continue
		}
		r := refusal{fence: convert.Fence(fence), count: 1, time: b.meta.TimeUnixMicro}
		if rng := b.ranges.heirOf(fence.GetRangeId()); rng != nil {
			r.rng = describe(rng)
		}
		b.refusals.add(r)
		if noted++; noted == maxRefusals {
			return
		}
	}
}

// heirOf returns the live range that has the first key of a live or retired one,
// or nil if the id is unknown.
func (t table) heirOf(id uint64) *statepb.Range {
	if r := t.get(id); r != nil {
		return t.holding(r.Start)
	}
	return nil
}

// Refusals returns the fences that transactions were lately refused for, the
// latest first. It knows only of the entries applied since the machine was opened.
func (m *Machine) Refusals() []*kvpb.Refusal {
	m.refusals.mu.Lock()
	defer m.refusals.mu.Unlock()
	return convert.Each(m.refusals.latest, func(r refusal) *kvpb.Refusal {
		return &kvpb.Refusal{Fence: convert.FencePB(r.fence), Count: r.count, TimeUnixMicro: r.time, Range: proto.CloneOf(r.rng)}
	})
}
