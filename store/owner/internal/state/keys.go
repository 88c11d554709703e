package state

import (
	"encoding/binary"
	"encoding/json"
	"slices"

	"github.com/rangestore/rangestore/internal/reserved"
	"github.com/rangestore/rangestore/kv"
)

// What follows the group's name in a key. Values are JSON, and sessions are
// eight bytes, big-endian.
const (
	definitionKey = "definition"
	markKeys      = "mark/"   // kind, session, start of the span
	memberKeys    = "member/" // name
	planKeys      = "plan/"
	answerKeys    = planKeys + "answer/" // the request's session
	slotKeys      = planKeys + "slot/"   // start of the span
	requestKeys   = "request/"           // session

	sessionSize = 8
)

// Keys is the name of a group, and lays out its state. Calls that use its keys
// need a context from [reserved.Allow].
type Keys string

// All returns the span of the group's state.
func (k Keys) All() kv.Span { return reserved.Span(reserved.Group, string(k)) }

// Plan returns the span that the planner leases.
func (k Keys) Plan() kv.Span { return kv.Prefix(string(k.key(planKeys))) }

// Marks returns the span of the marks of one kind.
func (k Keys) Marks(kind Kind) kv.Span { return kv.Prefix(string(k.key(markKeys, []byte{byte(kind)}))) }

// Members returns the span of the members.
func (k Keys) Members() kv.Span { return kv.Prefix(string(k.key(memberKeys))) }

// Definition returns the key of the definition.
func (k Keys) Definition() []byte { return k.key(definitionKey) }

// Member returns the key of the member with that name.
func (k Keys) Member(name string) []byte { return k.key(memberKeys + name) }

// MaxStart returns the length of the longest key that a slot can begin at, since
// that becomes part of longer keys.
func (k Keys) MaxStart() int { return kv.MaxKeySize - len(k.mark(Mark{})) }

// PutMember stores m under its session, over any other of its name.
func (k Keys) PutMember(m Member) kv.Op { return put(k.Member(m.Name), m, m.Session) }

// PutMark stores m under its session.
func (k Keys) PutMark(m Mark) kv.Op { return put(k.mark(m), m, m.Session) }

// DeleteMark withdraws the mark with the kind, session and start of m.
func (k Keys) DeleteMark(m Mark) kv.Op { return kv.Delete(k.mark(m)) }

// PutSlot stores s, over any slot with the same start.
func (k Keys) PutSlot(s Slot) kv.Op { return put(k.key(slotKeys, s.Span.Start), s, 0) }

// DeleteSlot removes s.
func (k Keys) DeleteSlot(s Slot) kv.Op { return kv.Delete(k.key(slotKeys, s.Span.Start)) }

// PutRequest stores the one request of a session.
func (k Keys) PutRequest(id kv.SessionID, r Request) kv.Op {
	return put(k.key(requestKeys, session(id)), r, id)
}

// PutAnswer answers the request of a session.
func (k Keys) PutAnswer(id kv.SessionID, a Answer) kv.Op { return put(k.answer(id), a, 0) }

// DeleteAnswer undoes PutAnswer.
func (k Keys) DeleteAnswer(id kv.SessionID) kv.Op { return kv.Delete(k.answer(id)) }

func (k Keys) answer(id kv.SessionID) []byte { return k.key(answerKeys, session(id)) }

func (k Keys) mark(m Mark) []byte {
	return k.key(markKeys, []byte{byte(m.Kind)}, session(m.Session), m.Span.Start)
}

func (k Keys) key(prefix string, rest ...[]byte) []byte {
	return slices.Concat(k.All().Start, []byte(prefix), slices.Concat(rest...))
}

func session(id kv.SessionID) []byte { return binary.BigEndian.AppendUint64(nil, uint64(id)) }

type record interface {
	Definition | Slot | Member | Mark | Request | Answer
}

func put[R record](key []byte, r R, id kv.SessionID) kv.Op {
	value, _ := json.Marshal(r) // no record has a field that can fail
	op := kv.Put(key, value)
	op.Session = id
	return op
}

// Bounds on one of [Batches], well within those of a transaction.
const (
	batchOps  = 1000
	batchSize = 1 << 20
)

// Batches cuts puts and deletes into runs that each fit in a transaction.
func Batches(ops []kv.Op) (batches [][]kv.Op) {
	for len(ops) > 0 {
		n := 0
		for size := 0; n < min(len(ops), batchOps) && size < batchSize; n++ {
			size += len(ops[n].Key) + len(ops[n].Value)
		}
		batches, ops = append(batches, ops[:n:n]), ops[n:]
	}
	return batches
}
