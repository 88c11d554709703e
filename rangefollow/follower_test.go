package rangefollow_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/testing/protocmp"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
	"github.com/rangestore/rangestore/rangefollow"
	"github.com/rangestore/rangestore/rangefollow/internal/script"
)

var span = kv.Span{Start: []byte("a"), End: []byte("x")}

// resumed is a follower at LSN 10 of timeline 5, whose range 1 is in term 2 and
// epoch 7.
func resumed() rangefollow.Options {
	return rangefollow.Options{
		From:      rangefollow.Cursor{StoreID: "s", Timeline: 5, LSN: 10},
		Positions: []position{rangefollow.New(1, 9, 2, 7)},
	}
}

// play is a running follower of span, whose members the test plays.
type play struct {
	*script.Source
	*rangefollow.Follower
	t      *testing.T
	events []rangefollow.Event
	// delay is how long the sink takes.
	delay time.Duration
	ended chan error
}

// scripted runs story on a fake clock, which moves only when everything waits.
func scripted(t *testing.T, opts rangefollow.Options, story func(*play)) {
	synctest.Test(t, func(t *testing.T) {
		p := &play{Source: script.NewSource(t), t: t, ended: make(chan error, 1)}
		var err error
		if p.Follower, err = rangefollow.NewFollower(p.Source, span, opts); err != nil {
			t.Fatal(err)
		}
		go func() { p.ended <- p.Run(t.Context(), p) }()
		story(p)
	})
}

func (p *play) Apply(events []rangefollow.Event) error {
	time.Sleep(p.delay)
	p.events = append(p.events, events...)
	return nil
}

func (p *play) send(s *script.Stream, events ...*kvpb.FollowEvent) {
	p.t.Helper()
	if err := s.Send(events...); err != nil {
		p.t.Fatal(err)
	}
}

// expect checks the events since it was last called. Each prints as its kind,
// LSN and keys, and then the LSN of its cursor.
func (p *play) expect(want ...string) {
	p.t.Helper()
	var got []string
	for _, e := range p.events {
		line := fmt.Sprint(e.Kind, " ", e.LSN)
		for _, item := range e.Items {
			line += " " + string(item.Key)
		}
		for _, change := range e.Changes() {
			line += " " + string(change.Key)
		}
		if e.Partial {
			line += " partial"
		}
		got = append(got, fmt.Sprint(line, " @", e.Cursor.LSN))
	}
	p.events = nil
	if diff := cmp.Diff(want, got); diff != "" {
		p.t.Fatalf("events (-want +got):\n%s", diff)
	}
}

// resumes accepts the next stream, and checks the cursor that it asks from.
func (p *play) resumes(timeline, lsn uint64, positions ...*kvpb.RangeStreamPosition) *script.Stream {
	p.t.Helper()
	s := p.Accept()
	want := &kvpb.Cursor{StoreId: "s", Timeline: timeline, Lsn: lsn, Positions: positions}
	if diff := cmp.Diff(want, s.Request.GetCursor(), protocmp.Transform()); diff != "" {
		p.t.Fatalf("cursor (-want +got):\n%s", diff)
	}
	return s
}

func TestTransactionsArriveWhole(t *testing.T) {
	scripted(t, resumed(), func(p *play) {
		s := p.Accept()
		p.send(s, script.Hello(5), script.Fragment(script.At(1, 11, 2, 7), "a=1"))
		p.send(s, script.Record(script.At(1, 11, 2, 7), "b=1"))
		p.expect()
		s.Fail(kv.ErrUnavailable)

		s = p.resumes(5, 10, script.At(1, 9, 2, 7))
		first, second := script.Record(script.At(1, 11, 2, 7), "b=1"), script.Record(script.At(2, 11, 1, 3), "n")
		first.GetRecord().Changes[0].Ordinal, second.GetRecord().Changes[0].Ordinal = 2, 1
		p.send(s, script.Hello(5), script.Fragment(script.At(1, 11, 2, 7), "a=1"), first)
		p.send(s, second, script.Record(script.At(1, 15, 3, 15), "c=1"))
		p.expect("txn 11 a n b @11")
		p.send(s, script.Mark(20, script.At(2, 19, 1, 3)))
		p.expect("txn 15 c @15", "mark 20 @20")
		s.Fail(kv.ErrUnavailable)

		p.resumes(5, 20, script.At(1, 15, 3, 15), script.At(2, 19, 1, 3))
		if stats := p.Stats(); stats.Records != 3 || stats.Bytes == 0 || stats.Refusals != 0 {
			p.t.Errorf("stats are %+v", stats)
		}
	})
}

