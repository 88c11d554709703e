package owner_test

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store/owner"
	"github.com/rangestore/rangestore/store/storetest"
)

var churnSeed = flag.Uint64("seed", 0, "the seed of TestChurn's steps; 0 picks one")

// TestChurn takes each step while the group is still dealing with the last.
func TestChurn(t *testing.T) {
	e := newEnv(t, storetest.Options{})
	seed := *churnSeed
	if seed == 0 {
		seed = rand.Uint64()
	}
	t.Logf("replay with -run TestChurn -seed %d", seed)
	random := rand.New(rand.NewPCG(seed, 0))
	e.opts.Standby, e.abrupt = random.IntN(2) == 0, true
	members := []*member{e.join("0"), e.join("1"), e.join("2")}
	load := e.startLoad(slices.Clone(members)...)
	defer load.stop()

	for step := range 20 {
		i, key := random.IntN(len(members)), idKey(random.IntN(100))
		m := members[i]
		var err error
		switch action := random.IntN(6); action {
		case 0, 1:
			if action == 0 {
				check(t, m.Leave(e.ctx))
			} else {
				check(t, m.Close())
			}
			members[i] = e.join(fmt.Sprint(len(members) + step))
			load.add(members[i])
		case 2:
			if self, ok := e.state().Named(m.name); ok {
				check(t, e.c.EndSession(e.ctx, self.Session))
			}
		case 3:
			err = owner.Split(e.ctx, e.c, groupName, key)
		case 4:
			slot, _ := e.state().Holding(key)
			err = owner.Merge(e.ctx, e.c, groupName, slot.Span.Start)
		case 5:
			err = owner.Move(e.ctx, e.c, groupName, key, m.name)
		}
		// A request may name the first range, or an instance that is between sessions.
		if !errors.Is(err, kv.ErrInvalid) && !errors.Is(err, kv.ErrUnavailable) {
			check(t, err)
		}
	}
	e.settle(members...)
	writes := load.writes.Load()
	e.await("writes go on", func() bool { return load.writes.Load() > writes+50 })
}
