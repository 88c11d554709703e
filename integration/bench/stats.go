package main

import (
	"encoding/json"
	"math"
	"slices"
	"strconv"
)

// samples are repeated measurements of one thing, in the order taken. The
// methods need at least one.
type samples []float64

// quantile interpolates between the two nearest ranks.
func (s samples) quantile(q float64) float64 {
	sorted := slices.Sorted(slices.Values(s))
	rank := q * float64(len(sorted)-1)
	below, above := sorted[int(rank)], sorted[int(math.Ceil(rank))]
	return below + (above-below)*(rank-math.Floor(rank))
}

func (s samples) median() float64 { return s.quantile(0.5) }

// String gives the median, and the spread if there is more than one sample.
func (s samples) String() string {
	if len(s) == 1 {
		return number(s[0])
	}
	return number(s.median()) + " (" + number(slices.Min(s)) + " to " + number(slices.Max(s)) + ")"
}

// MarshalJSON writes the summary beside the samples.
func (s samples) MarshalJSON() ([]byte, error) {
	return json.Marshal(struct {
		Median  float64   `json:"median"`
		Min     float64   `json:"min"`
		Max     float64   `json:"max"`
		Samples []float64 `json:"samples"`
	}{s.median(), slices.Min(s), slices.Max(s), s})
}

// UnmarshalJSON reads what MarshalJSON writes.
func (s *samples) UnmarshalJSON(text []byte) error {
	var summary struct {
		Samples []float64 `json:"samples"`
	}
	err := json.Unmarshal(text, &summary)
	*s = summary.Samples
	return err
}

// number keeps three significant digits, and all those before the point.
func number(x float64) string {
	var decimals int
	if x != 0 {
		decimals = max(2-int(math.Floor(math.Log10(math.Abs(x)))), 0)
	}
	return strconv.FormatFloat(x, 'f', decimals, 64)
}
