package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"html"
	"math"
	"os"
	"slices"
	"strings"
)

// The chart's layout, in pixels.
const (
	chartWidth  = 960
	chartTop    = 70
	labelsWidth = 430
	// barMargin leaves room for the number at the end of a bar.
	barMargin = 55
	rowHeight = 20

	winColour  = "#2b6cb0"
	lossColour = "#c05621"
)

// A bar is how many times better than etcd a figure is. Below 1 it is a loss.
type bar struct {
	label     string
	advantage float64
}

func writeChart(file string, sources []string) error {
	runs := make([]results, len(sources))
	for i, source := range sources {
		text, err := os.ReadFile(source)
		if err != nil {
			return err
		}
		if err := json.Unmarshal(text, &runs[i]); err != nil {
			return fmt.Errorf("%s: %w", source, err)
		}
	}
	bars, err := barsOf(runs)
	if err != nil {
		return err
	}
	title := "rangestore beside etcd " + runs[0].Etcd
	if slices.ContainsFunc(runs, func(r results) bool { return r.Scale < 1 }) {
		title += ", in part or whole at reduced scale"
	}
	return os.WriteFile(file, []byte(drawChart(title, bars)), 0o644)
}

// barsOf returns every figure that has a ratio, from the last run of each scenario.
func barsOf(runs []results) (bars []bar, err error) {
	latest := map[string]*report{}
	for _, run := range runs {
		for _, r := range run.Reports {
			if r != nil {
				latest[r.Scenario] = r
			}
		}
	}
	for _, s := range scenarios() {
		r := latest[s.name]
		if r == nil {
			continue
		}
		if r.Error != "" {
			return nil, fmt.Errorf("the last run of %s failed: %s", s.name, r.Error)
		}
		for _, f := range r.Figures {
			if f.Ratio <= 0 {
				continue
			}
			advantage := f.Ratio
			if isRate := strings.HasSuffix(f.Unit, "/s"); !isRate {
				advantage = 1 / f.Ratio
			}
			bars = append(bars, bar{s.name + ": " + f.Name, advantage})
		}
	}
	if len(bars) == 0 {
		return nil, errors.New("-chart needs files from -json, after the flags, that hold a ratio to etcd")
	}
	return bars, nil
}

// drawChart draws bars from 1, on a logarithmic scale.
func drawChart(title string, bars []bar) string {
	least, most := 0.5, 2.0
	for _, b := range bars {
		least, most = min(least, b.advantage), max(most, b.advantage)
	}
	x := func(advantage float64) float64 {
		return labelsWidth + barMargin + (chartWidth-labelsWidth-2*barMargin)*math.Log(advantage/least)/math.Log(most/least)
	}
	bottom := chartTop + rowHeight*len(bars)

	var svg strings.Builder
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" font-family="sans-serif" font-size="12">
<rect width="100%%" height="100%%" fill="white"/>
<text x="10" y="22" font-size="15" font-weight="bold">%s</text>
<text x="10" y="42">Times better than etcd, on a logarithmic scale: our rate over etcd's, or etcd's time or size over ours. Below 1 is a loss.</text>
`, chartWidth, bottom+rowHeight, html.EscapeString(title))
	for i, b := range bars {
		y, from, to := chartTop+i*rowHeight, x(1), x(b.advantage)
		colour, anchor, numberAt := winColour, "start", to+4
		if b.advantage < 1 {
			colour, anchor, numberAt = lossColour, "end", to-4
		}
		fmt.Fprintf(&svg, `<text x="%d" y="%d" text-anchor="end">%s</text>
<rect x="%.1f" y="%d" width="%.1f" height="14" fill="%s"/>
<text x="%.1f" y="%d" text-anchor="%s">%sx</text>
`, labelsWidth, y+14, html.EscapeString(b.label), min(from, to), y+3, math.Abs(to-from), colour, numberAt, y+14, anchor, number(b.advantage))
	}
	fmt.Fprintf(&svg, `<path d="M%.1f %dV%d" stroke="black"/>
<text x="%.1f" y="%d" text-anchor="middle">etcd</text>
</svg>
`, x(1), chartTop, bottom, x(1), chartTop-4)
	return svg.String()
}
