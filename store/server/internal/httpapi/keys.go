package httpapi

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strconv"

	"github.com/rangestore/rangestore/internal/backend"
	"github.com/rangestore/rangestore/internal/convert"
	"github.com/rangestore/rangestore/internal/jsonform"
	"github.com/rangestore/rangestore/internal/web"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

func (c *call) key() []byte { return []byte(c.r.PathValue("key")) }

func (c *call) get() error {
	get := &kvpb.Op{Kind: kvpb.Op_KIND_GET, Key: c.key()}
	read := &kvpb.Read{Txn: &kvpb.Txn{ThenOps: []*kvpb.Op{get}}, At: c.query.number("at"), Stale: c.query.flag("stale")}
	raw := c.query.flag("raw")
	wanted, err := parseConditions(c.r.Header)
	if err := cmp.Or(c.query.err, err); err != nil {
		return err
	}
	resp, err := c.do(&kvpb.Request{Op: &kvpb.Request_Read{Read: read}})
	if err != nil {
		return err
	}
	found := resp.GetTxn().GetOps()[0].GetItems()
	if len(found) == 0 {
		return fmt.Errorf("key %.64q: %w", get.Key, kv.ErrNotFound)
	}
	item, h := convert.Item(found[0]), c.w.Header()
	h.Set("ETag", etag(item.ModLSN))
	switch {
	case wanted.match.given && !wanted.match.match(item.ModLSN):
		return errPrecondition
	case wanted.noneMatch.match(item.ModLSN):
		c.w.WriteHeader(http.StatusNotModified)
		return nil
	case raw:
		h.Set("Content-Type", "application/octet-stream")
		h.Set("Content-Length", strconv.Itoa(len(item.Value)))
		_, err = c.w.Write(item.Value)
		return err
	}
	return web.WriteJSON(c.w, http.StatusOK, jsonform.ItemOf(item))
}

func (c *call) put() error {
	value, err := c.body("value size", kv.MaxValueSize)
	if err != nil {
		return err
	}
	put := kv.Put(c.key(), value)
	put.Session = kv.SessionID(c.query.number("session"))
	lsn, results, err := c.writeKey(kv.Nested(kv.Txn{If: []kv.Compare{absent(put.Key)}}), put)
	if err != nil {
		return err
	}
	status := http.StatusOK
	if wasAbsent := results[0].Txn.Succeeded; wasAbsent {
		status = http.StatusCreated
	}
	c.w.Header().Set("ETag", etag(lsn))
	return web.WriteJSON(c.w, status, done{lsn})
}

func (c *call) delete() error {
	lsn, results, err := c.writeKey(kv.Delete(c.key()))
	if err != nil {
		return err
	}
	return web.WriteJSON(c.w, http.StatusOK, struct {
		done
		Deleted uint64 `json:"deleted"`
	}{done{lsn}, results[0].Deleted})
}

// writeKey runs ops under the request's fence and conditions.
func (c *call) writeKey(ops ...kv.Op) (lsn uint64, results []kv.OpResult, err error) {
	wanted, err := parseConditions(c.r.Header)
	txn := wanted.around(c.key(), ops)
	txn.Fences = c.query.fences()
	if err := cmp.Or(c.query.err, err); err != nil {
		return 0, nil, err
	}
	result, err := c.transact(txn)
	if err != nil {
		return 0, nil, err
	}
	results, err = wanted.results(result)
	return result.LSN, results, err
}

func (c *call) txn() error {
	txn, err := decode(c, jsonform.ReadTxn)
	if err != nil {
		return err
	}
	result, err := c.transact(txn)
	if err != nil {
		return err
	}
	return web.WriteJSON(c.w, http.StatusOK, jsonform.ResultOf(txn, result))
}

// transact serves a transaction that cannot write as a read.
func (c *call) transact(txn kv.Txn) (kv.Result, error) {
	pb, err := convert.TxnPB(&txn)
	if err != nil {
		return kv.Result{}, err
	}
	req := &kvpb.Request{Op: &kvpb.Request_Txn{Txn: pb}}
	if !backend.Writes(pb) {
		req.Op = &kvpb.Request_Read{Read: &kvpb.Read{Txn: pb}}
	}
	resp, err := c.do(req)
	if err != nil {
		return kv.Result{}, err
	}
	return convert.Result(resp.GetLsn(), resp.GetTxn()), nil
}

// scan streams a span. The timeout is for its first page.
func (c *call) scan() error {
	q := c.query
	req := &kvpb.ScanRequest{
		Span: convert.SpanPB(q.span()), Limit: q.number("limit"), KeysOnly: q.flag("keys_only"),
		At: q.number("at"), Stale: q.flag("stale"),
	}
	if q.err != nil {
		return q.err
	}
	if c.r.Method == http.MethodHead {
		req.Limit = 1
	}
	formOf := func(item *kvpb.Item) jsonform.Item {
		if req.KeysOnly {
			return jsonform.KeyOf(convert.Item(item))
		}
		return jsonform.ItemOf(convert.Item(item))
	}
	ctx, timer, release := c.deadline()
	defer release()
	for begun := false; ; {
		err := c.store.Scan(ctx, req, func(page *kvpb.ScanPage) error {
			timer.Stop()
			begun = true
			c.setLSN(page.GetLsn())
			return writeLines(c.w, page.GetItems(), formOf)
		})
		if err == nil || begun || !passes(err) || !pause(ctx) {
			return explain(ctx, err)
		}
	}
}

// explain replaces an error that only says that ctx has ended with the reason.
func explain(ctx context.Context, err error) error {
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// writeLines adds to an answer in JSON Lines.
func writeLines[Message, Form any](w http.ResponseWriter, messages []Message, formOf func(Message) Form) error {
	w.Header().Set("Content-Type", "application/jsonl")
	enc := jsonform.NewEncoder(w)
	for _, m := range messages {
		if err := enc.Encode(formOf(m)); err != nil {
			return err
		}
	}
	return nil
}
