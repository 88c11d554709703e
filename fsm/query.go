package fsm

import (
	"cmp"
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/rangestore/rangestore/internal/access"
	"github.com/rangestore/rangestore/internal/backend"
	"github.com/rangestore/rangestore/internal/statepb"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

// pageSize is where a list, a scan or a stream is cut into messages. One item
// may take a page past it.
const pageSize = 128 << 10

// Query answers a valid request for which [backend.IsQuery] holds.
func (v *View) Query(req *kvpb.Request) *kvpb.Response {
	return v.QuerySome([]*kvpb.Request{req})[0]
}

// QuerySome is [View.Query] for the first of reqs, and for as many after it as
// fit a page. They share an iterator, which costs more to open than to use.
func (v *View) QuerySome(reqs []*kvpb.Request) []*kvpb.Response {
	if !isRead(reqs[0]) {
		return []*kvpb.Response{v.query(reqs[0], nil)}
	}
	resps := make([]*kvpb.Response, 0, len(reqs))
	err := v.read(func(r *reader) {
		size := 0
		for _, req := range reqs {
			if !isRead(req) || size >= pageSize {
				return
			}
			t := transaction{reader: r, hot: v.hot}
			resps = append(resps, v.query(req, &t))
			size += t.resultSize
		}
	})
	if err != nil {
		return []*kvpb.Response{backend.Failure(err)}
	}
	return resps
}

func isRead(req *kvpb.Request) bool {
	_, ok := req.Op.(*kvpb.Request_Read)
	return ok
}

// query evaluates a read in t, which other queries do not need.
func (v *View) query(req *kvpb.Request, t *transaction) *kvpb.Response {
	resp := &kvpb.Response{Lsn: v.meta.Lsn}
	by, err := v.tokens.Principal(req.Principal)
	if err == nil {
		err = v.ranges.permitFences(by, req.GetRead().GetTxn().GetFences()...)
	}
	if err != nil {
		return backend.Failure(err)
	}
	switch op := req.Op.(type) {
	case *kvpb.Request_Read:
		err = v.readTxn(t, op.Read, resp)
	case *kvpb.Request_ListRanges:
		v.listRanges(op.ListRanges, resp)
	case *kvpb.Request_ListSessions:
		err = v.listSessions(op.ListSessions, by.Id, resp)
	case *kvpb.Request_ListTokens:
		v.listTokens(by, resp)
	default:
		err = fmt.Errorf("%w: a command is not a query", kv.ErrInvalid)
	}
	if err != nil {
		return backend.Failure(err)
	}
	return resp
}

func (v *View) readTxn(t *transaction, read *kvpb.Read, resp *kvpb.Response) error {
	if _, err := v.ranges.admit(read.GetTxn().GetFences()); err != nil {
		return err
	}
	t.history, t.at, t.comparesFirst = v.history(), cmp.Or(read.GetAt(), latest), read.GetTxn().GetComparesFirst()
	var refusal error
	resp.Txn, refusal = t.run(read.GetTxn())
	resp.Lsn, resp.Compacted = cmp.Or(read.GetAt(), v.meta.Lsn), v.meta.GetCompacted()
	return cmp.Or(v.covers(resp.Lsn, t.read...), refusal)
}

// Covers reports whether span can be read as of lsn.
func (v *View) Covers(lsn uint64, span kv.Span) bool { return v.covers(lsn, span) == nil }

func (v *View) covers(lsn uint64, spans ...kv.Span) error { return v.history().covers(lsn, spans...) }

func (v *View) listRanges(list *kvpb.ListRanges, resp *kvpb.Response) {
	size := 0
	for r := range v.ranges.overlapping(requestSpan(list.GetSpan())) {
		if list.GetHolder() != 0 && list.GetHolder() != r.Holder {
			continue
		}
		if resp.More = size > kv.MaxResultSize/2; resp.More {
			return
		}
		described := describe(r)
		resp.Ranges, size = append(resp.Ranges, described), size+proto.Size(described)
	}
}

func (v *View) listSessions(list *kvpb.ListSessions, principal uint64, resp *kvpb.Response) error {
	if list.GetOnly() != 0 {
		return v.describeSession(list, principal, resp)
	}
	return v.read(func(r *reader) {
		span, size := spaceSpan(spaceSessions), 0
		span.Start = append(stateKey(spaceSessions, list.GetAfter()), 0)
		for _, data := range r.entries(span) {
			if resp.More = size > kv.MaxResultSize/2; resp.More {
				return
			}
			if session := new(statepb.Session); r.decode(data, session) && access.Owns(principal, session.Owner) {
				resp.Sessions, size = append(resp.Sessions, session.Info), size+len(data)
			}
		}
	})
}

// Scan passes the pages of a valid request to send: at least one, all at one LSN.
func (v *View) Scan(req *kvpb.ScanRequest, send func(*kvpb.ScanPage) error) error {
	if req.GetSelection() != nil {
		return v.scanSelection(req, send)
	}
	span, at, left := requestSpan(req.GetSpan()), cmp.Or(req.GetAt(), v.meta.Lsn), cmp.Or(req.GetLimit(), latest)
	if err := v.covers(at, span); err != nil {
		return err
	}
	for more := true; more; {
		page := pageBuilder{keysOnly: req.GetKeysOnly()}
		more = false
		err := v.read(func(r *reader) {
			for found := range r.scan(span, at) {
				if more = page.full(); more {
					span.Start = found.key
					return
				}
				page.add(found)
				if left--; left == 0 {
					return
				}
			}
		})
		if err == nil {
			err = send(&kvpb.ScanPage{Lsn: at, Items: page.items})
		}
		if err != nil {
			return err
		}
	}
	return nil
}
