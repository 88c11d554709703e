package main

import (
	"io"
	"time"

	"github.com/schollz/progressbar/v3"
)

const redrawInterval = 100 * time.Millisecond

// progress is a bar that is drawn only on a terminal. The work matters more
// than its bar, so a failure to draw is passed over.
type progress struct{ bar *progressbar.ProgressBar }

// newProgress shows a spinner in place of the bar if total is 0.
func newProgress(w io.Writer, total int64, units ...progressbar.Option) progress {
	if !isTerminal(w) {
		return progress{}
	}
	if total == 0 {
		total = -1
	}
	return progress{progressbar.NewOptions64(total, append([]progressbar.Option{
		progressbar.OptionSetWriter(w), progressbar.OptionShowCount(), progressbar.OptionShowTotalBytes(total > 0),
		progressbar.OptionSetWidth(20), progressbar.OptionThrottle(redrawInterval), progressbar.OptionClearOnFinish(),
		progressbar.OptionSetSpinnerChangeInterval(0), // or a goroutine would draw it for ever
	}, units...)...)}
}

func (p progress) set(done int64) {
	if p.bar != nil {
		_ = p.bar.Set64(done)
	}
}

// setOf is set for work whose total is an estimate that changes.
func (p progress) setOf(done, total int64) {
	if p.bar != nil {
		p.bar.ChangeMax64(total + 1) // a bar that is once full draws no more
	}
	p.set(done)
}

func (p progress) clear() {
	if p.bar != nil {
		_ = p.bar.Clear()
	}
}
