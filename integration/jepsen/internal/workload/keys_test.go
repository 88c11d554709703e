package workload

import (
	"testing"

	"github.com/rangestore/rangestore/kv"
)

func TestAMisshapenResultHasNoItems(t *testing.T) {
	res := kv.Result{Ops: []kv.OpResult{{Items: make([]kv.Item, 2)}}}
	for i, want := range map[int]int{-1: 0, 0: 2, 1: 0} {
		if got := len(Items(res, i)); got != want {
			t.Errorf("operation %d has %d items, want %d", i, got, want)
		}
	}
}
