package etcddiff

import (
	"flag"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
)

const (
	defaultSeeds = 8
	// atOnce is how many seeds run together. They mostly wait for etcd's timers.
	atOnce = 8
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed")
	seedCount = flag.Uint64("seeds", defaultSeeds, "how many seeds to run")
	control   = flag.Bool("control", false, "play the scripts to a second etcd, which tests the test")
)

func TestSameAsEtcd(t *testing.T) {
	start, replayFlags := startRangestore, ""
	if *control {
		start, replayFlags = startEtcd, " -control"
	}
	var (
		mu      sync.Mutex
		reached = reach{}
		tests   = map[string]func(*testing.T){}
	)
	for seed := *firstSeed; seed < *firstSeed+*seedCount; seed++ {
		tests[fmt.Sprint("seed=", seed)] = func(t *testing.T) {
			t.Logf("replay: go test -C integration/bench ./etcddiff -run TestSameAsEtcd -seeds 1 -seed %d%s", seed, replayFlags)
			s := record(t, seed)
			mu.Lock()
			reached.add(s)
			mu.Unlock()
			if difference := s.play(t, dial(t, start(t))); difference != "" {
				t.Error(difference)
			}
		}
	}
	runTogether(t, tests)
	if missing := reached.missing(); missing != "" && *seedCount >= defaultSeeds {
		t.Errorf("no script reached:\n%s", missing)
	}
}

// runTogether runs subtests atOnce at a time, however few the processors.
func runTogether(t *testing.T, tests map[string]func(*testing.T)) {
	t.Helper()
	var group errgroup.Group
	group.SetLimit(atOnce)
	for name, test := range tests {
		group.Go(func() error {
			t.Run(name, test)
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		t.Fatal(err)
	}
}

// play sends the script to a new server, and describes the first step at which
// that differs from etcd. It returns "" if there is none.
func (s script) play(t *testing.T, c *caller) string {
	for i, step := range s.steps {
		got, want := c.ask(t.Context(), step.request), step.want
		if proto.Equal(got.err.Proto(), want.err.Proto()) && slices.EqualFunc(got.messages, want.messages, proto.Equal) {
			continue
		}
		for len(got.messages) > 0 && len(want.messages) > 0 && proto.Equal(got.messages[0], want.messages[0]) {
			got.messages, want.messages = got.messages[1:], want.messages[1:] // show from where they part
		}
		return fmt.Sprintf("step %d of %d differs\nrequest: %T %s\n   etcd: %s\n    got: %s",
			i, len(s.steps), step.request, show(step.request), want, got)
	}
	return ""
}

func (a answer) String() string {
	var parts []string
	for _, m := range a.messages {
		parts = append(parts, show(m))
	}
	if a.err != nil {
		parts = append(parts, fmt.Sprintf("%s: %s", a.err.Code(), a.err.Message()))
	}
	return strings.Join(parts, "\n         ")
}

var longValue = regexp.MustCompile(`v{32,}`)

func show(m proto.Message) string {
	return longValue.ReplaceAllStringFunc("{"+prototext.MarshalOptions{}.Format(m)+"}", func(v string) string {
		return fmt.Sprintf("<%d bytes>", len(v))
	})
}
