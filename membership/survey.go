package membership

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"
	"sync"
	"time"
)

// How long a node rests between surveys.
const (
	seekerInterval = 500 * time.Millisecond // without a store, unless news comes first
	memberInterval = 2 * time.Second
	// watchInterval is for a member that is at none of its join addresses. Its calls
	// are all that keeps empty nodes there from founding a second cluster.
	watchInterval = 200 * time.Millisecond
	minInterval   = 10 * time.Millisecond
)

// survey is what one round of calls found.
type survey struct {
	// own is the card that this node showed from before the first call until
	// after the last.
	own card
	// seeds are the nodes at the join addresses, by id. They may include this one.
	seeds map[string]card
	// silent has an error for each join address that did not answer.
	silent []error
	// others are the nodes at the saved addresses of members that seem to be gone.
	others []card
}

// circle returns the sorted ids of the seeds and this node, or nil if a join
// address did not answer.
func (s survey) circle() []string {
	if len(s.silent) > 0 {
		return nil
	}
	return union(slices.Collect(maps.Keys(s.seeds)), s.own.ID)
}

// members returns the other nodes of a store that answered.
func (s survey) members(of lineage) []card {
	all := slices.AppendSeq(slices.Clone(s.others), maps.Values(s.seeds))
	return slices.DeleteFunc(all, func(c card) bool { return c.lineage != of || c.ID == s.own.ID })
}

func union(ids []string, id string) []string {
	all := append(slices.Clone(ids), id)
	slices.Sort(all)
	return slices.Compact(all)
}

func digest(circle []string) string {
	if circle == nil {
		return ""
	}
	sum := sha256.Sum256([]byte(strings.Join(circle, ",")))
	return hex.EncodeToString(sum[:])
}

// keepSurveying runs until the agent is closed or the node must stop.
func (a *Agent) keepSurveying() error {
	for {
		s := a.survey()
		if a.ctx.Err() != nil {
			return nil
		}
		act := a.seek
		if s.own.hasStore() {
			act = a.rejoin
		}
		if err := act(s); err != nil {
			return err
		}
		a.desk.publish(shownCircle(s, a.desk.recentVisitors()))
		time.Sleep(minInterval)
		if a.desk.own() != s.own {
			continue // show the new card at once
		}
		select {
		case <-time.After(a.rest(s)):
		case <-a.desk.news:
		case <-a.ctx.Done():
			return nil
		}
	}
}

// rest returns how long to wait after a survey.
func (a *Agent) rest(s survey) time.Duration {
	_, listed := s.seeds[s.own.ID]
	switch patience := founderPatience - time.Since(a.started); {
	case !s.own.hasStore() && patience > 0:
		return patience
	case !s.own.hasStore():
		return seekerInterval
	case !listed && len(a.cfg.Join) > 0:
		return watchInterval
	default:
		return memberInterval
	}
}

// survey calls every join address, and every member that gossip has lost. A node
// that may have been removed calls the other members too.
func (a *Agent) survey() survey {
	ctx, cancel := context.WithTimeout(a.ctx, surveyTimeout)
	defer cancel()
	s := survey{own: a.desk.own(), seeds: map[string]card{}}
	var (
		calls    sync.WaitGroup
		mu       sync.Mutex
		failures = make([]error, len(a.cfg.Join))
	)
	for i, addr := range a.cfg.Join {
		calls.Go(func() {
			cards, err := a.callSeed(ctx, addr)
			if err != nil {
				failures[i] = fmt.Errorf("join address %s does not answer: %w", addr, err)
			}
			mu.Lock()
			defer mu.Unlock()
			for _, c := range cards {
				s.seeds[c.ID] = c
			}
		})
	}
	alive, inDoubt := a.gossip.alive(), a.cfg.Group.Leader() == "" || a.isLeaving()
	for id, addr := range a.cfg.Directory.Addresses() {
		if _, ok := alive[id]; ok && !inDoubt {
			continue
		}
		calls.Go(func() {
			if c, err := a.desk.call(ctx, addr, false); err == nil {
				mu.Lock()
				defer mu.Unlock()
				s.others = append(s.others, c)
			}
		})
	}
	calls.Wait()
	s.silent = slices.DeleteFunc(failures, func(err error) bool { return err == nil })
	return s
}

// callSeed returns the cards of the nodes behind one join address. A DNS name
// may stand for several, and has answered only if all of them have. One IP
// family is enough, since a name like localhost has both and a node listens on one.
func (a *Agent) callSeed(ctx context.Context, addr string) ([]card, error) {
	host, port, err := net.SplitHostPort(addr)
	if err != nil {
		return nil, err
	}
	ips, err := net.DefaultResolver.LookupIPAddr(ctx, host)
	if err != nil {
		return nil, err
	}
	cards, errs := make([]card, len(ips)), make([]error, len(ips))
	var calls sync.WaitGroup
	for i, ip := range ips {
		calls.Go(func() { cards[i], errs[i] = a.desk.call(ctx, net.JoinHostPort(ip.String(), port), true) })
	}
	calls.Wait()

	complete := map[bool]bool{} // by whether the family is IPv4
	for i, ip := range ips {
		v4 := ip.IP.To4() != nil
		sofar, seen := complete[v4]
		complete[v4] = (sofar || !seen) && errs[i] == nil
		if errs[i] != nil {
			err = errs[i]
		}
	}
	if complete[true] || complete[false] {
		err = nil
	}
	return slices.DeleteFunc(cards, func(c card) bool { return c.ID == "" }), err
}
