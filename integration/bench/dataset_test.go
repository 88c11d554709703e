package main

import (
	"testing"

	"github.com/rangestore/rangestore/kv"
)

func TestCheckFindsEveryDifference(t *testing.T) {
	d := dataset{first: 98, keys: 3, valueSize: smallValue}
	check := func(want versions, indices ...int) error {
		return d.check(func(yield func(kv.Item, error) bool) {
			for _, i := range indices {
				if !yield(kv.Item{Key: d.key(i), Value: d.value(i, 0)}, nil) {
					return
				}
			}
		}, want)
	}
	if err := check(nil, 0, 1, 2); err != nil {
		t.Error(err)
	}
	for name, err := range map[string]error{
		"a stale value": check(versions{1: 1}, 0, 1, 2),
		"a gap":         check(nil, 0, 2),
		"a short copy":  check(nil, 0, 1),
		"an extra key":  check(nil, 0, 1, 2, 3),
	} {
		if err == nil {
			t.Errorf("%s passed", name)
		}
	}
}
