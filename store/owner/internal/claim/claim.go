// Package claim keeps the spans of groups from overlapping.
package claim

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/rangestore/rangestore/internal/reserved"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store/client"
)

// Prepare returns a transaction that claims span for a group, to which the caller
// adds the group's definition. If its compares fail, another claim was made
// meanwhile: prepare again. A span that overlaps another group's is [kv.ErrInvalid].
func Prepare(ctx context.Context, c *client.Client, group string, span kv.Span) (kv.Txn, error) {
	span = span.Clip()
	rivals := reserved.Rivals(span)
	var read, claim kv.Txn
	for _, rival := range rivals {
		read.Then = append(read.Then, kv.Scan(rival))
	}
	found, err := c.Read(reserved.Allow(ctx), read)
	if err != nil {
		return kv.Txn{}, err
	}
	for i, rival := range rivals {
		for _, item := range found.Ops[i].Items {
			var taken kv.Span
			name := reserved.Claimant(item.Key)
			if err := json.Unmarshal(item.Value, &taken); err != nil {
				return kv.Txn{}, fmt.Errorf("%w: the claim of group %q is malformed: %w", kv.ErrDamaged, name, err)
			}
			if name != group && taken.Overlaps(span) {
				return kv.Txn{}, fmt.Errorf("%w: span %v of group %q overlaps span %v of group %q", kv.ErrInvalid, span, group, taken, name)
			}
		}
		claim.If = append(claim.If, kv.Compare{Span: &rival, Field: kv.FieldModLSN, Relation: kv.Less, Number: found.LSN + 1})
	}
	value, err := json.Marshal(span)
	claim.Then = []kv.Op{kv.Put(reserved.ClaimKey(group, span), value)}
	return claim, err
}

// Drop returns the operation that gives a claim up.
func Drop(group string, span kv.Span) kv.Op { return kv.Delete(reserved.ClaimKey(group, span)) }
