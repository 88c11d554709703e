package fsm

import (
	"bytes"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/rangestore/rangestore/internal/statepb"
	"github.com/rangestore/rangestore/kv/kvpb"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed of TestModel")
	seedCount = flag.Uint64("seeds", 6, "how many seeds TestModel runs")
)

const entriesPerSeed = 300

// TestModel applies a random log to the model and to three members, which lag,
// sweep, restart, crash and catch each other up as they go.
func TestModel(t *testing.T) {
	seeds := *seedCount
	if testing.Short() {
		seeds = 1
	}
	for seed := *firstSeed; seed < *firstSeed+seeds; seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			s := newSimulation(t, seed)
			defer func() {
				if t.Failed() {
					t.Logf("failed at entry %d; replay with: go test ./fsm -run TestModel -seed %d -seeds 1", len(s.log), seed)
				}
			}()
			for range entriesPerSeed {
				s.propose(s.randomEntry())
				s.checkReads(s.members[0])
				s.disturb()
			}
			s.finish()
		})
	}
}

type simulation struct {
	*dice
	t   *testing.T
	log []loggedEntry
	// members[0] has applied the whole log. The others lag.
	members []*member

	term     uint64
	now      time.Time
	recounts []*statepb.Recount // measured, and not yet proposed
	// trimOdds differs by seed, so that some runs keep long histories.
	trimOdds int

	// watcher is of the spans of watched, and was last asked at its LSN.
	watcher *Watcher
	watched Question
}

type loggedEntry struct {
	term      uint64
	data      []byte
	responses []*kvpb.Response
}

func newSimulation(t *testing.T, seed uint64) *simulation {
	return &simulation{
		dice: &dice{Rand: rand.New(rand.NewPCG(seed, 0)), model: newModel(), sequences: map[uint64]uint64{}},
		t:    t, members: repeat(3, func(int) *member { return newMember(t) }),
		term: 1, now: time.Unix(1_000_000, 0), trimOdds: []int{2, 5, 15}[seed%3],
	}
}

func (s *simulation) randomEntry() *statepb.Entry {
	entry := &statepb.Entry{Requests: repeat(s.IntN(6), func(int) *kvpb.Request { return s.request() })}
	if s.oneIn(10) {
		entry.Expiries = repeat(1+s.IntN(2), func(int) *statepb.Expiry { return s.expiry() })
	}
	if s.oneIn(s.trimOdds) {
		entry.Trims = repeat(1+s.IntN(3), func(int) *statepb.Trim { return s.trim() })
	}
	if s.oneIn(10 * s.trimOdds) {
		before := pick(s.dice, time.Time{}, s.now.Add(-time.Duration(s.IntN(60))*time.Second))
		entry.Trims = append(entry.Trims, s.members[0].planTrims(before, pick[int64](s.dice, 2<<10, 64<<10, 1<<30))...)
	}
	if s.oneIn(4) {
		entry.Recounts, s.recounts = s.recounts, s.recount()
	}
	return entry
}

func (s *simulation) recount() []*statepb.Recount {
	v := s.members[0].View()
	defer v.Close()
	recounts, err := v.Recount(s.t.Context())
	check(s.t, err)
	return recounts
}

func (s *simulation) propose(entry *statepb.Entry) {
	leader := s.members[0]
	s.now = s.now.Add(time.Duration(s.IntN(1200)-200) * time.Millisecond) // clocks also go back
	leader.now = s.now
	logged := loggedEntry{term: s.term, data: leader.encode(entry)}
	outcome, err := leader.Apply(uint64(len(s.log))+1, s.term, logged.data)
	check(s.t, err)
	logged.responses = outcome.Responses
	s.log = append(s.log, logged)

	want := s.model.apply(s.term, entry)
	if len(outcome.Responses) != len(want) {
		s.t.Fatalf("got %d responses, want %d", len(outcome.Responses), len(want))
	}
	for i, req := range entry.Requests {
		s.wantResponse(req, outcome.Responses[i], want[i])
	}
}

