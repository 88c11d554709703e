package report

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/rangestore/rangestore/integration/jepsen/internal/history"
)

// The chart's measures, in SVG units.
const (
	plotLeft   = 120
	plotWidth  = 960
	plotHeight = 300
	laneHeight = 16
	laneGap    = 10
	// cell is the side of the squares in which calls of one outcome share a
	// dot. It bounds the page's size, and unlike sampling it loses no outlier.
	cell = 3
)

// The latency axis starts at fastest. A call beyond either end is drawn there.
const (
	fastest = 100 * time.Microsecond
	decades = 6
)

// chart is latency over time, under one lane for each kind of fault. The plot's
// top left corner is the origin, so lanes have a negative Y.
type chart struct {
	Width, Height    int
	ViewBox          string
	Times, Latencies []label
	Lanes            []label
	Bands            []band
	Series           []series
}

// label is text at a place along one axis.
type label struct {
	At   int
	Text string
}

// band is a fault's stretch of time.
type band struct {
	history.Fault
	X, Width, LaneY int
}

// series is the calls of one outcome, as a path of dots.
type series struct {
	Outcome history.Outcome
	Path    string
}

// timeAxis is the time at the plot's right edge.
type timeAxis time.Duration

func (a timeAxis) x(t time.Duration) int { return int(plotWidth * float64(t) / float64(a)) }

func latencyY(d time.Duration) int {
	height := min(math.Log10(float64(max(d, fastest))/float64(fastest))/decades, 1)
	return int(math.Round(plotHeight * (1 - height)))
}

func draw(r Run) chart {
	end := max(r.Duration, time.Second)
	for _, call := range r.Calls {
		end = max(end, call.Start)
	}
	for _, f := range r.Events {
		end = max(end, f.End)
	}
	axis := timeAxis(end)

	c := chart{Width: plotWidth, Height: plotHeight, Times: axis.labels()}
	for d := fastest; len(c.Latencies) <= decades; d *= 10 {
		c.Latencies = append(c.Latencies, label{latencyY(d), inOneUnit(d)})
	}
	c.Lanes, c.Bands = axis.bands(r.Events)
	// The rarest outcome comes last, and so lies on top.
	for _, outcome := range []history.Outcome{history.OK, history.Failed, history.Unknown} {
		c.Series = append(c.Series, series{outcome, axis.dots(r.Calls, outcome)})
	}
	top := (len(c.Lanes)+1)*laneHeight + laneGap
	c.ViewBox = fmt.Sprint(-plotLeft, -top, plotLeft+plotWidth+2*laneHeight, top+plotHeight+2*laneHeight)
	return c
}

// labels marks at most a dozen round times.
func (a timeAxis) labels() []label {
	step := time.Second
	for i := 0; time.Duration(a) > 12*step; i++ {
		step = step * []time.Duration{20, 25, 20}[i%3] / 10 // 1, 2, 5, 10, 20, ...
	}
	var labels []label
	for t := time.Duration(0); t <= time.Duration(a); t += step {
		labels = append(labels, label{a.x(t), fmt.Sprintf("%.0f s", t.Seconds())})
	}
	return labels
}

func inOneUnit(d time.Duration) string {
	if d < time.Second {
		return fmt.Sprintf("%g ms", float64(d)/float64(time.Millisecond))
	}
	return fmt.Sprintf("%g s", d.Seconds())
}

func (a timeAxis) bands(faults []history.Fault) (lanes []label, bands []band) {
	for _, f := range faults {
		i := slices.IndexFunc(lanes, func(l label) bool { return l.Text == f.Name })
		if i < 0 {
			i = len(lanes)
			lanes = append(lanes, label{-(i+1)*laneHeight - laneGap, f.Name})
		}
		bands = append(bands, band{f, a.x(f.Start), max(a.x(f.End-f.Start), cell), lanes[i].At})
	}
	return lanes, bands
}

func (a timeAxis) dots(calls []history.Call, outcome history.Outcome) string {
	var path strings.Builder
	drawn := map[[2]int]bool{}
	for _, call := range calls {
		x, y := a.x(call.Start), latencyY(call.End-call.Start)
		if at := [2]int{x / cell, y / cell}; call.Outcome == outcome && !drawn[at] {
			drawn[at] = true
			fmt.Fprintf(&path, "M%d %dh0", x, y)
		}
	}
	return path.String()
}
