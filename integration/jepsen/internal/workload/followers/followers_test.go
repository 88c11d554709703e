package followers

import (
	"io"
	"testing"

	"github.com/rangestore/rangestore/integration/jepsen/internal/history"
	"github.com/rangestore/rangestore/integration/jepsen/internal/verdict"
	"github.com/rangestore/rangestore/integration/jepsen/internal/verdict/verdicttest"
	"github.com/rangestore/rangestore/integration/jepsen/internal/workload"
)

func TestNoFinalReadBlamesNobody(t *testing.T) {
	f := New(&workload.Env{Recorder: history.NewRecorder(io.Discard)}).(*followers)
	_, _ = f.writes.Do(0, "write", write{ID: 1, LSN: 7}, func(*write) error { return nil })
	verdicttest.All(t, f.Check(t.Context()), verdict.Unproven)
}
