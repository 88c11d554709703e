package main

import (
	"io"
	"os"
	"reflect"
	"strings"
	"testing"
)

func TestBadFlagsAreNamed(t *testing.T) {
	for args, want := range map[string]string{
		"-nodes 4":                               "-nodes must be 3 or 5",
		"-runs 0":                                "-runs must be at least 1",
		"-duration -1s":                          "-duration must be at least",
		"-seed -1":                               "-seed",
		"-faults pause,quake":                    `no fault "quake"`,
		"-faults pause,":                         `no fault ""`,
		"-workloads none":                        `no workload "none"`,
		"-out=":                                  "-out must name",
		"-rangestore no/such/file":               "make build",
		"-workloads ledger -ledger no/such/file": "-ledger",
		"-workloads ledger -faults wipe -ledger " + os.Args[0]: `no ledger fault "wipe"`,
		"pause": `"pause" is not a flag`,
	} {
		var stderr strings.Builder
		if code := run(t.Context(), strings.Fields(args), io.Discard, &stderr); code != exitUsage || !strings.Contains(stderr.String(), want) {
			t.Errorf("%s: exit %d with %q, want %q", args, code, stderr.String(), want)
		}
	}
}

func TestTheCommandRepeatsTheRun(t *testing.T) {
	for _, args := range []string{"", "-faults none -seed 0 -unprivileged", "-faults wipe,pause,wipe -workloads bank -nodes 5 -duration 90s", "-workloads ledger -ledger " + os.Args[0]} {
		first, err := parseOptions(append(strings.Fields(args), "-rangestore", os.Args[0]), io.Discard)
		if err != nil {
			t.Fatal(err)
		}
		again, err := parseOptions(strings.Fields(strings.TrimPrefix(first.command(), "go run ./integration/jepsen")), io.Discard)
		if err != nil || !reflect.DeepEqual(first, again) {
			t.Errorf("%s gives %+v (%v), want %+v", first.command(), again, err, first)
		}
	}
}