func TestRefusalsChangeNothing(t *testing.T) {
	type events = []*kvpb.FollowEvent
	hello, good := script.Hello(5), script.At(1, 11, 2, 7)
	for name, c := range map[string]struct {
		events events
		reason string
	}{
		"record of an old term":  {events{hello, script.Record(script.At(1, 11, 1, 7), "a=1")}, "stale_term"},
		"record of an old epoch": {events{hello, script.Record(script.At(1, 11, 2, 6), "a=1")}, "stale_epoch"},
		"second half of a transaction is stale": {
			events{hello, script.Record(script.At(2, 11, 1, 1), "n=1"), script.Record(script.At(1, 11, 2, 6), "a=1"), script.Mark(11)},
			"stale_epoch",
		},
		"replayed record":          {events{hello, script.Record(script.At(1, 9, 2, 7), "a=1")}, "skip_replayed"},
		"record at the cursor":     {events{hello, script.Record(script.At(2, 10, 2, 7), "n=1")}, "has passed"},
		"records out of order":     {events{hello, script.Record(script.At(2, 12, 2, 7)), script.Record(good)}, "has passed"},
		"two records of one range": {events{hello, script.Record(good), script.Record(good)}, "second record"},
		"key outside the span":     {events{hello, script.Record(good, "z=1")}, "outside"},
		"fragment without an end":  {events{hello, script.Fragment(good), script.Mark(11)}, "last fragment"},
		"fragment of an old owner": {events{hello, script.Fragment(good), script.Record(script.At(1, 11, 2, 6))}, "fragment of another"},
		"older timeline":           {events{script.Hello(4), script.Mark(11)}, "older than 5"},
		"no hello":                 {events{script.Mark(11)}, "hello"},
		"mark that goes back":      {events{hello, script.Mark(9)}, "copy is at 10"},
		"mark before its record":   {events{hello, script.Record(good), script.Mark(10)}, "after a record"},
		"mark of an old epoch":     {events{hello, script.Mark(11, script.At(1, 11, 2, 6))}, "stale_epoch"},
		"image that goes back":     {events{hello, script.Reset(9, span, script.At(1, 9, 2, 7))}, "has reached 10"},
		"image of an old term":     {events{hello, script.Reset(20, span, script.At(1, 20, 1, 7))}, "stale_term"},
		"image of an old epoch":    {events{hello, script.Reset(20, span, script.At(1, 20, 2, 6))}, "stale_epoch"},
		"image of an older range":  {events{hello, script.Reset(20, span, script.At(1, 8, 2, 7))}, "has it at 9"},
		"image without a reset":    {events{hello, script.Image("a=1")}, "without a reset"},
		"reset of another span":    {events{hello, script.Reset(20, kv.Prefix("z"))}, "outside"},
		"tail of a new timeline":   {events{script.Hello(6), script.Mark(20)}, "without the image"},
		"part of a newer timeline": {events{script.Hello(6), script.Reset(20, kv.Prefix("a"))}, "only a part"},
	} {
		t.Run(name, func(t *testing.T) {
			scripted(t, resumed(), func(p *play) {
				if err := p.Accept().Send(c.events...); !errors.Is(err, kv.ErrUnavailable) {
					p.t.Fatalf("the stream ended with %v, which would not move it to another member", err)
				}
				p.resumes(5, 10, script.At(1, 9, 2, 7))
				p.expect()
				if stats := p.Stats(); stats.Refusals != 1 || !strings.Contains(stats.LastRefusal, c.reason) {
					p.t.Errorf("stats are %+v, want one refusal for %q", stats, c.reason)
				}
			})
		})
	}
}

