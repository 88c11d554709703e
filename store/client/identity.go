package client

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

// window bounds how far sequences run ahead of the floor, well within what the
// store remembers. When it is full, commands wait for the oldest to end.
const window = 1 << 15

var errWindowFull = fmt.Errorf("%w: %d commands were started since the oldest unanswered one", kv.ErrOverloaded, window)

// identity is a client id with the sequences issued under it.
type identity struct {
	id uint64

	mu sync.Mutex
	// Invariant: floor <= next <= floor+window, and every sequence below floor
	// has ended. Ended has a bit for each sequence in [floor, next).
	floor, next uint64
	ended       [window / 64]uint64
}

func newIdentity(id uint64) *identity { return &identity{id: id, floor: 1, next: 1} }

// begin issues a sequence, unless the window is full.
func (id *identity) begin() (sequence, floor uint64, ok bool) {
	id.mu.Lock()
	defer id.mu.Unlock()
	if id.next-id.floor == window {
		return 0, 0, false
	}
	id.next++
	return id.next - 1, id.floor, true
}

// end notes that nobody waits for sequence any more.
func (id *identity) end(sequence uint64) {
	id.mu.Lock()
	defer id.mu.Unlock()
	word, bit := id.slot(sequence)
	*word |= bit
	for word, bit = id.slot(id.floor); *word&bit != 0; word, bit = id.slot(id.floor) {
		*word &^= bit
		id.floor++
	}
}

func (id *identity) slot(sequence uint64) (word *uint64, bit uint64) {
	return &id.ended[sequence%window/64], 1 << (sequence % 64)
}

// identityCache registers on the first command, so that a client that only
// reads writes nothing, and again if the store has forgotten the id.
type identityCache struct {
	current     atomic.Pointer[identity]
	registering chan struct{} // a lock that a context can give up on
}

func (ic *identityCache) get(ctx context.Context, command *call) (*identity, error) {
	if id := ic.current.Load(); id != nil {
		return id, nil
	}
	select {
	case ic.registering <- struct{}{}:
		defer func() { <-ic.registering }()
	case <-ctx.Done():
		return nil, command.interrupted(ctx)
	}
	if id := ic.current.Load(); id != nil {
		return id, nil
	}
	register := call{
		retry: retry{client: command.client}, lease: command.lease,
		req: &kvpb.Request{Op: &kvpb.Request_Register{Register: &kvpb.Register{}}},
	}
	resp, err := register.run(ctx)
	if err != nil {
		return nil, err
	}
	id := newIdentity(resp.GetClient())
	ic.current.Store(id)
	return id, nil
}

func (ic *identityCache) forget(id *identity) { ic.current.CompareAndSwap(id, nil) }