// replay applies the log to m through an index, from a little before where m is.
func (s *simulation) replay(m *member, through uint64) {
	applied := m.Meta().RaftIndex
	for index := max(applied, 2) - 1; index <= through; index++ {
		logged := s.log[index-1]
		outcome, err := m.Apply(index, logged.term, logged.data)
		check(s.t, err)
		if index <= applied {
			logged.responses = nil
		}
		wantEqual(s.t, fmt.Sprint("replayed responses of entry ", index), outcome.Responses, logged.responses)
	}
}

// between returns an index that from has applied or will, and to has applied.
func (s *simulation) between(from, to *member) uint64 {
	low, high := from.Meta().RaftIndex, to.Meta().RaftIndex
	return low + s.Uint64N(high-low+1)
}

func (s *simulation) disturb() {
	leader, m := s.members[0], pick(s.dice, s.members...)
	switch n := s.IntN(100); {
	case n < 15:
		m.sweep()
	case n < 18:
		s.replay(m, s.between(m, leader))
	case n < 20:
		check(s.t, m.Flush())
	case n < 21:
		index := m.Meta().RaftIndex
		if m.restart(); m.Meta().RaftIndex != index {
			s.t.Fatalf("a restart went from entry %d to %d", index, m.Meta().RaftIndex)
		}
	case n < 23:
		durable, err := m.DurableIndex()
		check(s.t, err)
		index := m.Meta().RaftIndex
		if m.crash(); m.Meta().RaftIndex < durable {
			s.t.Fatalf("a crash went back to entry %d, and %d was durable", m.Meta().RaftIndex, durable)
		}
		s.replay(m, index)
	case n < 30:
		s.catchUp(pick(s.dice, s.members[1:]...))
	}
}

// catchUp brings m to where another member is by a transfer. If that is the end
// of the log, m may become the leader.
func (s *simulation) catchUp(m *member) {
	if s.oneIn(10) {
		check(s.t, m.Close())
		m.open(s.t.TempDir())
	}
	source := pick(s.dice, s.members...)
	if source == m || source.Meta().RaftIndex < m.Meta().RaftIndex {
		source = s.members[0]
	}
	received, err := m.Receive(bytes.NewReader(source.transferTo(m.cursor())))
	check(s.t, err)
	if s.oneIn(3) {
		s.replay(m, s.between(m, source))
		m.sweep()
	}
	check(s.t, m.Install(received))
	check(s.t, received.Close())
	if s.oneIn(8) {
		m.crash() // an install is durable
	}
	m.wantSameAs(source)
	if source == s.members[0] && s.oneIn(2) {
		s.members[slices.Index(s.members, m)], s.members[0] = source, m
		s.term++
	}
}

// finish checks that all members agree, and that nothing is left of history
// once it is all trimmed.
func (s *simulation) finish() {
	s.propose(&statepb.Entry{Recounts: s.recount()})
	everything := new(statepb.Entry)
	for _, r := range s.model.ranges {
		everything.Trims = append(everything.Trims, &statepb.Trim{RangeId: r.id, Lsn: r.lsn})
	}
	s.Shuffle(len(everything.Trims), func(i, j int) {
		everything.Trims[i], everything.Trims[j] = everything.Trims[j], everything.Trims[i]
	})
	for _, entry := range []*statepb.Entry{{}, everything} {
		s.propose(entry)
		for _, m := range s.members {
			s.replay(m, uint64(len(s.log)))
			m.wantSameAs(s.members[0])
			m.sweep()
			for range 10 {
				s.checkReads(m)
			}
		}
	}
	attached := 0
	for _, item := range s.model.keys() {
		attached += int(min(item.Session, 1))
	}
	for _, m := range s.members {
		for _, r := range m.listRanges() {
			if r.Estimated || r.HistoryBytes != 0 {
				s.t.Errorf("after a recount and a full trim: %v", r)
			}
		}
		for space, want := range map[byte]int{
			spaceVersions: len(s.model.keys()), spaceRecords: 0, spaceSessionKeys: attached, spaceRanges: len(m.listRanges()) + 1,
		} {
			if got := m.stored(space); got != want {
				s.t.Errorf("space %q has %d entries on disk, want %d", space, got, want)
			}
		}
	}
}
