package integration

import (
	"context"
	"debug/elf"
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/rangestore/rangestore/integration/internal/procs"
)

var install = flag.Bool("install", false, "run the tests that follow docs/install.md, as make test-install does")

// reader follows the installation page in an empty directory outside the clone.
type reader struct {
	*fixture
	page string
	env  []string
}

func newReader(t *testing.T) *reader {
	if !*install {
		t.Skip("make test-install runs this")
	}
	t.Parallel()
	// Only go test's own timeout applies: downloads and cold builds take what they take.
	r := &reader{fixture: &fixture{t: t, ctx: t.Context(), dir: t.TempDir()}}
	r.page = r.read("../docs/install.md")
	clone, err := filepath.Abs("..")
	r.check(err)
	// With git kept to files, a clone that it fails to find is not looked for elsewhere.
	r.env = []string{"CLONE=" + clone, "GOBIN=" + r.dir, "GIT_ALLOW_PROTOCOL=file"}
	return r
}

func (f *fixture) read(path string) string {
	f.t.Helper()
	text, err := os.ReadFile(path)
	f.check(err)
	return string(text)
}

// block returns the nth block of code in a language under a heading, from 0.
func (r *reader) block(heading, language string, n int) string {
	r.t.Helper()
	_, section, _ := strings.Cut(r.page, "\n## "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n## ")
	blocks := regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(section, -1)
	if n >= len(blocks) {
		r.t.Fatalf("the section %q has %d blocks of %s", heading, len(blocks), language)
	}
	return blocks[n][1]
}

// shell returns what a script prints to standard output.
func (r *reader) shell(script string) string {
	r.t.Helper()
	var stderr strings.Builder
	cmd := procs.Command(r.ctx, "sh", "-eux", "-c", script)
	cmd.Dir, cmd.Env, cmd.Stderr = r.dir, append(cmd.Env, r.env...), &stderr
	out, err := cmd.Output()
	if err != nil {
		r.t.Fatalf("%v:\n%s%s", err, &stderr, out)
	}
	return string(out)
}

// runs checks the version of an installed program, and that a cluster of it
// keeps a write when the leader is killed.
func (r *reader) runs(program, version string) {
	r.t.Helper()
	if got := r.shell(program + " version"); !strings.Contains(got, version) {
		r.t.Errorf("the version is %q, want %s in it", got, version)
	}
	ctx, cancel := context.WithTimeout(r.ctx, patience)
	defer cancel()
	cluster, err := procs.StartCluster(ctx, procs.Options{Binary: filepath.Join(r.dir, program), Dir: r.dir, Nodes: 3})
	r.check(err)
	defer func() { r.check(cluster.Close()) }()
	f := &fixture{Cluster: cluster, t: r.t, ctx: ctx}
	f.run("put", "greeting", "hello")
	f.check(f.leader().Kill())
	if got := f.run("get", "greeting"); got != "hello" {
		r.t.Errorf("got %q, want hello", got)
	}
}

func TestInstallFromAnArchive(t *testing.T) {
	r := newReader(t)
	// -trimpath would compile every dependency once more.
	r.shell(`make -C "$CLONE" dist DIST_DIR="$PWD" DIST_FLAGS= VERSION=v0.0.0-test PLATFORMS=` + runtime.GOOS + "/" + runtime.GOARCH)
	r.env = append(r.env, "HOME="+r.dir)
	script := strings.ReplaceAll(r.block("From an archive", "sh", 0), "linux_amd64", runtime.GOOS+"_"+runtime.GOARCH)
	if runtime.GOOS == "darwin" {
		script = strings.ReplaceAll(script, "sha256sum", "shasum -a 256")
	}
	r.shell(script + "cmp rangestore_*/docs/examples/rangestore.service \"$CLONE/docs/examples/rangestore.service\"")

	const program = ".local/bin/rangestore"
	r.runs(program, "v0.0.0-test")
	if runtime.GOOS == "linux" {
		file, err := elf.Open(filepath.Join(r.dir, program))
		r.check(err)
		defer func() { r.check(file.Close()) }()
		if file.Section(".interp") != nil {
			t.Error("the program is not static")
		}
	}
}

func TestInstallThroughGit(t *testing.T) {
	r := newReader(t)
	script := r.block("With go install", "sh", 0)
	r.shell(script)
	// Go names a commit by its tag, or else by twelve digits.
	version := r.shell(`cd "$CLONE"; git describe --tags --exact-match --match 'v[01].*' || git rev-parse --short=12 HEAD`)
	r.runs("./rangestore", strings.TrimSpace(version))

	r.embeds(strings.Join(regexp.MustCompile("(?m)^export .*\n").FindAllString(script, -1), "") + r.block("As a library", "sh", 1))
}

func TestInstallAsAReplacedModule(t *testing.T) {
	r := newReader(t)
	r.embeds(r.block("As a library", "sh", 0))
}

// embeds runs the page's program in the module that script makes, and then again
// on the data that it left.
func (r *reader) embeds(script string) {
	r.t.Helper()
	r.check(os.WriteFile(filepath.Join(r.dir, "main.go"), []byte(r.block("As a library", "go", 0)), 0o600))
	if got, want := r.shell(script+"go run ."), "written at LSN 2\nwritten at LSN 3\n"; got != want {
		r.t.Errorf("the program printed %q, want %q", got, want)
	}
}
