package etcdapi

import (
	"bytes"
	"cmp"
	"slices"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/rangestore/rangestore/internal/convert"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
	"github.com/rangestore/rangestore/rangefollow"
)

// watchFragmentSize is the size that a fragment of several events stays below.
const watchFragmentSize = 2 << 20

// watchChange is one change, which every watch that is sent it shares.
type watchChange struct {
	// order is its place by LSN, and then by operation.
	order        int
	lsn          uint64
	deleted      bool
	kv, previous *mvccpb.KeyValue
}

// watchChanges are the changes of whole transactions, sorted by key so that each
// watch finds its own without looking at the others'.
type watchChanges []watchChange

func newWatchChanges(events []rangefollow.Event) watchChanges {
	var all watchChanges
	for _, event := range events {
		for _, change := range event.Changes() {
			c := watchChange{order: len(all), lsn: event.LSN, deleted: change.Deleted, kv: watchKeyValue(change.Item)}
			if change.Previous != nil && !change.PreviousValueOmitted {
				c.previous = watchKeyValue(*change.Previous)
			}
			all = append(all, c)
		}
	}
	slices.SortFunc(all, func(a, b watchChange) int { return bytes.Compare(a.kv.Key, b.kv.Key) })
	return all
}

func watchKeyValue(item kv.Item) *mvccpb.KeyValue {
	return keyValue(&kvpb.Item{
		Key: item.Key, Value: item.Value, CreateLsn: item.CreateLSN, ModLsn: item.ModLSN, Version: item.Version, Session: uint64(item.Session),
	})
}

// pick returns the events that w has yet to be sent, in the order of their writing.
func (all watchChanges) pick(w *watch) []*mvccpb.Event {
	i, _ := slices.BinarySearchFunc(all, w.span.Start, func(c watchChange, key []byte) int { return bytes.Compare(c.kv.Key, key) })
	var picked []*watchChange
	for ; i < len(all) && w.span.Contains(all[i].kv.Key); i++ {
		c := &all[i]
		if filtered := c.deleted && w.noDelete || !c.deleted && w.noPut; !filtered && c.lsn > w.at && c.lsn >= w.start {
			picked = append(picked, c)
		}
	}
	if len(picked) == 0 {
		return nil
	}
	slices.SortFunc(picked, func(a, b *watchChange) int { return cmp.Compare(a.order, b.order) })
	return convert.Each(picked, func(c *watchChange) *mvccpb.Event {
		event := &mvccpb.Event{Kv: c.kv}
		if c.deleted {
			event.Type = mvccpb.Event_DELETE
		}
		// What a write at the floor replaced lies below the floor.
		if w.previous && c.lsn > w.floor {
			event.PrevKv = c.previous
		}
		return event
	})
}

// deliver sends events as etcd groups them: those from before the watch was created
// together, and each later revision alone. It needs mu.
func (s *watchStream) deliver(w *watch, events []*mvccpb.Event) error {
	for len(events) > 0 {
		revision := max(uint64(events[0].Kv.ModRevision), w.created)
		n := 1
		for n < len(events) && uint64(events[n].Kv.ModRevision) <= revision {
			n++
		}
		if err := s.sendEvents(w, revision, events[:n]); err != nil {
			return err
		}
		events, w.active = events[n:], true
	}
	return nil
}

func (s *watchStream) sendEvents(w *watch, revision uint64, events []*mvccpb.Event) error {
	for len(events) > 0 {
		resp, n := s.response(w.id, revision), len(events)
		if w.fragment {
			resp.Fragment = true
			n = fragmentLen(resp, events)
		}
		resp.Events, resp.Fragment, events = events[:n], n < len(events), events[n:]
		if err := s.send(resp); err != nil {
			return err
		}
	}
	return nil
}

// fragmentLen returns how many events fit into resp, and at least one.
func fragmentLen(resp *pb.WatchResponse, events []*mvccpb.Event) int {
	size := proto.Size(resp)
	for i, event := range events {
		const tagSize = 1
		if size += tagSize + protowire.SizeBytes(proto.Size(event)); size >= watchFragmentSize {
			return max(i, 1)
		}
	}
	return len(events)
}
