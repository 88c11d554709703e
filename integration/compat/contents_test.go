package compat

import (
	"crypto/sha256"
	"fmt"
	"iter"

	"github.com/google/go-cmp/cmp"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/rangefollow"
	"github.com/rangestore/rangestore/store/client"
	"github.com/rangestore/rangestore/store/owner"
	"github.com/rangestore/rangestore/store/pipeline"
)

// contents is all that a client can see of a store. Fixtures hold these very
// lines, so each names its fields, and none may change.
type contents struct {
	LSN uint64
	// These outlast a restore.
	Keys, Bounds, Tokens, Groups, Pipelines []string
	// These do not.
	SessionKeys, Sessions, Ranges, History []string
}

func (f *fixture) contents(c *client.Client) (all contents) {
	t, ctx := f.t, f.ctx
	all.LSN = must(c.Read(ctx, kv.Txn{}))(t).LSN
	for item, err := range c.Scan(ctx, kv.Span{}) {
		if check(t, err); item.Session == 0 {
			all.Keys = append(all.Keys, itemLine(item))
		} else {
			all.SessionKeys = append(all.SessionKeys, itemLine(item))
		}
	}
	for _, r := range must(c.Ranges(ctx, kv.Span{}))(t) {
		all.Bounds = append(all.Bounds, fmt.Sprintf("%s guarded=%t", spanText(r.Span), r.Guarded))
		all.Ranges = append(all.Ranges, rangeLine(r))
	}
	for _, s := range must(c.Sessions(ctx))(t) {
		all.Sessions = append(all.Sessions, fmt.Sprintf("%d %q %q ttl=%d keys=%d leases=%d", s.ID, s.Name, s.Metadata, s.TTL, s.Keys, s.Leases))
	}
	for _, g := range must(c.Tokens(ctx))(t) {
		all.Tokens = append(all.Tokens, fmt.Sprintf("%q %s %q", g.Name, g.Right, g.Prefix))
	}
	for _, g := range must(owner.Groups(ctx, c, ""))(t) {
		all.Groups = append(all.Groups, fmt.Sprintf("%q %s ranges=%d standby=%t split=%d", g.Group, spanText(g.Span), g.Ranges, g.Standby, g.SplitSize))
		for _, p := range g.Placements {
			all.Groups = append(all.Groups, "slot "+spanText(p.Span))
		}
	}
	for _, p := range must(pipeline.List(ctx, c, ""))(t) {
		all.Pipelines = append(all.Pipelines, fmt.Sprintf("%q %s %q %q %q epoch=%d time=%d",
			p.Name, p.ID, p.Description, p.Inputs, p.Outputs, p.Epoch, p.CheckpointTime.UnixMicro()))
	}
	return all
}

// history returns every record from the fixture's Since, through an LSN.
func (f *fixture) history(c *client.Client, through uint64) (lines []string) {
	for event, err := range c.Follow(f.ctx, kv.Span{}, rangefollow.Options{From: rangefollow.Since(f.Since), Previous: true}) {
		if check(f.t, err); event.Kind != rangefollow.KindTxn && event.Kind != rangefollow.KindMark {
			f.t.Fatalf("history from LSN %d is gone: the stream has a %v", f.Since, event.Kind)
		}
		for _, r := range event.Records {
			lines = append(lines, recordLines(r)...)
		}
		if event.LSN >= through {
			break
		}
	}
	return lines
}

func recordLines(r kv.Record) []string {
	lines := []string{fmt.Sprintf("lsn=%d range=%d term=%d epoch=%d time=%d", r.LSN, r.RangeID, r.Term, r.OwnershipEpoch, r.Time.UnixMicro())}
	for _, c := range r.Changes {
		lines = append(lines, fmt.Sprintf("  #%d deleted=%t %s", c.Ordinal, c.Deleted, itemLine(c.Item)))
		if c.Previous != nil {
			lines = append(lines, "  was "+itemLine(*c.Previous))
		}
	}
	if l := r.Lease; l != nil {
		lines = append(lines, fmt.Sprintf("  holder=%d %q guarded=%t", l.Holder, l.HolderName, l.Guarded))
	}
	if s := r.Succession; s != nil {
		lines = append(lines, fmt.Sprintf("  %s from=%d to=%d", spanText(s.Span), s.Predecessors, s.Successors))
	}
	return lines
}

func manifestLines(m kv.Manifest) []string {
	lines := []string{fmt.Sprintf("store=%s timeline=%d lsn=%d", m.StoreID, m.Timeline, m.LSN)}
	for _, r := range m.Ranges {
		lines = append(lines, rangeLine(r))
	}
	return lines
}

func (f *fixture) itemLines(items iter.Seq2[kv.Item, error]) (lines []string) {
	for item, err := range items {
		check(f.t, err)
		lines = append(lines, itemLine(item))
	}
	return lines
}

func itemLine(i kv.Item) string {
	value := fmt.Sprintf("%+q", i.Value)
	if len(i.Value) > 64 {
		value = fmt.Sprintf("sha256:%x", sha256.Sum256(i.Value))
	}
	return fmt.Sprintf("%+q=%s create=%d mod=%d version=%d session=%d", i.Key, value, i.CreateLSN, i.ModLSN, i.Version, i.Session)
}

func rangeLine(r kv.Range) string {
	return fmt.Sprintf("%d %s lsn=%d term=%d epoch=%d horizon=%d holder=%d %q", r.ID, spanText(r.Span),
		r.Position.AppliedLSN, r.Position.AcceptedTerm, r.Position.AcceptedEpoch, r.Horizon, r.Holder, r.HolderName)
}

func spanText(s kv.Span) string { return fmt.Sprintf("[%+q, %+q)", s.Start, s.End) }

func same[T any](f *fixture, what string, want, got T) {
	f.t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		f.t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}
