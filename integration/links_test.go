package integration

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

func TestAProgramLinksOnlyWhatItUses(t *testing.T) {
	t.Parallel()
	const module = "github.com/rangestore/rangestore/"
	var (
		adapters = []string{"modernc.org/sqlite", "github.com/jackc/pgx", "go.etcd.io/etcd/"}
		engines  = []string{"github.com/hashicorp/raft", "github.com/cockroachdb/pebble"}
		heavy    = slices.Concat(adapters, engines)
	)
	out, err := exec.CommandContext(t.Context(), "go", "list", "-f", "{{.ImportPath}} {{join .Deps `,`}}", "../store/...", "../cmd/rangestore").Output()
	if err != nil {
		t.Fatal("go list:", err)
	}
	deps := map[string]string{}
	for line := range strings.Lines(string(out)) {
		pkg, list, _ := strings.Cut(line, " ")
		deps[strings.TrimPrefix(pkg, module)] = list
	}

	for _, dep := range heavy {
		if !strings.Contains(deps["cmd/rangestore"], dep) {
			t.Errorf("not even the command links %s, so its absence elsewhere shows nothing", dep)
		}
	}
	for pkg, absent := range map[string][]string{
		"store/client":    heavy,
		"store":           adapters,
		"store/owner":     adapters,
		"store/pipeline":  adapters,
		"store/server":    adapters,
		"store/storetest": adapters,
	} {
		if deps[pkg] == "" {
			t.Errorf("there is no package %s", pkg)
		}
		for _, dep := range absent {
			if strings.Contains(deps[pkg], dep) {
				t.Errorf("%s links %s", pkg, dep)
			}
		}
	}
}