func TestWhatCameBeforeARefusalStands(t *testing.T) {
	scripted(t, resumed(), func(p *play) {
		err := p.Accept().Send(script.Hello(5), script.Record(script.At(1, 11, 2, 11), "a=1"), script.Record(script.At(1, 12, 2, 7), "b=1"))
		if err == nil {
			p.t.Fatal("the deposed owner's record was taken")
		}
		p.resumes(5, 11, script.At(1, 11, 2, 11))
		p.expect("txn 11 a @11")
	})
}

func TestPositionsFollowSplits(t *testing.T) {
	succession := func(id uint64, s *kvpb.Succession) *kvpb.FollowEvent {
		event := script.Record(script.At(id, 11, 2, 11))
		event.GetRecord().Succession = s
		return event
	}
	scripted(t, resumed(), func(p *play) {
		s := p.Accept()
		p.send(s, script.Hello(5),
			succession(1, &kvpb.Succession{Successors: []uint64{2, 3}}),
			succession(2, &kvpb.Succession{Predecessors: []uint64{1}, Span: &kvpb.Span{End: []byte("x")}}),
			succession(3, &kvpb.Succession{Predecessors: []uint64{1}, Span: &kvpb.Span{Start: []byte("x")}}),
			script.Mark(11))
		s.Fail(kv.ErrUnavailable)
		p.resumes(5, 11, script.At(2, 11, 2, 11))
	})
}

// halfAnImage sends an image of the keys that begin with a, and a record of the
// rest, and no mark.
func (p *play) halfAnImage() *script.Stream {
	s := p.Accept()
	p.send(s, script.Hello(5), script.Reset(20, kv.Prefix("a"), script.At(2, 18, 3, 15), script.At(3, 17, 2, 12)), script.Image("a1=1"),
		script.Record(script.At(3, 16, 2, 12), "n=1"), script.Record(script.At(3, 17, 2, 12), "o=1"))
	return s
}

func TestImageReplacesPositionsAtItsMark(t *testing.T) {
	scripted(t, resumed(), func(p *play) {
		p.send(p.halfAnImage(), script.Mark(20))
		mark := p.events[len(p.events)-1]
		p.expect("reset 20 partial @0", "image 20 a1 partial @0", "txn 16 n partial @0", "txn 17 o partial @0", "mark 20 @20")
		moved := []position{rangefollow.New(2, 18, 3, 15), rangefollow.New(3, 17, 2, 12)}
		if !cmp.Equal(mark.Moved, moved) || !cmp.Equal(mark.Retired, []uint64{1}) {
			p.t.Errorf("the mark moved %v and retired %v", mark.Moved, mark.Retired)
		}
	})
}

func TestStagingConsumerResumesFromBeforeABrokenImage(t *testing.T) {
	opts := resumed()
	opts.Staged = true
	scripted(t, opts, func(p *play) {
		p.halfAnImage().Fail(kv.ErrUnavailable)
		s := p.resumes(5, 10, script.At(1, 9, 2, 7))
		p.expect("reset 20 partial @10", "image 20 a1 partial @10", "txn 16 n partial @10", "abort 20 @10")
		p.send(s, script.Hello(5), script.Record(script.At(1, 11, 2, 7), "a1=1"), script.Mark(11))
		p.expect("txn 11 a1 @11", "mark 11 @11")
	})
}

