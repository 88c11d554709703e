package compat

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/rangestore/rangestore/store"
)

// Shell completion reads the grammar, and so knows every command and flag.
func TestCommandLine(t *testing.T) {
	if testing.Short() {
		t.Skip("builds the program")
	}
	t.Parallel()
	binary := filepath.Join(t.TempDir(), "rangestore")
	run(t, "go", "build", "-ldflags=-s", "-o", binary, module+"/cmd/rangestore")
	offered := func(command []string, word string) []string {
		return slices.Collect(strings.Lines(run(t, binary, slices.Concat([]string{"__complete"}, command, []string{word})...)))
	}
	var present []string
	for pending := [][]string{nil}; len(pending) > 0; pending = pending[1:] {
		command := pending[0]
		for _, line := range offered(command, "--") {
			present = append(present, strings.Join(slices.Concat(command, strings.Fields(line)[:1]), " "))
		}
		for _, line := range offered(command, "") {
			if name, _, isCommand := strings.Cut(line, "\t"); isCommand {
				pending = append(pending, slices.Concat(command, []string{name}))
			}
		}
	}
	holdTo(t, "flags.txt", present)
}

// Package httpapi holds the OpenAPI file to what is served.
func TestRoutes(t *testing.T) {
	spec := must(os.ReadFile("../../store/server/internal/httpapi/openapi.yaml"))(t)
	var present []string
	var path string
	for _, match := range regexp.MustCompile(`(?m)^  (?:(/\S*)|  (get|put|post|patch|delete)):`).FindAllStringSubmatch(string(spec), -1) {
		if match[1] != "" {
			path = match[1]
		} else {
			present = append(present, path+" "+strings.ToUpper(match[2]))
		}
	}
	holdTo(t, "routes.txt", present)
}

func TestMetrics(t *testing.T) {
	t.Parallel()
	registry := prometheus.NewRegistry()
	s := must(store.Open(store.Options{Dir: t.TempDir(), Metrics: registry}))(t)
	defer func() { check(t, s.Close()) }()
	var present []string
	for _, family := range must(registry.Gather())(t) {
		for _, series := range family.GetMetric() {
			line := family.GetName() + " " + strings.ToLower(family.GetType().String())
			for _, label := range series.GetLabel() {
				if line += " " + label.GetName(); label.GetValue() != s.ID() {
					line += "=" + label.GetValue()
				}
			}
			present = append(present, line)
		}
	}
	holdTo(t, "metrics.txt", present)
}
