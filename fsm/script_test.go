package fsm

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/rangestore/rangestore/internal/convert"
	"github.com/rangestore/rangestore/internal/statepb"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

var rewrite = flag.Bool("rewrite", false, "write the scripts' output back to testdata")

// TestScripts runs the stories in testdata. A paragraph is commands, "----" and
// what the last command prints; the others must be accepted. A span is a prefix
// or START..END. See story.run for the commands.
func TestScripts(t *testing.T) {
	paths, err := filepath.Glob("testdata/*.txt")
	if err != nil || len(paths) == 0 {
		t.Fatalf("found no scripts: %v", err)
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			script, err := os.ReadFile(path)
			check(t, err)
			s := &story{member: newMember(t), sessions: map[string]uint64{}}
			paragraphs := strings.Split(strings.TrimSpace(string(script)), "\n\n")
			for i, paragraph := range paragraphs {
				commands, want, _ := strings.Cut(paragraph, "\n----\n")
				got := s.tell(commands)
				if paragraphs[i] = commands + "\n----\n" + got; got != want && !*rewrite {
					t.Fatalf("%s\n\nwant:\n%s", paragraphs[i], want)
				}
			}
			if *rewrite {
				check(t, os.WriteFile(path, []byte(strings.Join(paragraphs, "\n\n")+"\n"), 0o644))
			}
		})
	}
}

type story struct {
	*member
	sessions map[string]uint64 // by name
}

func (s *story) tell(commands string) (printed string) {
	for line := range strings.Lines(commands) {
		if strings.HasPrefix(printed, "refused") {
			s.t.Fatalf("before %q: %s", line, printed)
		}
		if strings.HasPrefix(line, "#") {
			continue
		}
		var args []string
		options := map[string]string{}
		for _, word := range strings.Fields(line) {
			if name, value, ok := strings.Cut(word, "="); ok {
				options[name] = value
			} else {
				args = append(args, word)
			}
		}
		printed = cmp.Or(strings.Join(s.run(args[0], args[1:], options), "\n"), "ok")
	}
	return printed
}

func (s *story) run(verb string, args []string, options map[string]string) []string {
	switch verb {
	case "elect":
		s.term++
	case "restart":
		s.restart()
	case "snapshot": // go on with a new member that was sent everything
		fresh := newMember(s.t)
		check(s.t, fresh.install(s.transferTo(nil)))
		fresh.term, s.member = s.term, fresh
	case "expire":
		s.apply(&statepb.Entry{Expiries: []*statepb.Expiry{{Session: s.sessions[options["session"]], Renewals: s.number(options["renewals"])}}})
	case "trim":
		s.apply(&statepb.Entry{Trims: []*statepb.Trim{{RangeId: s.number(options["range"]), Lsn: s.number(options["lsn"])}}})
		s.sweep()
	case "ranges":
		return convert.Each(s.listRanges(), printRange)
	case "follow":
		return printAnswer(hear(s.t, s.follow(Question{Spans: []kv.Span{convert.Span(parseSpan(args[0])).Clip()}, After: s.number(options["after"])})))
	default:
		req := withID(s.number(options["client"]), s.number(options["seq"]), s.number(options["floor"]), s.request(verb, args, options))
		resp := s.do(req)
		if verb == "open" {
			s.sessions[args[0]] = resp.Sessions[0].Id
		}
		return printResponse(resp)
	}
	return nil
}