func TestOtherConsumersGetAWholeImageAfterABrokenOne(t *testing.T) {
	scripted(t, resumed(), func(p *play) {
		p.halfAnImage().Fail(kv.ErrUnavailable)
		p.expect("reset 20 partial @0", "image 20 a1 partial @0", "txn 16 n partial @0")
		for what, event := range map[string]*kvpb.FollowEvent{
			"a tail":          script.Mark(25),
			"a partial image": script.Reset(25, kv.Prefix("a")),
			"an older image":  script.Reset(19, span),
		} {
			if p.resumes(5, 0).Send(script.Hello(5), event) == nil {
				p.t.Fatalf("%s was taken", what)
			}
		}
		p.send(p.resumes(5, 0), script.Hello(5), script.Reset(20, span), script.Mark(20))
		p.expect("reset 20 partial @0", "mark 20 @20")
	})
}

func TestMalformedImagesAreAborted(t *testing.T) {
	opts := resumed()
	opts.Staged = true
	for name, event := range map[string]*kvpb.FollowEvent{
		"key out of order":       script.Image("a0=1"),
		"key that was not reset": script.Image("b=1"),
		"record past the image":  script.Record(script.At(3, 21, 2, 12)),
		"mark past the image":    script.Mark(21),
		"second reset":           script.Reset(30, span),
	} {
		t.Run(name, func(t *testing.T) {
			scripted(t, opts, func(p *play) {
				if p.halfAnImage().Send(event) == nil {
					p.t.Fatal("it was taken")
				}
				p.resumes(5, 10, script.At(1, 9, 2, 7))
				if last := p.events[len(p.events)-1]; last.Kind != rangefollow.KindAbort {
					p.t.Errorf("the last event is %+v", last)
				}
			})
		})
	}
}

func TestSeveralSpansAreCheckedAsOne(t *testing.T) {
	more := []kv.Span{kv.Prefix("y")}
	scripted(t, rangefollow.Options{MoreSpans: more}, func(p *play) {
		if p.Accept().Send(script.Hello(5), script.Reset(10, span)) == nil {
			p.t.Fatal("an image of only the first span was taken")
		}
		if p.Accept().Send(script.Hello(5), script.Reset(10, kv.Span{}), script.Image("x=1")) == nil {
			p.t.Fatal("an image of a key between the spans was taken")
		}
	})
	opts := resumed()
	opts.MoreSpans = more
	scripted(t, opts, func(p *play) {
		s := p.Accept()
		p.send(s, script.Hello(5), script.Record(script.At(1, 11, 2, 7), "a=1", "y=1"), script.Mark(11))
		if s.Send(script.Record(script.At(1, 12, 2, 7), "x=1"), script.Mark(12)) == nil {
			p.t.Fatal("a change between the spans was taken")
		}
		p.expect("txn 11 a y @11", "mark 11 @11")
	})
}

func TestNewTimelineReplacesTheOld(t *testing.T) {
	scripted(t, resumed(), func(p *play) {
		s := p.Accept()
		p.send(s, script.Hello(6), script.Reset(7, span, script.At(1, 6, 1, 6)), script.Mark(7))
		p.expect("reset 7 partial @0", "mark 7 @7")
		s.Fail(kv.ErrUnavailable)
		if p.resumes(6, 7, script.At(1, 6, 1, 6)).Send(script.Hello(5)) == nil {
			p.t.Error("the old timeline was taken back")
		}
	})
}

func TestFinalErrors(t *testing.T) {
	stranger := script.Hello(5)
	stranger.GetHello().StoreId = "other"
	opts := resumed()
	opts.StopOnNewTimeline = true
	for name, c := range map[string]struct {
		end  func(*script.Stream)
		want error
	}{
		"another store":   {func(s *script.Stream) { _ = s.Send(stranger) }, kv.ErrWrongStore},
		"a new timeline":  {func(s *script.Stream) { _ = s.Send(script.Hello(6)) }, kv.ErrWrongStore},
		"a newer member":  {func(s *script.Stream) { _ = s.Send(script.Hello(5), &kvpb.FollowEvent{}) }, kv.ErrVersion},
		"a future cursor": {func(s *script.Stream) { s.Fail(kv.ErrFutureLSN) }, kv.ErrFutureLSN},
	} {
		t.Run(name, func(t *testing.T) {
			scripted(t, opts, func(p *play) {
				c.end(p.Accept())
				for _, err := range []error{script.Await(p.t, p.ended), p.WaitFor(p.t.Context(), 11)} {
					if !errors.Is(err, c.want) {
						p.t.Errorf("got %v, want %v", err, c.want)
					}
				}
			})
		})
	}
}

