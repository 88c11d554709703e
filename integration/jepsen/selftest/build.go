package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// build compiles a package of the module in the working directory.
func build(ctx context.Context, pkg, binary string, flags ...string) error {
	args := append(append([]string{"build", "-o", binary}, flags...), pkg)
	if out, err := exec.CommandContext(ctx, "go", args...).CombinedOutput(); err != nil {
		return fmt.Errorf("build %s: %w\n%s", pkg, err, out)
	}
	return nil
}

// plant returns the bug's file as it is under root, with the bug in it.
func (b bug) plant(root string) (string, error) {
	source, err := os.ReadFile(filepath.Join(root, b.file))
	if err != nil {
		return "", err
	}
	if n := strings.Count(string(source), b.correct); n != 1 {
		return "", fmt.Errorf("%s has %q %d times, not once: fit the bug %s to the code", b.file, b.correct, n, b.name)
	}
	return strings.Replace(string(source), b.correct, b.broken, 1), nil
}

// build compiles the store with the bug. The changed file is only an overlay, so
// the source tree is never written.
func (b bug) build(ctx context.Context, binary string) error {
	source, err := b.plant(".")
	if err != nil {
		return err
	}
	planted, overlay := binary+".planted", binary+".overlay"
	replacements, err := json.Marshal(struct{ Replace map[string]string }{map[string]string{b.file: planted}})
	if err != nil {
		return err
	}
	if err := os.WriteFile(planted, []byte(source), 0o644); err != nil {
		return err
	}
	if err := os.WriteFile(overlay, replacements, 0o644); err != nil {
		return err
	}
	return build(ctx, b.program(), binary, "-overlay", overlay)
}
