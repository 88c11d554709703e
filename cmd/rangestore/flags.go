package main

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store/client"
)

// fenceArg is a fence on the command line. An empty one is malformed like any
// other, so that an unset shell variable cannot turn into an unfenced write.
type fenceArg struct{ kv.Fence }

// UnmarshalText is called by kong.
func (f *fenceArg) UnmarshalText(text []byte) (err error) {
	f.Fence, err = kv.ParseFence(string(text))
	return err
}

// writeFlags belong to every command that writes keys.
type writeFlags struct {
	Fence *fenceArg `placeholder:"RANGE.TERM.EPOCH" help:"Write only if this fence is still current."`
}

func (f writeFlags) fences() []kv.Fence {
	if f.Fence == nil {
		return nil
	}
	return []kv.Fence{f.Fence.Fence}
}

// readFlags belong to every command that reads keys.
type readFlags struct {
	At    uint64 `placeholder:"LSN" help:"Read as of a past LSN."`
	Stale bool   `help:"Read the member's own copy, which needs no quorum and may be behind."`
}

func (f readFlags) options() []client.ReadOption {
	opts := []client.ReadOption{client.At(f.At)}
	if f.Stale {
		opts = append(opts, client.Stale())
	}
	return opts
}

// byteSize is a size above zero, such as 256MiB or 1GB.
type byteSize int64

// UnmarshalText is called by kong.
func (s *byteSize) UnmarshalText(text []byte) error {
	units := map[string]float64{
		"": 1, "b": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12,
		"kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30, "tib": 1 << 40,
	}
	number := strings.TrimRightFunc(string(text), unicode.IsLetter)
	n, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	n *= units[strings.ToLower(string(text[len(number):]))]
	if inRange := n >= 1 && n < math.MaxInt64; err != nil || !inRange {
		return fmt.Errorf("%q is not a size above 0, such as 4096, 256MiB or 1GB", text)
	}
	*s = byteSize(n)
	return nil
}
