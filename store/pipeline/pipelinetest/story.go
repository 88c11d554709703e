package pipelinetest

import (
	"fmt"
	"slices"
	"time"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store/pipeline"
)

// Indices into the items of [outputItems].
const (
	runStart  = 3
	runEnd    = 6
	itemCount = 8
)

// outputItems returns what outputs are given. No two whole items leave the same
// rows behind, so the rows tell how far a sink has come.
func outputItems(prefix string) []pipeline.Item {
	item := func(position uint64, keys ...string) pipeline.Item {
		item := pipeline.Item{Input: "in", Position: position, Time: time.Unix(1_700_000_000+int64(position), 0)}
		for _, key := range keys {
			item.Changes = append(item.Changes, pipeline.Change{Key: []byte(prefix + key), Value: fmt.Append(nil, position), ModLSN: position})
		}
		return item
	}
	deleting := func(item pipeline.Item, key string) pipeline.Item {
		item.Changes = append(item.Changes, pipeline.Change{Key: []byte(prefix + key), Deleted: true, ModLSN: item.Position})
		return item
	}
	items := []pipeline.Item{
		item(2, "a", "b", "reset/lost"),
		item(3, "a", "reset/kept"),
		deleting(item(7, "a", `'); DROP TABLE t; -- "é`), "b"),
		item(20, "reset/kept"),
		item(20, "reset/new"),
		item(15, "a"),
		item(20),
		deleting(item(21, "a", "b"), "reset/new"),
	}
	items[runStart].Reset = []kv.Span{kv.Prefix(prefix + "reset/")}
	for i := runStart; i < runEnd; i++ {
		items[i].Partial = true
	}
	return items
}

// contents returns what a sink shows after items.
func contents(items []pipeline.Item, sink Sink) []string {
	var changes []pipeline.Change
	for _, item := range items {
		if sink.Log {
			changes = append(changes, item.Changes...)
			continue
		}
		for _, span := range item.Reset {
			changes = slices.DeleteFunc(changes, func(row pipeline.Change) bool { return span.Contains(row.Key) })
		}
		for _, c := range item.Changes {
			changes = slices.DeleteFunc(changes, func(row pipeline.Change) bool { return slices.Equal(row.Key, c.Key) })
			if !c.Deleted {
				changes = append(changes, c)
			}
		}
	}
	return sink.describe(changes)
}

type action string

const (
	prepare    action = "PrepareBatch"
	write      action = "WriteBatch"
	checkpoint action = "Checkpoint" // after Synced
	store      action = "storing"
	confirm    action = "Checkpointed"
)

// outputStep is one step of a story. Its batch is the items before end that have
// not yet been written.
type outputStep struct {
	action action
	end    int
}

// outputStory has a barrier after each epoch, which is a list of batches' ends.
func outputStory(epochs ...[]int) []outputStep {
	var steps []outputStep
	for _, ends := range epochs {
		for _, end := range ends {
			steps = append(steps, outputStep{prepare, end}, outputStep{write, end})
		}
		steps = append(steps, outputStep{action: checkpoint}, outputStep{action: store}, outputStep{action: confirm})
	}
	return steps
}

// firstStory has an empty batch, and a run that is spread over two.
func firstStory() []outputStep {
	return outputStory([]int{2, 2}, []int{runStart + 1, runEnd + 1}, []int{itemCount})
}

// secondStory follows a recovery, after which batches and barriers fall elsewhere.
func secondStory() []outputStep {
	return outputStory([]int{1}, []int{2, runStart}, []int{runEnd, itemCount})
}
