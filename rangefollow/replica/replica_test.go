package replica_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"log"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/goleak"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
	"github.com/rangestore/rangestore/rangefollow"
	"github.com/rangestore/rangestore/rangefollow/internal/script"
	"github.com/rangestore/rangestore/rangefollow/replica"
)

func TestMain(m *testing.M) {
	if arguments := os.Getenv(childVariable); arguments != "" {
		log.Fatal("the child was not killed: ", runChild(arguments))
	}
	goleak.VerifyTestMain(m)
}

var span = kv.Span{Start: []byte("a"), End: []byte("x")}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func fails(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got %v, want %v", err, want)
	}
}

func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), script.Patience)
	t.Cleanup(cancel)
	return ctx
}

func open(t *testing.T, source rangefollow.Source, span kv.Span, opts replica.Options) *replica.Replica {
	t.Helper()
	r, err := replica.Open(source, span, opts)
	check(t, err)
	t.Cleanup(func() { _ = r.Close() })
	return r
}

func onDiskAndInMemory(t *testing.T, test func(t *testing.T, opts replica.Options)) {
	t.Run("disk", func(t *testing.T) { test(t, replica.Options{Dir: t.TempDir()}) })
	t.Run("memory", func(t *testing.T) { test(t, replica.Options{}) })
}

// filled returns a replica that holds a1=1 a2=1 n=1 at LSN 10, and its stream.
func filled(t *testing.T, opts replica.Options) (*replica.Replica, *script.Source, *script.Stream) {
	t.Helper()
	source := script.NewSource(t)
	r := open(t, source, span, opts)
	s := source.Accept()
	check(t, s.Send(script.Hello(1), script.Reset(10, span, script.At(1, 9, 2, 7), script.At(2, 8, 2, 7)),
		script.Image("a1=1", "a2=1", "n=1"), script.Current(10)))
	return r, source, s
}

type scanner interface {
	Scan(kv.Span) iter.Seq2[kv.Item, error]
}

func dump(from scanner, span kv.Span) (string, error) {
	var items []string
	for item, err := range from.Scan(span) {
		if err != nil {
			return "", err
		}
		items = append(items, fmt.Sprintf("%s=%s", item.Key, item.Value))
	}
	return strings.Join(items, " "), nil
}

func holds(t *testing.T, from scanner, want string) {
	t.Helper()
	if got, err := dump(from, kv.Span{}); got != want || err != nil {
		t.Fatalf("holds %q, %v; want %q", got, err, want)
	}
}

func TestNotReadyUntilFilled(t *testing.T) {
	onDiskAndInMemory(t, func(t *testing.T, opts replica.Options) {
		source := script.NewSource(t)
		r := open(t, source, span, opts)
		s := source.Accept()
		check(t, s.Send(script.Hello(1), script.Reset(10, span), script.Image("a=1")))
		_, err := r.Get([]byte("a"))
		fails(t, err, replica.ErrNotReady)
		_, err = dump(r, span)
		fails(t, err, replica.ErrNotReady)
		if _, known := r.Staleness(); known {
			t.Error("an empty replica claims to know how stale it is")
		}

		check(t, s.Send(script.Current(10)))
		check(t, r.Ready(patient(t)))
		holds(t, r, "a=1")
		_, err = r.Get([]byte("b"))
		fails(t, err, kv.ErrNotFound)
		_, err = r.Get([]byte("z"))
		fails(t, err, kv.ErrInvalid)
		_, err = dump(r, kv.Prefix("z"))
		fails(t, err, kv.ErrInvalid)
	})
}

func TestImageAppearsInOneStepOrNotAtAll(t *testing.T) {
	onDiskAndInMemory(t, func(t *testing.T, opts replica.Options) {
		var updates []string
		opts.OnChange = func(u replica.Update) { updates = append(updates, fmt.Sprint(u.LSN, len(u.Records), u.Reloaded)) }
		r, source, s := filled(t, opts)
		answer := func(image ...string) []*kvpb.FollowEvent {
			return []*kvpb.FollowEvent{
				script.Reset(20, kv.Prefix("a"), script.At(2, 16, 2, 7), script.At(3, 18, 2, 12)), script.Image(image...),
				script.Record(script.At(2, 15, 2, 7), "n", "o=2"), script.Record(script.At(2, 16, 2, 7), "p=2"),
			}
		}
		check(t, s.Send(answer("a9=lost")...))
		holds(t, r, "a1=1 a2=1 n=1")
		s.Fail(kv.ErrUnavailable)

		// This member still has the tail, and then trims it.
		s = source.Accept()
		check(t, s.Send(script.Hello(1), script.Record(script.At(1, 11, 2, 7), "a3=1"), script.Mark(11)))
		holds(t, r, "a1=1 a2=1 a3=1 n=1")
		check(t, s.Send(answer("a2=2")...))
		check(t, s.Send(script.Mark(20), script.Record(script.At(3, 21, 2, 12), "a4=2"), script.Mark(21)))
		holds(t, r, "a2=2 a4=2 o=2 p=2")

		if diff := cmp.Diff([]string{"10 0 true", "11 1 false", "20 0 true", "21 1 false"}, updates); diff != "" {
			t.Errorf("updates (-want +got):\n%s", diff)
		}
		want := []rangefollow.RangeStreamPosition{rangefollow.New(2, 16, 2, 7), rangefollow.New(3, 21, 2, 12)}
		if diff := cmp.Diff(want, r.Stats().Positions); diff != "" {
			t.Errorf("positions (-want +got):\n%s", diff)
		}
	})
}

