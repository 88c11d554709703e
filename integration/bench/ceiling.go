package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/rangestore/rangestore/kv"
)

// The hollow program answers each committed transaction at the top of answerFunc,
// with no check, no memory of it and no write.
const (
	answerFile   = "fsm/command.go"
	answerFunc   = "func (b *batch) answer(req *kvpb.Request) *kvpb.Response {\n"
	hollowAnswer = `	if req.GetTxn() != nil {
		return &kvpb.Response{Lsn: b.meta.Lsn, Txn: &kvpb.TxnResult{Succeeded: true, Ops: []*kvpb.OpResult{{}}}}
	}
`
)

// ceiling writes to rangestore, and to a build of it whose state machine does nothing.
func ceiling(ctx context.Context, b *bench, r *report) error {
	b.progress.Print("building the program without its state machine")
	binary, err := buildHollow(ctx, b.scratch)
	if err != nil {
		return err
	}
	d := b.standardData()
	full, err := b.newContestant(ctx, b.ours(), d, leasedRanges)
	if err != nil {
		return err
	}
	hollow, err := b.newContestant(ctx, rangestore{binary: binary}, d, leasedRanges)
	if err != nil {
		return err
	}
	ours := b.randomWrites(d, manyCallers)
	limit := workload{ours.name + ", with nothing applied", ours.unit, func(ctx context.Context, c conn, seed uint64) (measurement, error) {
		if _, err := c.get(ctx, d.key(0)); !errors.Is(err, kv.ErrNotFound) {
			return measurement{}, errors.Join(errors.New("a loaded key should be absent"), err)
		}
		return ours.run(ctx, c, seed)
	}}
	full.workloads, hollow.workloads = []workload{ours}, []workload{limit}
	if err := b.race(ctx, full, hollow); err != nil {
		return err
	}
	r.add("share of the ceiling", "%", samples{100 * r.addRate(full, ours) / r.addRate(hollow, limit)}, nil)
	return nil
}

// buildHollow builds the program into dir. The changed file is only an overlay,
// so the source tree is never written.
func buildHollow(ctx context.Context, dir string) (binary string, err error) {
	root, source, err := hollowSource(ctx)
	if err != nil {
		return "", err
	}
	if binary, err = filepath.Abs(filepath.Join(dir, "hollow")); err != nil {
		return "", err
	}
	changed, overlay := binary+".source", binary+".overlay"
	replacements, err := json.Marshal(struct{ Replace map[string]string }{map[string]string{answerFile: changed}})
	if err != nil {
		return "", err
	}
	if err := errors.Join(os.WriteFile(changed, []byte(source), 0o644), os.WriteFile(overlay, replacements, 0o644)); err != nil {
		return "", err
	}
	build := exec.CommandContext(ctx, "go", "build", "-C", root, "-overlay", overlay, "-o", binary, "./cmd/rangestore")
	if out, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building without the state machine: %w\n%s", err, out)
	}
	return binary, nil
}

// hollowSource returns the root of rangestore's source, and the changed answerFile.
func hollowSource(ctx context.Context) (root, source string, err error) {
	out, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}", "github.com/rangestore/rangestore").Output()
	if err != nil {
		return "", "", fmt.Errorf("this scenario needs Go, and to be run in rangestore's source tree: %w", err)
	}
	root = strings.TrimSpace(string(out))
	text, err := os.ReadFile(filepath.Join(root, answerFile))
	if err != nil {
		return "", "", err
	}
	before, after, found := strings.Cut(string(text), answerFunc)
	if !found {
		return "", "", fmt.Errorf("%s no longer has %q", answerFile, answerFunc)
	}
	return root, before + answerFunc + hollowAnswer + after, nil
}
