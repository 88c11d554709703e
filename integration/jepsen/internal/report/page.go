package report

import (
	"bytes"
	"cmp"
	_ "embed"
	"fmt"
	"html/template"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/rangestore/rangestore/integration/jepsen/internal/history"
	"github.com/rangestore/rangestore/integration/jepsen/internal/verdict"
)

// maxEmbedded bounds a picture that is copied into the page. A larger one is
// only linked.
const maxEmbedded = 2 << 20

//go:embed page.html
var pageSource string

var pageTemplate = template.Must(template.New(PageFile).Funcs(template.FuncMap{
	"join":    strings.Join,
	"seconds": func(d time.Duration) string { return fmt.Sprintf("%.1f", d.Seconds()) },
	"millis":  func(d time.Duration) string { return fmt.Sprintf("%.1f", d.Seconds()*1000) },
}).Parse(pageSource))

// page is what the template shows.
type page struct {
	Run
	Status   verdict.Status
	Sections []section
	Tallies  []tally
	Chart    chart
	// Pictures has the HTML of each finding's picture that is embedded, by path.
	Pictures map[string]string
	Files    []string
}

func render(dir string, r Run) ([]byte, error) {
	r.Events = slices.SortedStableFunc(slices.Values(r.Events), func(a, b history.Fault) int { return cmp.Compare(a.Start, b.Start) })
	files, err := evidenceFiles(dir)
	if err != nil {
		return nil, err
	}
	var out bytes.Buffer
	err = pageTemplate.Execute(&out, page{
		Run: r, Status: worst(r.Findings), Sections: sections(r.Findings), Tallies: tallies(r.Calls),
		Chart: draw(r), Pictures: pictures(dir, r.Findings), Files: files,
	})
	return out.Bytes(), err
}

func evidenceFiles(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	var names []string
	for _, entry := range entries {
		if entry.Type().IsRegular() && entry.Name() != PageFile {
			names = append(names, entry.Name())
		}
	}
	return names, err
}

// pictures passes over a file that it cannot read: the verdict matters more.
func pictures(dir string, findings []verdict.Finding) map[string]string {
	found := map[string]string{}
	for _, f := range findings {
		if f.Picture == "" {
			continue
		}
		if html, err := os.ReadFile(filepath.Join(dir, f.Picture)); err == nil && len(html) <= maxEmbedded {
			found[f.Picture] = string(html)
		}
	}
	return found
}

// tally counts one workload's calls. Its latencies are of those that succeeded.
type tally struct {
	Workload            string
	OK, Failed, Unknown int
	Median, P99, Max    time.Duration
}

func tallies(calls []history.Call) []tally {
	byWorkload := map[string][]history.Call{}
	for _, c := range calls {
		byWorkload[c.Workload] = append(byWorkload[c.Workload], c)
	}
	var all []tally
	for _, name := range slices.Sorted(maps.Keys(byWorkload)) {
		all = append(all, count(name, byWorkload[name]))
	}
	return all
}

func count(workload string, calls []history.Call) tally {
	t := tally{Workload: workload}
	var took []time.Duration
	for _, c := range calls {
		switch c.Outcome {
		case history.OK:
			took = append(took, c.End-c.Start)
		case history.Failed:
			t.Failed++
		case history.Unknown:
			t.Unknown++
		}
	}
	if t.OK = len(took); t.OK > 0 {
		slices.Sort(took)
		t.Median, t.P99, t.Max = took[t.OK/2], took[t.OK*99/100], took[t.OK-1]
	}
	return t
}
