package node

import (
	"testing"
	"time"

	"github.com/rangestore/rangestore/fsm"
)

func TestSessionsFallDue(t *testing.T) {
	start := time.Now()
	at := start.Add
	renewal := func(count uint64) []fsm.Renewal {
		return []fsm.Renewal{{Session: 1, Count: count, TTL: 10 * time.Second}}
	}
	var l liveness
	expect := func(what string, term uint64, d time.Duration, want int) {
		t.Helper()
		if got := l.due(term, at(d)); len(got) != want {
			t.Fatalf("%s: %v are due, want %d", what, got, want)
		}
	}

	l.reset(nil, start)
	l.note(2, renewal(1), start)
	l.note(3, nil, at(time.Second))
	expect("within the TTL", 3, 9*time.Second, 0)
	expect("an early election does not restart the TTL", 3, 10*time.Second, 1)
	expect("a leader that has applied nothing of its own", 4, 11*time.Second, 0)

	l.note(4, nil, at(11*time.Second))
	l.note(5, nil, at(12*time.Second))
	expect("within the grace", 5, 12*time.Second, 0)
	expect("the grace is given once", 5, 11*time.Second+sessionGrace, 1)

	l.note(5, renewal(2), at(20*time.Second))
	l.reset(renewal(2), at(29*time.Second))
	expect("after a renewal", 5, 29*time.Second, 0)
	expect("an install does not restart the TTL", 5, 30*time.Second, 1)

	var restarted liveness
	restarted.reset(renewal(2), at(25*time.Second))
	restarted.note(5, nil, at(25*time.Second))
	restarted.adopt(l.report(at(26*time.Second)), at(26*time.Second))
	if early, due := restarted.due(5, at(29*time.Second)), restarted.due(5, at(30*time.Second)); len(early) != 0 || len(due) != 1 {
		t.Fatalf("a restarted member has %v due before its peer and %v with it", early, due)
	}

	l.note(5, []fsm.Renewal{{Session: 1}}, at(30*time.Second))
	expect("after its end", 5, time.Hour, 0)
}
