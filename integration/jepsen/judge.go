package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/rangestore/rangestore/integration/jepsen/internal/history"
	"github.com/rangestore/rangestore/integration/jepsen/internal/nemesis"
	"github.com/rangestore/rangestore/integration/jepsen/internal/report"
	"github.com/rangestore/rangestore/integration/jepsen/internal/testbed"
	"github.com/rangestore/rangestore/integration/jepsen/internal/verdict"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store/client"
)

// minSuccesses is the least that any workload must get done. Its checker asks
// for what it needs beyond that.
const minSuccesses = 10

// judgeProgress heals the cluster. Then each member must take a write, which the
// next one must read.
func judgeProgress(ctx context.Context, tally *verdict.Tally, cluster *nemesis.Cluster, members []*testbed.Node) verdict.Finding {
	ctx, cancel := context.WithTimeout(ctx, stepLimit)
	defer cancel()
	began, served := time.Now(), 0
	if err := cluster.Heal(ctx); err != nil {
		tally.Violate("the cluster did not heal: %v", err)
	}
	for i, writer := range members {
		if err := relay(ctx, writer, members[(i+1)%len(members)]); err != nil {
			tally.Violate("%v", err)
		} else {
			served++
		}
	}
	return tally.Finding(verdict.Progress, "healing", "%d of %d members took a write that another then read, within %v",
		served, len(members), time.Since(began).Round(time.Millisecond))
}

func relay(ctx context.Context, writer, reader *testbed.Node) error {
	key, value := []byte("progress/"+writer.Name), []byte(reader.Name)
	err := through(writer, func(c *client.Client) error {
		_, err := c.Put(ctx, key, value)
		return err
	})
	if err != nil {
		return err
	}
	return through(reader, func(c *client.Client) error {
		item, err := c.Get(ctx, key)
		if err == nil && !bytes.Equal(item.Value, value) {
			return fmt.Errorf("read %q, not %q", item.Value, value)
		}
		return err
	})
}

func through(n *testbed.Node, call func(*client.Client) error) error {
	c, err := client.Dial(client.Options{Endpoints: []string{n.ClientAddr}})
	if err == nil {
		err = errors.Join(call(c), c.Close())
	}
	if err != nil {
		return fmt.Errorf("through %s: %w", n.Name, err)
	}
	return nil
}

// judgeCopies has the members compare everything that they hold.
func judgeCopies(ctx context.Context, members []*testbed.Node) verdict.Finding {
	ctx, cancel := context.WithTimeout(ctx, stepLimit)
	defer cancel()
	var v kv.Verification
	err := through(members[0], func(c *client.Client) (err error) {
		v, err = c.Verify(ctx)
		return err
	})
	return judgeVerification(v, err, len(members))
}

func judgeVerification(v kv.Verification, err error, members int) verdict.Finding {
	var tally verdict.Tally
	if errors.Is(err, kv.ErrDamaged) {
		tally.Violate("%v", err)
	} else if err != nil {
		tally.Doubt(err.Error())
	}
	for _, d := range v.Differences {
		tally.Violate("%s differ in the %s of range %d %v", strings.Join(d.Members, ", "), d.Part, d.RangeID, d.Span)
	}
	compared := len(slices.DeleteFunc(v.Members, func(m kv.VerifiedMember) bool { return m.Err != nil }))
	tally.Require("members took part", compared, members)
	return tally.Finding(verdict.Identical, "verify", "%d members compared all that they hold at LSN %d", compared, v.LSN)
}

// alarming matches the lines of a node's log that no fault excuses.
var alarming = regexp.MustCompile(`(?m)^(panic: |fatal error: |WARNING: DATA RACE).*|^.*(this member has failed|` + kv.ErrDamaged.Error() + `).*`)

// judgeNodes looks for nodes that ended by themselves, or met damage.
func judgeNodes(nodes []*testbed.Node) verdict.Finding {
	var tally verdict.Tally
	lines := 0
	for _, n := range nodes {
		for _, crash := range n.Crashes() {
			tally.Violate("%s ended by itself: %v", n.Name, crash)
		}
		text, err := os.ReadFile(n.Log)
		if err != nil && !errors.Is(err, fs.ErrNotExist) { // a spare may never have run
			tally.Doubt(err.Error())
		}
		lines += bytes.Count(text, []byte("\n"))
		for _, line := range alarming.FindAll(text, -1) {
			tally.Violate("%s logged: %.400s", n.Name, line)
		}
	}
	return tally.Finding(verdict.Identical, "nodes", "looked for crashes and damage in %d nodes and %d lines of their logs", len(nodes), lines)
}

// judgeRun says whether the run tested anything: calls must have succeeded, and
// each kind of fault that was tried must have taken hold.
func judgeRun(tally *verdict.Tally, r report.Run, loadEnd time.Duration) verdict.Finding {
	successes, total := map[string]int{}, 0
	for _, call := range r.Calls {
		if call.Outcome == history.OK {
			successes[call.Workload]++
			total++
		}
	}
	for _, name := range r.Workloads {
		tally.Require("calls of "+name+" succeeded", successes[name], minSuccesses)
	}

	tried, held, effective := map[string]bool{}, map[string]bool{}, 0
	for _, f := range r.Events {
		if f.Evidence != "" {
			held[f.Name] = true
			effective++
		} else if f.End <= loadEnd { // a later one was cut short
			tried[f.Name] = true
		}
	}
	var missed []string
	for _, name := range r.Faults {
		if tried[name] && !held[name] {
			tally.Doubt(name + " never took hold")
		} else if !held[name] {
			missed = append(missed, name)
		}
	}
	if len(r.Faults) > 0 && effective == 0 {
		tally.Doubt("no fault took hold")
	}
	summary := fmt.Sprintf("%d of %d calls succeeded, and %d of %d faults took hold", total, len(r.Calls), effective, len(r.Events))
	if len(missed) > 0 {
		summary += "; the run ended before the turn of " + strings.Join(missed, ", ")
	}
	return tally.Finding(verdict.Sound, "run", "%s", summary)
}
