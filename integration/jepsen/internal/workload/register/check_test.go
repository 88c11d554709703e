package register

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/rangestore/rangestore/integration/jepsen/internal/history"
	"github.com/rangestore/rangestore/integration/jepsen/internal/verdict"
	"github.com/rangestore/rangestore/integration/jepsen/internal/verdict/verdicttest"
	"github.com/rangestore/rangestore/integration/jepsen/internal/workload"
)

const ok, failed, unknown = history.OK, history.Failed, history.Unknown

// at returns a call that lasts 5 ns.
func at(start time.Duration, name string, outcome history.Outcome, a access) op {
	return op{Call: history.Call{Name: name, Start: start, End: start + 5, Outcome: outcome}, Data: a}
}

func put(start time.Duration, value string, outcome history.Outcome) op {
	return at(start, write, outcome, access{Value: value})
}

func get(start time.Duration, seen string) op { return at(start, read, ok, access{Seen: seen}) }

func cas(start time.Duration, expect, value, seen string, outcome history.Outcome) op {
	return at(start, swap, outcome, access{Expect: expect, Value: value, Seen: seen})
}

func last(seen string) op { return at(1000, finalRead, ok, access{Seen: seen}) }

func testEnv(t *testing.T) *workload.Env {
	return &workload.Env{Name: ".", RunDir: t.TempDir(), Log: slog.Default()}
}

func TestCheck(t *testing.T) {
	for _, tc := range []struct {
		name, violated string
		ops            []op
	}{
		{"concurrent writes in either order", "", []op{put(0, "a", ok), put(2, "b", ok), last("a")}},
		{"unknown write lands late", "", []op{put(0, "a", unknown), put(10, "b", ok), get(20, "b"), last("a")}},
		{"unknown write never lands", "", []op{put(0, "a", ok), put(10, "b", unknown), last("a")}},
		{"unknown write seen only by an unknown swap", "", []op{put(0, "a", unknown), cas(10, "a", "b", "", unknown), last("b")}},
		{"swap finds another value", "", []op{put(0, "a", ok), cas(10, "", "b", "a", ok), last("a")}},
		{"stale read", "G2", []op{put(0, "a", ok), put(10, "b", ok), get(20, "a"), last("b")}},
		{"failed write is seen", "G2", []op{put(0, "a", failed), last("a")}},
		{"two swaps of one value", "G2", []op{cas(0, "", "a", "", ok), cas(1, "", "b", "", ok), last("b")}},
		{"unknown swap of a value that is gone", "G2", []op{put(0, "a", ok), cas(10, "", "b", "", unknown), last("b")}},
		{"unknown write lands twice", "G1 G2", []op{put(0, "a", unknown), get(10, "a"), put(20, "b", ok), last("a")}},
		{"lost write", "G1 G2", []op{put(0, "a", ok), put(10, "b", ok), last("a")}},
		{"lost key", "G1 G2", []op{put(0, "a", ok), last("")}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			env := testEnv(t)
			findings := check(t.Context(), env, tc.ops)
			verdicttest.Violated(t, findings, tc.violated)
			if tc.violated == "" {
				verdicttest.All(t, findings, verdict.Unproven)
			} else if _, err := os.ReadFile(filepath.Join(env.RunDir, findings[1].Picture)); err != nil {
				t.Errorf("no picture: %v", err)
			}
		})
	}
}

func TestManyUnknownOutcomesAreDecidedUnlessTimeIsUp(t *testing.T) {
	ops := []op{put(900, "end", ok), last("end")}
	for i := range 2 * verdict.Enough {
		start, value := time.Duration(20*i), strconv.Itoa(i)
		ops = append(ops, put(start, "lost"+value, unknown), put(start, value, ok), get(start+10, value))
	}
	verdicttest.All(t, check(t.Context(), testEnv(t), ops), verdict.Held)

	ended, cancel := context.WithCancel(t.Context())
	cancel()
	verdicttest.All(t, check(ended, testEnv(t), ops)[1:], verdict.Unproven)
}
