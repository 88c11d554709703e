package register

import (
	"cmp"
	"fmt"
	"math"

	"github.com/anishathalye/porcupine"

	"github.com/rangestore/rangestore/integration/jepsen/internal/history"
)

// model is one register. Its state is a string, and an input is a whole [op].
var model = porcupine.Model{
	Init:              func() any { return "" },
	Step:              func(state, input, _ any) (bool, any) { return apply(state.(string), input.(op)) },
	DescribeOperation: func(input, _ any) string { return describe(input.(op)) },
	DescribeState:     func(state any) string { return show(state.(string)) },
}

// apply reports whether o can happen to a register that holds value, and what
// it then holds.
func apply(value string, o op) (bool, string) {
	if o.Outcome == history.Unknown {
		o.Data.Seen = value
	}
	return o.Name == write || o.Data.Seen == value, left(o)
}

// wrote reports whether o, if it was answered, changed its key.
func wrote(o op) bool { return o.Name == write || o.Name == swap && o.Data.Seen == o.Data.Expect }

// left returns what the key held just after o, if it was answered.
func left(o op) string {
	if wrote(o) {
		return o.Data.Value
	}
	return o.Data.Seen
}

// operations turns the calls on one key into Porcupine's.
//
// An unknown outcome stays open for ever, which doubles the search. But one
// whose value no other call mentions can always be placed after all others, so
// leaving it out changes no verdict.
func operations(ops []op) []porcupine.Operation {
	mentioned := map[string]bool{}
	for _, o := range ops {
		mentioned[o.Data.Seen], mentioned[o.Data.Expect] = true, true
	}
	var out []porcupine.Operation
	for _, o := range ops {
		operation := porcupine.Operation{ClientId: o.Process, Input: o, Call: int64(o.Start), Return: int64(o.End)}
		switch {
		case o.Outcome == history.OK:
			out = append(out, operation)
		case o.Outcome == history.Unknown && o.Data.Value != "" && mentioned[o.Data.Value]:
			operation.Return = math.MaxInt64
			out = append(out, operation)
		}
	}
	return out
}

func describe(o op) string {
	seen := show(o.Data.Seen)
	if o.Outcome == history.Unknown {
		seen = "unknown"
	}
	switch o.Name {
	case swap:
		return fmt.Sprintf("cas(%s, %s) saw %s", show(o.Data.Expect), o.Data.Value, seen)
	case write:
		return fmt.Sprintf("write(%s) %s", o.Data.Value, o.Outcome)
	default:
		return "read saw " + seen
	}
}

func show(value string) string { return cmp.Or(value, "nothing") }
