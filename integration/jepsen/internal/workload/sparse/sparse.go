// Package sparse checks what catching up costs. A replica of a large, quiet
// range is closed while a few of its keys and many others change. It must then
// be sent those few, and little else.
package sparse

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strconv"
	"time"

	"github.com/rangestore/rangestore/integration/jepsen/internal/history"
	"github.com/rangestore/rangestore/integration/jepsen/internal/verdict"
	"github.com/rangestore/rangestore/integration/jepsen/internal/workload"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/rangefollow/replica"
	"github.com/rangestore/rangestore/store/client"
)

const (
	keys      = 2000
	valueSize = 256
	// Each absence has up to maxChanges writes in the range, and noiseWrites beside it.
	maxChanges  = 5
	noiseWrites = 60
	writePause  = 10 * time.Millisecond
	// maxAbsence cuts the noise short while writes are slow.
	maxAbsence  = 3 * time.Second
	writeTime   = time.Second
	catchUpTime = 10 * time.Second
)

// catchUp is one opening of the replica, until it was current.
type catchUp struct {
	// From and To are the replica's LSNs before and after.
	From uint64 `json:"from"`
	To   uint64 `json:"to"`
	// Changes is at least the number of the range's transactions between them.
	Changes uint64 `json:"changes"`
	// Missed counts the acknowledged transactions that it lacked even then.
	Missed  uint64 `json:"missed,omitempty"`
	Records uint64 `json:"records"`
	Images  uint64 `json:"images"`
	Bytes   uint64 `json:"bytes"`
	// Horizon is the range's, afterwards. Horizons only rise.
	Horizon uint64 `json:"horizon"`
}

type sparse struct {
	env      *workload.Env
	client   *client.Client
	rand     *rand.Rand
	writes   *history.Log[string]
	catchUps *history.Log[catchUp]
	// Each write to the range adds 1 to a count in it. These are the count that
	// the replica last showed, and how many such writes were acknowledged.
	shown, acknowledged uint64
	// lsn is where the replica was last closed.
	lsn uint64
}

// New returns the workload.
func New(env *workload.Env) workload.Workload {
	return &sparse{
		env: env, rand: env.Rand(0),
		writes:   history.NewLog[string](env.Recorder, env.Name),
		catchUps: history.NewLog[catchUp](env.Recorder, env.Name),
	}
}

func (s *sparse) quiet() kv.Span { return kv.Prefix(s.env.Prefix() + "quiet/") }

func (s *sparse) countKey() []byte { return append(s.quiet().Start, "count"...) }

func (s *sparse) put(area string, i int) kv.Op {
	return kv.Put(s.env.Key("%s/%04d", area, i), make([]byte, valueSize))
}

func (s *sparse) Setup(ctx context.Context) (err error) {
	if s.client, err = s.env.Dial(); err != nil {
		return err
	}
	fill := kv.Txn{If: []kv.Compare{kv.Absent(s.countKey())}, Then: []kv.Op{kv.Add(s.countKey(), 0)}}
	for i := range keys {
		fill.Then = append(fill.Then, s.put("quiet", i))
	}
	return workload.Retry(ctx, func(ctx context.Context) error {
		if err := s.client.Split(ctx, s.quiet().Start, s.quiet().End); err != nil {
			return err
		}
		if _, err := s.client.Txn(ctx, fill); err != nil {
			return err
		}
		return s.catchUp(ctx, new(catchUp))
	})
}

func (s *sparse) Run(ctx context.Context) error {
	for {
		for range 1 + s.rand.IntN(maxChanges) {
			if s.write(ctx, "change", s.put("quiet", s.rand.IntN(keys)), kv.Add(s.countKey(), 1)) == nil {
				s.acknowledged++
			}
		}
		for i, began := 0, time.Now(); i < noiseWrites && time.Since(began) < maxAbsence; i++ {
			if !workload.Sleep(ctx, writePause) {
				return nil
			}
			_ = s.write(ctx, "noise", s.put("noise", i)) // the history has the outcome
		}
		call, cancel := context.WithTimeout(ctx, catchUpTime)
		err := s.measure(call)
		expired := call.Err() != nil
		if cancel(); err != nil && !expired {
			return err
		}
	}
}

func (s *sparse) write(ctx context.Context, name string, ops ...kv.Op) error {
	ctx, cancel := context.WithTimeout(ctx, writeTime)
	defer cancel()
	_, err := s.writes.Do(0, name, string(ops[0].Key), func(*string) error {
		_, err := s.client.Txn(ctx, kv.Txn{Then: ops})
		return err
	})
	return err
}

func (s *sparse) measure(ctx context.Context) error {
	_, err := s.catchUps.Do(0, "catch-up", catchUp{}, func(c *catchUp) error { return s.catchUp(ctx, c) })
	return err
}

func (s *sparse) catchUp(ctx context.Context, c *catchUp) (err error) {
	r, err := replica.Open(s.client, s.quiet(), replica.Options{Dir: filepath.Join(s.env.RunDir, s.env.Name, "replica"), Name: s.env.Name})
	if err != nil {
		return err
	}
	defer func() {
		err = errors.Join(err, r.Close())
		s.lsn = r.Stats().LSN
	}()
	if err := r.WaitCurrent(ctx); err != nil {
		return err
	}
	// The statistics come before the count, since a late write may yet raise both.
	stats := r.Stats()
	item, err := r.Get(s.countKey())
	if err != nil {
		return err
	}
	count, err := strconv.ParseUint(string(item.Value), 10, 64)
	if err != nil {
		return err
	}
	ranges, err := s.client.Ranges(ctx, s.quiet())
	if err != nil {
		return err
	}
	if len(ranges) != 1 || !ranges[0].Span.Equal(s.quiet()) {
		return fmt.Errorf("%v is no longer a range of its own", s.quiet())
	}
	*c = catchUp{
		From: s.lsn, To: stats.LSN, Changes: count - min(s.shown, count), Missed: s.acknowledged - min(count, s.acknowledged),
		Records: stats.Records, Images: stats.Images, Bytes: stats.Bytes, Horizon: ranges[0].Horizon,
	}
	s.shown = count
	return nil
}

func (s *sparse) Finish(ctx context.Context) error { return workload.Retry(ctx, s.measure) }

func (s *sparse) Check(context.Context) []verdict.Finding {
	return []verdict.Finding{check(s.env.Name, s.catchUps.Ops())}
}

func (s *sparse) Close() error {
	if s.client == nil {
		return nil
	}
	return s.client.Close()
}