func TestFromNowHoldsOnlyUntilTheFirstMark(t *testing.T) {
	scripted(t, rangefollow.Options{FromNow: true}, func(p *play) {
		s := p.Accept()
		p.send(s, script.Hello(5))
		s.Fail(kv.ErrUnavailable)
		if s = p.resumes(5, 0); !s.Request.GetFromNow() {
			p.t.Fatal("asked for an image")
		}
		p.send(s, script.Hello(5), script.Mark(30))
		s.Fail(kv.ErrUnavailable)
		if p.resumes(5, 30).Request.GetFromNow() {
			p.t.Fatal("would skip what happened between streams")
		}
	})
}

func TestSilentMemberIsLeftButASlowSinkIsNotSilence(t *testing.T) {
	scripted(t, resumed(), func(p *play) {
		s := p.Accept()
		p.delay = time.Minute
		p.send(s, script.Hello(5), script.Mark(11))
		time.Sleep(4 * time.Second)
		p.send(s, script.Mark(12))
		quiet := time.Now()
		script.Await(p.t, s.Ended)
		if waited := time.Since(quiet); waited < 5*time.Second || waited > 6*time.Second {
			p.t.Errorf("left after %v", waited)
		}
		p.resumes(5, 12, script.At(1, 9, 2, 7))
	})
}

func TestBackoffGrowsToItsBound(t *testing.T) {
	scripted(t, resumed(), func(p *play) {
		var pause time.Duration
		s := p.Accept()
		for range 20 {
			s.Fail(kv.ErrOverloaded)
			broke := time.Now()
			s = p.Accept()
			pause = time.Since(broke)
		}
		if pause < 500*time.Millisecond || pause > time.Second {
			p.t.Errorf("the last pause was %v", pause)
		}
	})
}

func TestAcksAreCoalescedAndAskForTheNearestLSN(t *testing.T) {
	scripted(t, resumed(), func(p *play) {
		s := p.Accept()
		p.send(s, script.Hello(5))
		for lsn := uint64(11); lsn <= 20; lsn++ { // while nobody takes acks
			p.send(s, script.Mark(lsn))
			time.Sleep(time.Second)
		}
		if ack := script.Await(p.t, s.Acks); ack.GetAppliedLsn() != 20 {
			p.t.Fatalf("the first ack is %v", ack)
		}

		reached := make(chan error)
		for _, lsn := range []uint64{90, 30} {
			go func() { reached <- p.WaitFor(p.t.Context(), lsn) }()
		}
		began := time.Now()
		for _, lsn := range []uint64{30, 90} {
			synctest.Wait()
			if ack := script.Await(p.t, s.Acks); ack.GetWantedLsn() != lsn {
				p.t.Fatalf("the ack is %v, want it to ask for %d", ack, lsn)
			}
			p.send(s, script.Mark(lsn))
			if err := script.Await(p.t, reached); err != nil {
				p.t.Fatal(err)
			}
		}
		if waited := time.Since(began); waited != 0 {
			p.t.Errorf("the asking waited %v for a timer", waited)
		}
	})
}

func TestWaitCurrentTrustsOnlyANewStream(t *testing.T) {
	scripted(t, resumed(), func(p *play) {
		old := p.Accept()
		current := make(chan error, 1)
		go func() { current <- p.WaitCurrent(p.t.Context()) }()
		synctest.Wait()
		p.send(old, script.Hello(5), script.Current(11))

		s := p.resumes(5, 11, script.At(1, 9, 2, 7))
		p.send(s, script.Hello(5), script.Mark(12))
		if synctest.Wait(); len(current) > 0 {
			p.t.Fatal("returned before a quorum had confirmed anything after the call")
		}
		p.send(s, script.Current(13))
		if err := script.Await(p.t, current); err != nil {
			p.t.Fatal(err)
		}
	})
}

