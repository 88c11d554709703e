package integration

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestRecoverAfterEveryNodeIsKilled(t *testing.T) {
	f := start(t, 3)
	const keys = 200
	for i := range keys {
		_, err := f.client.Put(f.ctx, fmt.Append(nil, "k/", i), make([]byte, 16<<10))
		f.check(err)
	}
	fence := f.run("lease", "acquire", "k/", "--ttl", "1m")
	survivor := f.leader() // holds all that was acknowledged
	for _, n := range f.Nodes {
		if n != survivor {
			f.check(n.Kill())
			f.check(os.RemoveAll(n.Dir))
		}
	}
	f.await("status to name the survivor", func() bool {
		var status struct {
			BestSurvivor string `json:"best_survivor"`
		}
		f.check(json.Unmarshal([]byte(f.run("status", "--json")), &status))
		return status.BestSurvivor == survivor.Name
	})
	var lost struct {
		ID string `json:"best_survivor_id"`
	}
	f.check(json.Unmarshal([]byte(f.run("status", "--json")), &lost))
	if text := f.run("status"); !strings.Contains(text, "--recover "+lost.ID+":1") {
		t.Fatalf("status does not say how to recover %s:\n%s", lost.ID, text)
	}
	f.run("backup", "--stale", filepath.Join(f.dir, "stale.backup"))
	f.check(survivor.Kill())

	// The recovery is killed too, as soon as it has touched the node's identity.
	identity := func() string {
		data, err := os.ReadFile(filepath.Join(survivor.Dir, "node.json"))
		f.check(err)
		return string(data)
	}
	before := identity()
	recovery := f.background("recover", "--dir", survivor.Dir)
	f.await("the recovery to begin", func() bool { return identity() != before })
	f.check(recovery.Kill())

	f.check(survivor.Restart(f.ctx))
	if got := strings.Count(f.run("scan", "k/", "--keys-only"), "k/"); got != keys {
		t.Fatalf("the survivor has %d of %d keys", got, keys)
	}
	if _, err := f.Run(f.ctx, "", "put", "k/0", "late", "--fence", fence); err == nil || !strings.Contains(err.Error(), "exit 4") {
		t.Fatalf("a write under the old fence gave %v", err)
	}
	for _, n := range f.Nodes {
		if n != survivor {
			f.check(n.Start())
		}
	}
	f.check(f.Ready(f.ctx))
	f.await("three voters", func() bool { return strings.Count(f.run("status", "--json"), `"role":"voter"`) == 2 })
	f.run("verify")
	f.check(survivor.Kill())
	f.run("put", "k/0", "the others carry on")
}
