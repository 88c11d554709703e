package fsm

import (
	"errors"
	"fmt"
	"testing"

	"github.com/hashicorp/go-hclog"

	"github.com/rangestore/rangestore/internal/hidden"
	"github.com/rangestore/rangestore/internal/statepb"
)

func TestRemovalsAreKeptOnceAndBounded(t *testing.T) {
	dir := t.TempDir()
	m, err := Open(hidden.Key{}, dir, hclog.NewNullLogger())
	if err != nil {
		t.Fatal(err)
	}
	for i := range uint64(2 * (maxRemovals + 3)) {
		data, err := EncodeEntry(&statepb.Entry{Removal: &statepb.Removal{Id: fmt.Sprint(i / 2)}})
		if _, applyErr := m.Apply(i+1, 1, data); errors.Join(err, applyErr) != nil {
			t.Fatal(err, applyErr)
		}
	}
	if err := m.Close(); err != nil {
		t.Fatal(err)
	}
	if m, err = Open(hidden.Key{}, dir, hclog.NewNullLogger()); err != nil {
		t.Fatal(err)
	}
	if kept := m.Meta().Removals; len(kept) != maxRemovals || kept[0].Id != "3" {
		t.Errorf("kept %v", kept)
	}
	if err := m.Close(); err != nil {
		t.Fatal(err)
	}
}
