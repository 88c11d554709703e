package fsm

import (
	"cmp"
	"container/list"
	"fmt"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/rangestore/rangestore/internal/statepb"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

// Bounds on request memory. Past one of them the client that has been silent
// longest is forgotten, and must register again.
const (
	maxClients      = 10_000
	maxClientIdle   = time.Hour
	maxAnswers      = 256 << 10
	maxAnswersSize  = 256 << 20
	maxSequenceSpan = 64 << 10 // above one client's floor
)

// memory remembers the answers that clients may still ask for again.
//
// Client ids are handed out here and never reused, and a client's floor only
// rises. So a request from a known client, at or above its floor and without an
// answer, is new; any other without an answer is forgotten, and must not run.
type memory struct {
	clients map[uint64]*client
	byUse   list.List // of *client, least recently used first
	edited  []*client

	answers, size int // over all chunks
}

type client struct {
	id     uint64
	stored *statepb.Client
	inUse  *list.Element
	edited bool

	chunks   []*chunk
	answered map[uint64]*chunk // by sequence
	// filling is the last chunk, until its batch commits.
	filling *chunk
}

// chunk is the answers that a client got in one batch. They are stored and freed
// together, because a Pebble key for each would double the cost of a small write.
type chunk struct {
	sequences []uint64
	highest   uint64
	size      int
	responses [][]byte // only while filling; afterwards on disk
}

func (c *client) chunkKey(ch *chunk) []byte { return stateKey(spaceAnswers, c.id, ch.sequences[0]) }

func newMemory() *memory { return &memory{clients: map[uint64]*client{}} }

func (m *memory) read(r *reader) {
	for key, data := range r.entries(spaceSpan(spaceClients)) {
		r.decode(data, m.add(keyNumber(key, 0)).stored)
	}
	byUse := func(a, b *client) int { return cmp.Compare(a.stored.Use, b.stored.Use) }
	for _, c := range slices.SortedFunc(maps.Values(m.clients), byUse) {
		m.byUse.MoveToBack(c.inUse)
	}
	for key, data := range r.entries(spaceSpan(spaceAnswers)) {
		answers, ch, c := new(statepb.Answers), new(chunk), m.clients[keyNumber(key, 0)]
		if !r.decode(data, answers) || c == nil || !wellFormedAnswers(answers) {
			r.fail(fmt.Errorf("%w: the remembered answers of client %d are malformed", kv.ErrDamaged, keyNumber(key, 0)))
			return
		}
		c.chunks = append(c.chunks, ch)
		for i, sequence := range answers.Sequences {
			m.index(c, ch, sequence, len(answers.Responses[i]))
		}
	}
}

func wellFormedAnswers(answers *statepb.Answers) bool {
	return len(answers.Sequences) > 0 && len(answers.Sequences) == len(answers.Responses)
}

func (m *memory) add(id uint64) *client {
	c := &client{id: id, stored: new(statepb.Client), answered: map[uint64]*chunk{}}
	c.inUse = m.byUse.PushBack(c)
	m.clients[id] = c
	return c
}

func (m *memory) register(owner uint64, meta *statepb.Meta) uint64 {
	meta.LastClient++
	c := m.add(meta.LastClient)
	c.stored.Owner = owner
	m.touch(c, meta)
	return meta.LastClient
}

// use returns the client of a request, or nil if the request is forgotten.
func (m *memory) use(req *kvpb.Request, meta *statepb.Meta) *client {
	c := m.clients[req.Client]
	if c == nil || req.Sequence < c.stored.Floor {
		return nil
	}
	c.stored.Floor = max(c.stored.Floor, min(req.Floor, req.Sequence), req.Sequence-min(req.Sequence, maxSequenceSpan))
	m.touch(c, meta)
	return c
}

func (m *memory) touch(c *client, meta *statepb.Meta) {
	meta.Uses++
	c.stored.Use, c.stored.TimeUnixMicro = meta.Uses, meta.TimeUnixMicro
	m.byUse.MoveToBack(c.inUse)
	if !c.edited {
		c.edited, m.edited = true, append(m.edited, c)
	}
}

// recall returns the first answer to a sequence, or nil if it has had none.
func (c *client) recall(sequence uint64, r *reader) *kvpb.Response {
	ch := c.answered[sequence]
	if ch == nil {
		return nil
	}
	resp, answers := new(kvpb.Response), &statepb.Answers{Responses: ch.responses}
	if ch != c.filling {
		r.load(c.chunkKey(ch), answers)
	}
	if len(answers.Responses) != len(ch.sequences) {
		r.fail(fmt.Errorf("%w: the answer to request %d of client %d is gone", kv.ErrDamaged, sequence, c.id))
		return resp
	}
	r.decode(answers.Responses[slices.Index(ch.sequences, sequence)], resp)
	return resp
}

func (m *memory) remember(c *client, sequence uint64, resp *kvpb.Response, b *batch) {
	encoded, err := proto.Marshal(resp)
	b.reader.fail(err)
	if c.filling == nil {
		c.filling = new(chunk)
		c.chunks = append(c.chunks, c.filling)
	}
	c.filling.responses = append(c.filling.responses, encoded)
	m.index(c, c.filling, sequence, len(encoded))
	b.size += int64(len(encoded))
}

func (m *memory) index(c *client, ch *chunk, sequence uint64, size int) {
	c.answered[sequence] = ch
	ch.sequences, ch.highest = append(ch.sequences, sequence), max(ch.highest, sequence)
	ch.size += size
	m.answers++
	m.size += size
}

// write stores what the batch added, and frees what is no longer needed.
func (m *memory) write(b *batch) {
	for _, c := range m.edited {
		if ch := c.filling; ch != nil {
			b.store(c.chunkKey(ch), &statepb.Answers{Sequences: ch.sequences, Responses: ch.responses})
			ch.responses, c.filling = nil, nil
		}
		m.free(c, b, func(ch *chunk) bool { return ch.highest < c.stored.Floor })
		b.store(stateKey(spaceClients, c.id), c.stored)
		c.edited = false
	}
	m.edited = nil

	for m.byUse.Len() > 0 {
		c := m.byUse.Front().Value.(*client)
		idle := b.meta.TimeUnixMicro-c.stored.TimeUnixMicro > maxClientIdle.Microseconds()
		if !idle && len(m.clients) <= maxClients && m.answers <= maxAnswers && m.size <= maxAnswersSize {
			return
		}
		m.free(c, b, func(*chunk) bool { return true })
		b.delete(stateKey(spaceClients, c.id))
		m.byUse.Remove(c.inUse)
		delete(m.clients, c.id)
	}
}

func (m *memory) free(c *client, b *batch, unneeded func(*chunk) bool) {
	c.chunks = slices.DeleteFunc(c.chunks, func(ch *chunk) bool {
		if !unneeded(ch) {
			return false
		}
		for _, sequence := range ch.sequences {
			delete(c.answered, sequence)
		}
		m.answers -= len(ch.sequences)
		m.size -= ch.size
		b.delete(c.chunkKey(ch))
		return true
	})
}
