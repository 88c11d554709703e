package pressure

import (
	"testing"
	"time"

	"github.com/rangestore/rangestore/integration/jepsen/internal/history"
	"github.com/rangestore/rangestore/integration/jepsen/internal/verdict"
	"github.com/rangestore/rangestore/kv"
)

func TestCheck(t *testing.T) {
	const end = time.Minute
	lose := func(o *observed) { o.sessions[0].lost = kv.ErrSessionEnded }
	for name, c := range map[string]struct {
		change func(*observed)
		want   verdict.Status
	}{
		"good":                    {func(*observed) {}, verdict.Held},
		"unknown landed":          {func(o *observed) { o.written["0/1"] = true }, verdict.Held},
		"overloaded landed":       {func(o *observed) { o.written["0/2"] = true }, verdict.Violated},
		"unavailable landed":      {func(o *observed) { o.written["0/3"] = true }, verdict.Violated},
		"acknowledged lost":       {func(o *observed) { clear(o.written) }, verdict.Violated},
		"not retryable":           {func(o *observed) { o.bursts[0].Data.Endings += string(ending(kv.ErrLimit)) }, verdict.Violated},
		"too much memory":         {func(o *observed) { o.peakRSS = memoryBound + 1 }, verdict.Violated},
		"memory unknown":          {func(o *observed) { o.peakRSS = 0 }, verdict.Unproven},
		"no final read":           {func(o *observed) { o.written = nil }, verdict.Unproven},
		"nobody stalled":          {func(o *observed) { o.stalls = 0 }, verdict.Unproven},
		"starved":                 {lose, verdict.Violated},
		"lost long after a fault": {func(o *observed) { lose(o); o.faults = []history.Fault{{End: time.Second}} }, verdict.Violated},
		"lost in a fault":         {func(o *observed) { lose(o); o.faults = []history.Fault{{End: end - ttl}} }, verdict.Held},
		"lost on a busy machine":  {func(o *observed) { lose(o); o.heartbeats = o.heartbeats[:55] }, verdict.Held},
	} {
		endings := []byte{ending(nil), ending(kv.ErrOutcomeUnknown), ending(kv.ErrOverloaded), ending(kv.ErrUnavailable)}
		o := observed{
			bursts: []history.Op[burst]{{Data: burst{Endings: string(endings)}}}, written: map[string]bool{"0/0": true},
			sessions: []session{{ended: end}}, stalls: 1, bulkWrites: 1, peakRSS: memoryBound,
		}
		for at := time.Duration(0); at < end; at += time.Second {
			o.heartbeats = append(o.heartbeats, history.Call{Start: at, End: at + time.Millisecond})
		}
		c.change(&o)
		if f := o.check("pressure"); f.Status != c.want {
			t.Errorf("%s: want %s, got %+v", name, c.want, f)
		}
	}
}