func (s *story) request(verb string, args []string, options map[string]string) *kvpb.Request {
	session := s.sessions[options["session"]]
	var fences []*kvpb.Fence
	for text := range strings.FieldsFuncSeq(options["fence"], func(r rune) bool { return r == ',' }) {
		fence, err := kv.ParseFence(text)
		check(s.t, err)
		fences = append(fences, convert.FencePB(fence))
	}
	write := func(op *kvpb.Op) *kvpb.Request {
		return &kvpb.Request{Op: &kvpb.Request_Txn{Txn: &kvpb.Txn{Fences: fences, ThenOps: []*kvpb.Op{op}}}}
	}
	switch verb {
	case "put":
		return write(&kvpb.Op{Kind: kvpb.Op_KIND_PUT, Key: []byte(args[0]), Value: []byte(args[1]), Session: session})
	case "add":
		return write(&kvpb.Op{Kind: kvpb.Op_KIND_ADD, Key: []byte(args[0]), Delta: int64(s.number(args[1]))})
	case "delete":
		return write(&kvpb.Op{Kind: kvpb.Op_KIND_DELETE_SPAN, Span: parseSpan(args[0])})
	case "scan":
		return readReq(s.number(options["at"]), &kvpb.Op{Kind: kvpb.Op_KIND_SCAN, Span: parseSpan(args[0])})
	case "register":
		return registerReq()
	case "open":
		return openReq(args[0])
	case "renew":
		return &kvpb.Request{Op: &kvpb.Request_RenewSession{RenewSession: &kvpb.RenewSession{Session: session}}}
	case "end":
		return endReq(session)
	case "acquire":
		return acquireReq(session, parseSpan(args[0]))
	case "release":
		return &kvpb.Request{Op: &kvpb.Request_Release{Release: &kvpb.Release{Fence: fences[0]}}}
	case "transfer":
		return &kvpb.Request{Op: &kvpb.Request_Transfer{Transfer: &kvpb.Transfer{Fence: fences[0], Session: session}}}
	case "revoke":
		return &kvpb.Request{Op: &kvpb.Request_Revoke{Revoke: &kvpb.Revoke{Span: parseSpan(args[0])}}}
	case "guard", "unguard":
		return &kvpb.Request{Op: &kvpb.Request_Guard{Guard: &kvpb.Guard{Span: parseSpan(args[0]), Guarded: verb == "guard"}}}
	case "split":
		return splitReq(args...)
	case "merge":
		return mergeReq(args[0])
	}
	s.t.Fatalf("unknown command %q", verb)
	return nil
}

func (s *story) number(text string) uint64 {
	n, err := strconv.ParseUint(cmp.Or(text, "0"), 10, 64)
	check(s.t, err)
	return n
}

func parseSpan(text string) *kvpb.Span {
	if start, end, ok := strings.Cut(text, ".."); ok {
		return spanPB(start, end)
	}
	return convert.SpanPB(kv.Prefix(text))
}

func printResponse(resp *kvpb.Response) []string {
	switch {
	case resp.Error != nil:
		return []string{"refused: " + resp.Error.Message}
	case resp.Client != 0:
		return []string{fmt.Sprint("client ", resp.Client)}
	case resp.Ranges != nil:
		return []string{fmt.Sprint("fence ", convert.Range(resp.Ranges[0]).Fence())}
	}
	lines := []string{fmt.Sprint("lsn ", resp.Lsn)}
	for _, op := range resp.Txn.GetOps() {
		lines = append(lines, convert.Each(op.Items, printItem)...)
	}
	return lines
}

func printItem(item *kvpb.Item) string { return fmt.Sprintf("%s=%s", item.Key, item.Value) }

func printRange(r *kvpb.Range) string {
	return fmt.Sprintf("%v %v %s", convert.Range(r).Fence(), convert.Span(r.Span), printLease(r.HolderName, r.Guarded))
}

func printLease(holder string, guarded bool) string {
	text := "free"
	if holder != "" {
		text = "held by " + holder
	}
	if guarded {
		text += ", guarded"
	}
	return text
}

func printAnswer(h heard) (lines []string) {
	for _, span := range h.reset.GetSpans() {
		lines = append(lines, fmt.Sprint("reset ", convert.Span(span)))
	}
	for _, item := range h.image {
		lines = append(lines, "image "+printItem(item))
	}
	for _, rec := range h.records {
		var parts []string
		if s := rec.Succession; s.GetSuccessors() != nil {
			parts = append(parts, fmt.Sprint("becomes ", s.Successors))
		} else if s != nil {
			parts = append(parts, fmt.Sprint(convert.Span(s.Span), " from ", s.Predecessors))
		}
		for _, c := range rec.Changes {
			if c.Deleted {
				parts = append(parts, "delete "+string(c.Item.Key))
			} else {
				parts = append(parts, printItem(c.Item))
			}
		}
		if rec.Lease != nil {
			parts = append(parts, printLease(rec.Lease.HolderName, rec.Lease.Guarded))
		}
		lines = append(lines, fmt.Sprintf("lsn %d range %d: %s", rec.Lsn, rec.RangeId, strings.Join(parts, "; ")))
	}
	return append(lines, fmt.Sprint("mark ", h.mark.Lsn))
}
