package consensus

import (
	"slices"
	"time"
)

const (
	// pollPatience is how long the usual voters have before the others are asked too.
	pollPatience = 10 * time.Millisecond
	// Every so many polls ask all voters, to learn which are now the quickest.
	fullPollEvery = 32
)

// poll finds a majority with few messages, by asking first only those voters
// that made up the last one.
type poll struct {
	usual []string
	count int
}

// majority reports whether most voters agree, self among them if it is one. It
// asks each at most once, on a goroutine that spawn starts unless it returns false.
func (p *poll) majority(self string, voters []string, agrees func(id string) bool, spawn func(func()) bool) bool {
	answers, awaited := make(chan string, len(voters)), 0 // a voter's id, or "" for a no
	ask := func(id string) {
		asked := spawn(func() {
			if !agrees(id) {
				id = ""
			}
			answers <- id
		})
		if asked {
			awaited++
		}
	}
	var agreed, spare []string
	p.count++
	for _, id := range voters {
		switch {
		case id == self:
			agreed = append(agreed, id)
		case p.count%fullPollEvery == 0 || slices.Contains(p.usual, id):
			ask(id)
		default:
			spare = append(spare, id)
		}
	}

	needed, late := len(voters)/2+1, false
	patience := time.NewTimer(pollPatience)
	defer patience.Stop()
	for len(agreed) < needed {
		if late || len(agreed)+awaited < needed {
			for _, id := range spare {
				ask(id)
			}
			spare = nil
		}
		if awaited == 0 {
			return false
		}
		select {
		case id := <-answers:
			if awaited--; id != "" {
				agreed = append(agreed, id)
			}
		case <-patience.C:
			late = true
		}
	}
	p.usual = agreed
	return true
}
