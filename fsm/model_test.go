package fsm

import (
	"cmp"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/rangestore/rangestore/internal/convert"
	"github.com/rangestore/rangestore/internal/statepb"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

// model is the protocol in the plainest terms. It shares no code with the
// machine, keeps everything for ever, and finds things by looking at them all.
type model struct {
	lsn, term uint64
	now       int64
	past      []keyspace    // by LSN
	ranges    []*modelRange // every one there has been, by id - 1
	records   []*kvpb.Record
	sessions  []*modelSession // by id - 1
	clients   []*modelClient  // by id - 1

	emitted map[uint64]*kvpb.Record // by the current command, by range
}

type keyspace map[string]*kvpb.Item

type modelRange struct {
	span                                  kv.Span
	id, lsn, term, epoch, horizon, holder uint64
	records                               uint64
	guarded                               bool
	successors                            []uint64
}

type modelSession struct {
	*kvpb.OpenSession
	renewals, leaseLost uint64
	ended               bool
}

type modelClient struct {
	floor   uint64
	answers map[uint64]*kvpb.Response
}

type code = kvpb.Error_Code

const accepted = kvpb.Error_CODE_UNSPECIFIED

func newModel() *model {
	return &model{lsn: 1, past: []keyspace{{}, {}}, emitted: map[uint64]*kvpb.Record{}, ranges: []*modelRange{
		{id: 1, lsn: 1, epoch: 1, span: userKeys()},
		{id: 2, lsn: 1, epoch: 1, span: kv.Span{Start: []byte(kv.Reserved)}},
	}}
}

func (m *model) keys() keyspace { return m.past[m.lsn] }

func (k keyspace) in(span kv.Span) (items []*kvpb.Item) {
	for _, key := range slices.Sorted(maps.Keys(k)) {
		if span.Contains([]byte(key)) {
			items = append(items, k[key])
		}
	}
	return items
}

// live returns the live ranges that overlap span, in key order.
func (m *model) live(span kv.Span) (found []*modelRange) {
	for _, r := range m.ranges {
		if r.successors == nil && r.span.Overlaps(span.Clip()) {
			found = append(found, r)
		}
	}
	slices.SortFunc(found, func(a, b *modelRange) int { return slices.Compare(a.span.Start, b.span.Start) })
	return found
}

func (m *model) rangeOf(key []byte) *modelRange { return m.live(kv.Only(key))[0] }

func (m *model) session(id uint64) *modelSession {
	if id == 0 || id > uint64(len(m.sessions)) || m.sessions[id-1].ended {
		return nil
	}
	return m.sessions[id-1]
}

func (r *modelRange) fence() *kvpb.Fence {
	return &kvpb.Fence{RangeId: r.id, Term: r.term, Epoch: r.epoch}
}

func (m *model) leased(fence *kvpb.Fence) *modelRange {
	for _, r := range m.live(kv.Span{}) {
		if r.holder != 0 && proto.Equal(r.fence(), fence) {
			return r
		}
	}
	return nil
}

func (m *model) apply(term uint64, entry *statepb.Entry) (responses []*kvpb.Response) {
	m.term, m.now = term, max(m.now, entry.TimeUnixMicro)
	for _, trim := range entry.Trims {
		m.trim(trim)
	}
	for _, expiry := range entry.Expiries {
		if s := m.session(expiry.Session); s != nil && s.renewals == expiry.Renewals {
			m.endSession(expiry.Session)
		}
	}
	for _, req := range entry.Requests {
		responses = append(responses, m.answer(req))
	}
	return responses
}

// trim raises a horizon to a record. A range that loses its last record takes
// its successors' first ones with it.
func (m *model) trim(trim *statepb.Trim) {
	if !slices.ContainsFunc(m.records, func(rec *kvpb.Record) bool { return rec.RangeId == trim.RangeId && rec.Lsn == trim.Lsn }) {
		return
	}
	r := m.ranges[trim.RangeId-1]
	if r.horizon = max(r.horizon, trim.Lsn); r.horizon == r.lsn {
		for _, id := range r.successors {
			m.ranges[id-1].horizon = max(m.ranges[id-1].horizon, r.lsn)
		}
	}
}

// lost reports whether a range that held key has lost a record after lsn.
func (m *model) lost(key string, lsn uint64) bool {
	return slices.ContainsFunc(m.ranges, func(r *modelRange) bool { return r.horizon > lsn && r.span.Contains([]byte(key)) })
}

func (m *model) answer(req *kvpb.Request) *kvpb.Response {
	if req.Client == 0 {
		return m.execute(req)
	}
	if req.Client > uint64(len(m.clients)) || req.Sequence < m.clients[req.Client-1].floor {
		return &kvpb.Response{Error: &kvpb.Error{Code: kvpb.Error_CODE_FORGOTTEN}}
	}
	c := m.clients[req.Client-1]
	c.floor = max(c.floor, req.Floor)
	if c.answers[req.Sequence] == nil {
		c.answers[req.Sequence] = m.execute(req)
	}
	return c.answers[req.Sequence]
}

func (m *model) execute(req *kvpb.Request) *kvpb.Response {
	resp := new(kvpb.Response)
	if refusal := m.command(req, resp); refusal != accepted {
		resp = &kvpb.Response{Error: &kvpb.Error{Code: refusal, Decided: true}}
	}
	m.commit(m.keys())
	resp.Lsn = m.lsn
	return resp
}

func (m *model) command(req *kvpb.Request, resp *kvpb.Response) code {
	switch op := req.Op.(type) {
	case *kvpb.Request_Txn:
		return m.transact(op.Txn, resp)
	case *kvpb.Request_Register:
		m.clients = append(m.clients, &modelClient{answers: map[uint64]*kvpb.Response{}})
		resp.Client = uint64(len(m.clients))
	case *kvpb.Request_OpenSession:
		m.sessions = append(m.sessions, &modelSession{OpenSession: op.OpenSession})
		return m.renew(uint64(len(m.sessions)), resp)
	case *kvpb.Request_RenewSession:
		if op.RenewSession.Fence == nil {
			return m.renew(op.RenewSession.Session, resp)
		}
		if r := m.leased(op.RenewSession.Fence); r != nil {
			return m.renew(r.holder, resp)
		}
		return kvpb.Error_CODE_FENCED
	case *kvpb.Request_EndSession:
		if id := op.EndSession.Session; m.session(id) != nil {
			resp.Sessions = []*kvpb.Session{m.describeSession(id)}
			m.endSession(id)
		}
	case *kvpb.Request_Acquire:
		return m.acquire(op.Acquire.Session, convert.Span(op.Acquire.Span).Clip(), resp)
	case *kvpb.Request_Release:
		r := m.leased(op.Release.Fence)
		if r == nil {
			return kvpb.Error_CODE_FENCED
		}
		m.setHolder(r, 0)
	case *kvpb.Request_Transfer:
		r := m.leased(op.Transfer.Fence)
		if r == nil {
			return kvpb.Error_CODE_FENCED
		}
		return m.grant(r, op.Transfer.Session, resp)
	case *kvpb.Request_Revoke:
		for _, r := range m.live(convert.Span(op.Revoke.Span)) {
			if r.holder != 0 {
				m.setHolder(r, 0)
			}
		}
	case *kvpb.Request_Split:
		return m.retile(kv.Span{Start: []byte(kv.Reserved)}, op.Split.Keys...)
	case *kvpb.Request_Merge:
		if !slices.Equal(m.rangeOf(op.Merge.Key).span.Start, op.Merge.Key) {
			return kvpb.Error_CODE_INVALID
		}
		return m.retile(kv.Only(op.Merge.Key))
	case *kvpb.Request_Guard:
		return m.guard(convert.Span(op.Guard.Span).Clip(), op.Guard.Guarded)
	}
	return accepted
}

// emit returns the current command's record of r.
func (m *model) emit(r *modelRange) *kvpb.Record {
	if m.emitted[r.id] == nil {
		r.lsn, r.records = m.lsn+1, r.records+1
		m.emitted[r.id] = &kvpb.Record{RangeId: r.id, Lsn: r.lsn, TimeUnixMicro: m.now}
	}
	return m.emitted[r.id]
}

// commit takes an LSN, if there are records.
func (m *model) commit(keys keyspace) {
	if len(m.emitted) == 0 {
		return
	}
	for _, id := range slices.Sorted(maps.Keys(m.emitted)) {
		rec := m.emitted[id]
		rec.Term, rec.OwnershipEpoch = m.ranges[id-1].term, m.ranges[id-1].epoch
		slices.SortFunc(rec.Changes, func(a, b *kvpb.Change) int { return cmp.Compare(a.Ordinal, b.Ordinal) })
		m.records = append(m.records, rec)
	}
	clear(m.emitted)
	m.lsn++
	m.past = append(m.past, keys)
}

func (m *model) emitLease(r *modelRange) {
	m.emit(r).Lease = &kvpb.LeaseChange{Holder: r.holder, HolderName: m.holderName(r), Guarded: r.guarded}
}

func (m *model) holderName(r *modelRange) string {
	if r.holder == 0 {
		return ""
	}
	return m.session(r.holder).Name
}

func (m *model) setHolder(r *modelRange, holder uint64) {
	if r.holder != 0 {
		m.session(r.holder).leaseLost = m.lsn + 1
	}
	r.holder, r.term, r.epoch = holder, m.term, m.lsn+1
	m.emitLease(r)
}

func (m *model) grant(r *modelRange, session uint64, resp *kvpb.Response) code {
	if m.session(session) == nil {
		return kvpb.Error_CODE_SESSION_ENDED
	}
	m.setHolder(r, session)
	resp.Ranges = []*kvpb.Range{m.describe(r)}
	return accepted
}

func (m *model) acquire(session uint64, span kv.Span, resp *kvpb.Response) code {
	if m.session(session) == nil {
		return kvpb.Error_CODE_SESSION_ENDED
	}
	if slices.ContainsFunc(m.live(span), func(r *modelRange) bool { return r.holder != 0 }) {
		return kvpb.Error_CODE_LEASED
	}
	return cmp.Or(m.retile(span, span.Start, span.End), m.grant(m.rangeOf(span.Start), session, resp))
}

// guard cuts only the ranges whose guard changes.
func (m *model) guard(span kv.Span, guarded bool) code {
	var cuts [][]byte
	for _, r := range m.live(span) {
		if inside := r.span.Intersect(span); r.guarded != guarded {
			cuts = append(cuts, inside.Start, inside.End)
		}
	}
	if refusal := m.retile(kv.Span{Start: []byte(kv.Reserved)}, cuts...); refusal != accepted {
		return refusal
	}
	for _, r := range m.live(span) {
		if r.guarded != guarded {
			r.guarded = guarded
			m.emitLease(r)
		}
	}
	return accepted
}

// retile removes the boundaries in a span and adds others. Every range whose
// bounds do not survive retires.
func (m *model) retile(remove kv.Span, add ...[]byte) code {
	old := m.live(kv.Span{})
	bounds := append([][]byte{nil, []byte(kv.Reserved)}, add...)
	for _, r := range old {
		if !remove.Contains(r.span.Start) {
			bounds = append(bounds, r.span.Start)
		}
	}
	slices.SortFunc(bounds, slices.Compare)
	bounds = slices.CompactFunc(bounds, slices.Equal)

	var fresh []kv.Span
	for i := range len(bounds) - 1 {
		span := kv.Span{Start: bounds[i], End: bounds[i+1]}
		if same := slices.IndexFunc(old, func(r *modelRange) bool { return r.span.Equal(span) }); same >= 0 {
			old = slices.Delete(old, same, same+1)
		} else {
			fresh = append(fresh, span)
		}
	}
	if slices.ContainsFunc(old, func(r *modelRange) bool { return r.holder != 0 }) {
		return kvpb.Error_CODE_LEASED
	}
	for _, span := range fresh {
		r := &modelRange{id: uint64(len(m.ranges)) + 1, span: span, term: m.term, epoch: m.lsn + 1}
		m.ranges = append(m.ranges, r)
		first := &kvpb.Succession{Span: convert.SpanPB(span)}
		m.emit(r).Succession = first
		for _, input := range old {
			if input.span.Overlaps(span) {
				first.Predecessors, input.successors = append(first.Predecessors, input.id), append(input.successors, r.id)
				m.emit(input).Succession = &kvpb.Succession{Span: convert.SpanPB(input.span), Successors: input.successors}
				r.guarded = r.guarded || input.guarded
			}
		}
		if r.guarded {
			m.emitLease(r)
		}
	}
	return accepted
}

func (m *model) renew(id uint64, resp *kvpb.Response) code {
	s := m.session(id)
	if s == nil {
		return kvpb.Error_CODE_SESSION_ENDED
	}
	s.renewals++
	resp.Sessions = []*kvpb.Session{m.describeSession(id)}
	return accepted
}

func (m *model) endSession(id uint64) {
	if m.session(id) == nil {
		return
	}
	t := m.begin(m.lsn)
	for _, item := range m.keys().in(kv.Span{}) {
		if item.Session == id {
			t.write(item.Key, nil)
		}
	}
	for _, r := range m.live(kv.Span{}) {
		if r.holder == id {
			m.setHolder(r, 0)
		}
	}
	t.commit()
	m.session(id).ended = true
}

func (r *modelRange) position() *kvpb.RangeStreamPosition {
	return &kvpb.RangeStreamPosition{RangeId: r.id, AppliedLsn: r.lsn, AcceptedTerm: r.term, AcceptedEpoch: r.epoch}
}

func (m *model) describe(r *modelRange) *kvpb.Range {
	described := &kvpb.Range{
		Span: convert.SpanPB(r.span), Position: r.position(), Horizon: r.horizon,
		Holder: r.holder, HolderName: m.holderName(r), Guarded: r.guarded, Records: r.records,
	}
	for _, item := range m.keys().in(r.span) {
		described.Keys++
		described.Bytes += int64(len(item.Key) + len(item.Value))
	}
	return described
}

func (m *model) describeSession(id uint64) *kvpb.Session {
	s := m.session(id)
	described := &kvpb.Session{Id: id, Name: s.Name, Metadata: s.Metadata, TtlMs: s.TtlMs, LeaseLostLsn: s.leaseLost}
	for _, item := range m.keys() {
		if item.Session == id {
			described.Keys++
		}
	}
	for _, r := range m.ranges {
		if r.holder == id {
			described.Leases++
		}
	}
	return described
}