func TestViewStaysAtItsLSN(t *testing.T) {
	onDiskAndInMemory(t, func(t *testing.T, opts replica.Options) {
		r, _, s := filled(t, opts)
		view, err := r.View()
		check(t, err)
		item, err := view.Get([]byte("n"))
		check(t, err)
		item.Value[0] = 'x' // the caller's own

		check(t, s.Send(script.Record(script.At(1, 11, 2, 7), "a1", "a2=2"), script.Mark(11)))
		check(t, s.Send(script.Reset(20, span), script.Image("b=3"), script.Mark(20)))
		holds(t, r, "b=3")
		holds(t, view, "a1=1 a2=1 n=1")
		if view.LSN() != 10 || r.LSN() != 20 {
			t.Errorf("the view is at %d and the replica at %d", view.LSN(), r.LSN())
		}
		view.Close()
		view.Close()
		_, err = view.Get([]byte("n"))
		fails(t, err, kv.ErrClosed)
	})
}

func TestScanCrossesPages(t *testing.T) {
	onDiskAndInMemory(t, func(t *testing.T, opts replica.Options) {
		r, _, s := filled(t, opts)
		var items []string
		for i := range 1000 {
			items = append(items, fmt.Sprintf("k%04d=%d", i, i))
		}
		check(t, s.Send(script.Reset(20, span), script.Image(items...), script.Mark(20)))
		got, err := dump(r, kv.Span{Start: []byte("k0100"), End: []byte("k0900")})
		if want := strings.Join(items[100:900], " "); got != want || err != nil {
			t.Errorf("got %s, %v", got, err)
		}
	})
}

func TestCloseEndsReadsAndWaits(t *testing.T) {
	onDiskAndInMemory(t, func(t *testing.T, opts replica.Options) {
		r, _, s := filled(t, opts)
		view, err := r.View()
		check(t, err)
		defer view.Close()
		waited := make(chan error)
		go func() { waited <- r.WaitFor(t.Context(), 99) }()
		check(t, s.Send(script.Reset(20, span), script.Image("b=3")))

		for _, err := range r.Scan(span) { // an open scan must not hold Close up
			check(t, errors.Join(err, r.Close()))
		}
		_, getErr := r.Get([]byte("n"))
		_, viewErr := view.Get([]byte("n"))
		for _, err := range []error{script.Await(t, waited), getErr, viewErr, r.Ready(t.Context()), r.WaitCurrent(t.Context()), r.Err()} {
			fails(t, err, kv.ErrClosed)
		}
	})
}

func TestGateSurvivesARestart(t *testing.T) {
	opts := replica.Options{Dir: t.TempDir()}
	r, source, s := filled(t, opts)
	check(t, s.Send(script.Record(script.At(1, 11, 3, 11)), script.Mark(12)))
	check(t, r.Close())

	r = open(t, source, span, opts)
	check(t, r.Ready(patient(t)))
	for _, events := range [][]*kvpb.FollowEvent{
		{script.Hello(1), script.Record(script.At(1, 13, 3, 7), "a1=late"), script.Mark(13)},
		{script.Hello(1), script.Reset(13, span, script.At(1, 13, 2, 11)), script.Mark(13)},
	} {
		fails(t, source.Accept().Send(events...), kv.ErrUnavailable)
	}
	stranger := script.Hello(1)
	stranger.GetHello().StoreId = "other"
	s = source.Accept()
	holds(t, r, "a1=1 a2=1 n=1")
	if _, known := r.Staleness(); !known || r.Stats().Refusals != 2 || s.Request.GetCursor().GetLsn() != 12 {
		t.Errorf("stats are %+v, the request %v, and staleness is known: %v", r.Stats(), s.Request, known)
	}

	fails(t, s.Send(stranger), kv.ErrWrongStore)
	script.Await(t, r.Done())
	_, err := r.Get([]byte("n"))
	fails(t, err, kv.ErrWrongStore)
	fails(t, r.Ready(t.Context()), kv.ErrWrongStore)
}

func TestNewTimelineReplacesKeysAndPositions(t *testing.T) {
	opts := replica.Options{Dir: t.TempDir()}
	r, source, s := filled(t, opts)
	s.Fail(kv.ErrUnavailable)
	check(t, source.Accept().Send(script.Hello(50), script.Reset(50, span, script.At(2, 50, 1, 50)), script.Image("b=1"), script.Mark(50)))
	check(t, r.Close())

	r = open(t, source, span, opts)
	fails(t, source.Accept().Send(script.Hello(1), script.Mark(60)), kv.ErrUnavailable)
	holds(t, r, "b=1")
	if stats := r.Stats(); stats.Timeline != 50 || !cmp.Equal(stats.Positions, []rangefollow.RangeStreamPosition{rangefollow.New(2, 50, 1, 50)}) {
		t.Errorf("stats are %+v", stats)
	}
}
