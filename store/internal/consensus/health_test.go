package consensus

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestOnlyAWriteWithoutProgressIsAStall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var a activity
		expect := func(what string, stalled bool) {
			t.Helper()
			if err := a.stall("the log"); (err != nil) != stalled {
				t.Fatalf("%s: got %v", what, err)
			}
		}
		time.Sleep(time.Hour)
		expect("an idle disk", false)
		a.begin()
		time.Sleep(stallLimit)
		expect("a slow write", false)
		a.note(nil)
		time.Sleep(stallLimit)
		expect("a long write that goes on", false)
		time.Sleep(time.Second)
		expect("a write that hangs", true)
		a.end()
		expect("after it", false)
	})
}
