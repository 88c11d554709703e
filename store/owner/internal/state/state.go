package state

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/tidwall/btree"

	"github.com/rangestore/rangestore/kv"
)

// State is a group's records as of one LSN. Those that it hands out may be kept,
// and their bytes must not be changed.
type State struct {
	// LSN is zero until a mirror has been filled.
	LSN uint64
	// Definition is nil if there is no such group.
	Definition *Definition
	Members    map[kv.SessionID]Member
	Requests   map[kv.SessionID]Request
	Answers    map[kv.SessionID]Answer
	// Vacated is the latest LSN at which the plan's lease may have ended.
	Vacated uint64

	// Both are by the start of the span.
	slots btree.Map[string, Slot]
	marks btree.Map[string, []Mark]
	names map[string]kv.SessionID
}

func newState() *State {
	return &State{
		Members: map[kv.SessionID]Member{}, names: map[string]kv.SessionID{},
		Requests: map[kv.SessionID]Request{}, Answers: map[kv.SessionID]Answer{},
	}
}

// Named returns the member with that name.
func (s *State) Named(name string) (Member, bool) {
	m, ok := s.Members[s.names[name]]
	return m, ok
}

// Slots returns every slot, in key order.
func (s *State) Slots() []Slot { return s.slots.Values() }

// Slot returns the slot that begins at start.
func (s *State) Slot(start []byte) (Slot, bool) { return s.slots.Get(string(start)) }

// Holding returns the slot that key lies in.
func (s *State) Holding(key []byte) (slot Slot, ok bool) {
	s.slots.Descend(string(key), func(_ string, last Slot) bool {
		slot, ok = last, last.Span.Contains(key)
		return false
	})
	return slot, ok
}

// About yields the marks about exactly that span.
func (s *State) About(span kv.Span) iter.Seq[Mark] {
	return func(yield func(Mark) bool) {
		marks, _ := s.marks.Get(string(span.Start))
		for _, m := range marks {
			if m.Span.Equal(span) && !yield(m) {
				return
			}
		}
	}
}

// Marks yields those of [State.About] that are of one kind.
func (s *State) Marks(kind Kind, span kv.Span) iter.Seq[Mark] {
	return func(yield func(Mark) bool) {
		for m := range s.About(span) {
			if m.Kind == kind && !yield(m) {
				return
			}
		}
	}
}

// Mark returns one session's mark about exactly that span.
func (s *State) Mark(kind Kind, span kv.Span, id kv.SessionID) (Mark, bool) {
	for m := range s.Marks(kind, span) {
		if m.Session == id {
			return m, true
		}
	}
	return Mark{}, false
}

// Server returns the [Serving] mark for key. Where a replaced owner has yet to
// withdraw its own, the later epoch counts.
func (s *State) Server(key []byte) (server Mark, ok bool) {
	s.marks.Descend(string(key), func(_ string, marks []Mark) bool {
		server, ok = latestServing(marks)
		return !ok
	})
	return server, ok && server.Span.Contains(key)
}

// Servers returns the [Serving] marks that count, in key order.
func (s *State) Servers() (servers []Mark) {
	s.marks.Scan(func(_ string, marks []Mark) bool {
		if m, ok := latestServing(marks); ok {
			servers = append(servers, m)
		}
		return true
	})
	return servers
}

func latestServing(marks []Mark) (latest Mark, ok bool) {
	for _, m := range marks {
		if m.Kind == Serving && m.Fence.Epoch >= latest.Fence.Epoch {
			latest, ok = m, true
		}
	}
	return latest, ok
}

// apply takes one change of the key called name within the group's state, and
// notes it in changes. It ignores keys that it does not know.
func (s *State) apply(name string, c kv.Change, changes *Changes) (err error) {
	if name == definitionKey {
		if s.Definition = nil; !c.Deleted {
			s.Definition, err = decodeDefinition(c.Item)
		}
	} else if start, ok := strings.CutPrefix(name, slotKeys); ok {
		changes.touch(start)
		err = s.applySlot(start, c)
	} else if rest, ok := strings.CutPrefix(name, markKeys); ok && len(rest) > sessionSize {
		start := rest[1+sessionSize:]
		changes.touch(start)
		err = s.applyMark(start, Mark{Kind: Kind(rest[0]), Session: sessionAt(rest[1:])}, c)
	} else if member, ok := strings.CutPrefix(name, memberKeys); ok {
		changes.Members = true
		delete(s.Members, s.names[member])
		if delete(s.names, member); !c.Deleted {
			s.names[member] = c.Session
			err = update(s.Members, c.Session, Member{}, c)
		}
	} else if id, ok := strings.CutPrefix(name, requestKeys); ok && len(id) == sessionSize {
		err = update(s.Requests, sessionAt(id), Request{LSN: c.ModLSN}, c)
	} else if id, ok := strings.CutPrefix(name, answerKeys); ok && len(id) == sessionSize {
		err = update(s.Answers, sessionAt(id), Answer{}, c)
	}
	return err
}

func (s *State) applySlot(start string, c kv.Change) error {
	if c.Deleted {
		s.slots.Delete(start)
		return nil
	}
	var slot Slot
	err := decode(c.Item, &slot)
	s.slots.Set(start, slot)
	return err
}

func (s *State) applyMark(start string, mark Mark, c kv.Change) (err error) {
	marks, _ := s.marks.Get(start)
	marks = slices.DeleteFunc(marks, func(m Mark) bool { return m.Kind == mark.Kind && m.Session == mark.Session })
	if !c.Deleted {
		err = decode(c.Item, &mark)
		marks = append(marks, mark)
	}
	if len(marks) == 0 {
		s.marks.Delete(start)
	} else {
		s.marks.Set(start, marks)
	}
	return err
}

func update[R record](records map[kv.SessionID]R, id kv.SessionID, r R, c kv.Change) error {
	if c.Deleted {
		delete(records, id)
		return nil
	}
	err := decode(c.Item, &r)
	records[id] = r
	return err
}

func decode[R record](item kv.Item, r *R) error {
	if err := json.Unmarshal(item.Value, r); err != nil {
		return fmt.Errorf("%w: the group's record %.128q is malformed: %w", kv.ErrDamaged, item.Key, err)
	}
	return nil
}

func sessionAt(key string) kv.SessionID {
	return kv.SessionID(binary.BigEndian.Uint64([]byte(key[:sessionSize])))
}

// without returns a copy of s that lacks the records whose keys lie in spans.
func (s *State) without(spans []kv.Span, k Keys) *State {
	stays := func(key []byte) bool {
		return !slices.ContainsFunc(spans, func(span kv.Span) bool { return span.Contains(key) })
	}
	rest := newState()
	if stays(k.Definition()) {
		rest.Definition = s.Definition
	}
	for id, m := range s.Members {
		if stays(k.Member(m.Name)) {
			rest.Members[id], rest.names[m.Name] = m, id
		}
	}
	for id, r := range s.Requests {
		if stays(k.key(requestKeys, session(id))) {
			rest.Requests[id] = r
		}
	}
	for id, a := range s.Answers {
		if stays(k.answer(id)) {
			rest.Answers[id] = a
		}
	}
	for start, slot := range s.slots.Scan {
		if stays(k.key(slotKeys + start)) {
			rest.slots.Set(start, slot)
		}
	}
	for start, marks := range s.marks.Scan {
		if marks = slices.DeleteFunc(slices.Clone(marks), func(m Mark) bool { return !stays(k.mark(m)) }); len(marks) > 0 {
			rest.marks.Set(start, marks)
		}
	}
	return rest
}
