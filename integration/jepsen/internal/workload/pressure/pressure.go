// Package pressure checks that a node stays bounded and fair. Followers and
// scans stop reading while large values are written, and calls come in bursts,
// on the same client as a session that must go on renewing.
package pressure

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rangestore/rangestore/integration/jepsen/internal/history"
	"github.com/rangestore/rangestore/integration/jepsen/internal/verdict"
	"github.com/rangestore/rangestore/integration/jepsen/internal/workload"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/rangefollow"
	"github.com/rangestore/rangestore/store/client"
)

const (
	// A run writes bulkBudget in large values, however long it is, since disks are
	// small. That is more than flow control hides, and a node that queued it for
	// each stalled follower would pass memoryBound.
	bulkBudget    = 24 << 20
	bulkValueSize = 256 << 10
	bulkKeys      = 24
	// The stalled readers all use the first node.
	stalledFollowers = 24
	stalledScans     = 4
	scanStall        = 8 * time.Second

	ttl            = 10 * time.Second
	heartbeatPause = 100 * time.Millisecond
)

// Processes, as the history numbers them.
const (
	bulkProcess = iota
	burstProcess
	heartbeatProcess
)

type pressure struct {
	env     *workload.Env
	clients workload.Clients

	bulk, heartbeats *history.Log[struct{}]
	bursts           *history.Log[burst]
	sessions         []session
	stalls           atomic.Int64

	written map[string]bool
	peakRSS uint64
}

// New returns the workload.
func New(env *workload.Env) workload.Workload {
	log := func() *history.Log[struct{}] { return history.NewLog[struct{}](env.Recorder, env.Name) }
	return &pressure{env: env, bulk: log(), heartbeats: log(), bursts: history.NewLog[burst](env.Recorder, env.Name)}
}

func (p *pressure) bulkSpan() kv.Span { return kv.Prefix(p.env.Prefix() + "bulk/") }

func (p *pressure) Setup(ctx context.Context) error {
	if err := p.clients.Connect(p.env); err != nil {
		return err
	}
	return workload.SplitAt(ctx, p.clients.Roaming, [][]byte{p.bulkSpan().Start, p.bulkSpan().End})
}

func (p *pressure) Run(ctx context.Context) error {
	var all sync.WaitGroup
	for range stalledFollowers {
		all.Go(func() { p.stallFollower(ctx) })
	}
	for range stalledScans {
		all.Go(func() { p.stallScans(ctx) })
	}
	all.Go(func() { p.writeBulk(ctx) })
	all.Go(func() { p.sendBursts(ctx) })
	all.Go(func() { p.holdSessions(ctx) })
	heart := workload.Caller{Process: heartbeatProcess, Client: p.clients.Roaming, Pause: heartbeatPause, Deadlines: workload.Deadlines{time.Second}}
	p.env.Drive(ctx, []workload.Caller{heart}, func(ctx context.Context, c *workload.Caller) {
		p.put(ctx, p.heartbeats, c.Process, "heartbeat", "heartbeat", nil)
	})
	all.Wait()
	return nil
}

func (p *pressure) put(ctx context.Context, log *history.Log[struct{}], process int, name, key string, value []byte) {
	_, _ = log.Do(process, name, struct{}{}, func(*struct{}) error {
		_, err := p.clients.Roaming.Put(ctx, []byte(p.env.Prefix()+key), value)
		return err
	})
}

func (p *pressure) writeBulk(ctx context.Context) {
	const writes = bulkBudget / bulkValueSize
	noise, value := rand.NewChaCha8([32]byte{}), make([]byte, bulkValueSize)
	for i := 0; i < writes && workload.Sleep(ctx, p.env.Duration/(2*writes)); i++ {
		_, _ = noise.Read(value) // it never fails, and nothing can compress the result
		call, cancel := context.WithTimeout(ctx, ttl)
		p.put(call, p.bulk, bulkProcess, "bulk", fmt.Sprintf("bulk/%02d", i%bulkKeys), value)
		cancel()
	}
}

// stallFollower takes one event, and no more. A stream that broke under it stays
// broken, so it does not add to the load after its node has restarted.
func (p *pressure) stallFollower(ctx context.Context) {
	for _, err := range p.clients.Pinned[0].Follow(ctx, p.bulkSpan(), rangefollow.Options{Name: p.env.Name}) {
		if err == nil {
			p.stalls.Add(1)
			<-ctx.Done()
		}
		return
	}
}

func (p *pressure) stallScans(ctx context.Context) {
	for workload.Sleep(ctx, time.Second) {
		for _, err := range p.clients.Pinned[0].Scan(ctx, p.bulkSpan()) {
			if err == nil {
				p.stalls.Add(1)
				workload.Sleep(ctx, scanStall)
			}
			break
		}
	}
}

// holdSessions keeps one session open, and notes each loss.
func (p *pressure) holdSessions(ctx context.Context) {
	for workload.Sleep(ctx, heartbeatPause) {
		s, err := p.clients.Roaming.NewSession(ctx, p.env.Name, ttl)
		if err != nil {
			continue
		}
		opened := p.env.Recorder.Now()
		select {
		case <-ctx.Done():
		case <-s.Context().Done():
		}
		p.sessions = append(p.sessions, session{opened, p.env.Recorder.Now(), context.Cause(s.Context())})
		_ = s.Close() // or it expires
	}
}

func (p *pressure) Finish(ctx context.Context) error {
	if p.env.PeakRSS != nil {
		p.peakRSS = p.env.PeakRSS()
	}
	return workload.Retry(ctx, func(ctx context.Context) error {
		written := map[string]bool{}
		for item, err := range p.clients.Roaming.Scan(ctx, kv.Prefix(p.burstPrefix()), client.KeysOnly()) {
			if err != nil {
				return err
			}
			written[string(item.Key[len(p.burstPrefix()):])] = true
		}
		p.written = written
		return nil
	})
}

func (p *pressure) Check(context.Context) []verdict.Finding {
	seen := observed{
		bursts: p.bursts.Ops(), written: p.written,
		sessions: p.sessions, heartbeats: succeeded(p.heartbeats), faults: p.env.Recorder.Faults(),
		stalls: int(p.stalls.Load()), bulkWrites: len(succeeded(p.bulk)), peakRSS: p.peakRSS,
	}
	return []verdict.Finding{seen.check(p.env.Name)}
}

func succeeded(log *history.Log[struct{}]) (calls []history.Call) {
	for _, op := range log.Ops() {
		if op.Outcome == history.OK {
			calls = append(calls, op.Call)
		}
	}
	return calls
}

func (p *pressure) Close() error { return p.clients.Close() }