func TestWaitThatTimesOutNamesTheOutage(t *testing.T) {
	scripted(t, resumed(), func(p *play) {
		p.Accept().Fail(kv.ErrUnavailable)
		ctx, cancel := context.WithTimeout(p.t.Context(), time.Second)
		defer cancel()
		if err := p.WaitFor(ctx, 11); !errors.Is(err, context.DeadlineExceeded) || !errors.Is(err, kv.ErrUnavailable) {
			p.t.Errorf("got %v", err)
		}
	})
}

func TestBadArguments(t *testing.T) {
	source := script.NewSource(t)
	for name, c := range map[string]struct {
		source rangefollow.Source
		span   kv.Span
		opts   rangefollow.Options
	}{
		"no source":                {span: span},
		"reversed span":            {source: source, span: kv.Span{Start: span.End, End: span.Start}},
		"reserved span":            {source: source, span: kv.Prefix(kv.Reserved)},
		"negative silence":         {source, span, rangefollow.Options{Silence: -1}},
		"position past the cursor": {source, span, rangefollow.Options{From: rangefollow.Since(5), Positions: resumed().Positions}},
	} {
		if _, err := rangefollow.NewFollower(c.source, c.span, c.opts); !errors.Is(err, kv.ErrInvalid) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

// replay sends one transaction after another, as fast as they are taken.
type replay struct{ *testing.B }

func (b replay) Exchange(_ context.Context, req *kvpb.FollowRequest, _ <-chan *kvpb.FollowAck, receive func(*kvpb.FollowBatch) error) error {
	err := receive(&kvpb.FollowBatch{Events: []*kvpb.FollowEvent{script.Hello(5)}})
	for lsn := req.GetCursor().GetLsn() + 1; err == nil && b.Loop(); lsn++ {
		err = receive(&kvpb.FollowBatch{Events: []*kvpb.FollowEvent{script.Record(script.At(1, lsn, 2, 7), "a=1"), script.Mark(lsn)}})
	}
	return errors.Join(err, kv.ErrClosed)
}

func BenchmarkTransaction(b *testing.B) {
	for _, ranges := range []uint64{1, 10_000} {
		b.Run(fmt.Sprint("ranges=", ranges), func(b *testing.B) {
			opts := resumed()
			for id := uint64(2); id <= ranges; id++ {
				opts.Positions = append(opts.Positions, rangefollow.AtOrigin(id))
			}
			f, err := rangefollow.NewFollower(replay{b}, span, opts)
			if err != nil {
				b.Fatal(err)
			}
			if err := f.Run(b.Context(), rangefollow.SinkFunc(func([]rangefollow.Event) error { return nil })); !errors.Is(err, kv.ErrClosed) {
				b.Fatal(err)
			}
		})
	}
}

func TestCurrentMarkVouchesForWhenItsTokenWasMade(t *testing.T) {
	scripted(t, resumed(), func(p *play) {
		s := p.Accept()
		opened := time.Now()
		p.send(s, script.Hello(5))
		first, second := script.Current(11), script.Current(12)
		second.GetMark().Token = script.Await(p.t, s.Acks).GetToken()
		second.GetMark().Token = script.Await(p.t, s.Acks).GetToken() // with no progress to report
		acked := time.Now()
		time.Sleep(3 * time.Second)
		p.send(s, first, second)
		if got := p.events; !got[0].CurrentAt.Equal(opened) || !got[1].CurrentAt.Equal(acked) || !acked.After(opened) {
			p.t.Errorf("the marks vouch for %v and %v, want %v and %v", got[0].CurrentAt, got[1].CurrentAt, opened, acked)
		}

		wild := script.Current(13)
		wild.GetMark().Token = 1 << 60
		if err := s.Send(wild); !errors.Is(err, kv.ErrUnavailable) || !strings.Contains(err.Error(), "token") {
			p.t.Errorf("a token that was never sent got %v", err)
		}
	})
}
