package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rangestore/rangestore/internal/jsonform"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store/client"
	"github.com/rangestore/rangestore/store/storetest"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func contents(t *testing.T, c *client.Client) map[string]string {
	t.Helper()
	all := map[string]string{}
	for item, err := range c.Scan(t.Context(), kv.Span{}) {
		check(t, err)
		all[string(item.Key)] = string(item.Value)
	}
	return all
}

func TestImportAndExportRoundTripAnyBytes(t *testing.T) {
	from, source := newShell(t, storetest.Options{})
	target := storetest.New(t, storetest.Options{})
	to := shell{t: t, endpoints: target.Endpoints()}

	var file bytes.Buffer
	want := map[string]string{}
	put := func(key, value string) {
		want[key] = value
		check(t, jsonform.NewEncoder(&file).Encode(jsonform.ItemOf(kv.Item{Key: []byte(key), Value: []byte(value)})))
	}
	random := rand.New(rand.NewPCG(1, 2))
	pieces := []string{"a", "\x00", "\n", "\r", `"`, `\`, `\ud800`, "\xff", "\xed\xa0\x80", "\ufeff", "\ufffd", "\u2028", "😀", " "}
	text := func(n int) (s string) {
		for range random.IntN(n + 1) {
			s += pieces[random.IntN(len(pieces))]
		}
		return s
	}
	// More lines than one transaction may have, whose keys repeat within and across batches.
	for range kv.MaxOps + 1 {
		put("k"+text(3), text(8))
	}
	// The largest line follows a batch that is nearly full.
	put("flush", strings.Repeat("v", batchSize))
	put("nearly", strings.Repeat("v", batchSize-100))
	put(strings.Repeat("\x01", kv.MaxKeySize), strings.Repeat("\xff", kv.MaxValueSize))

	from.stdin = &file
	from.exits(0, "import", "-", "--timeout", "1m")
	var exported bytes.Buffer
	if code := from.run(t.Context(), &exported, io.Discard, "export", "--timeout", "1m"); code != 0 {
		t.Fatalf("export exits with %d", code)
	}
	to.stdin = &exported
	to.exits(0, "import", "-", "--timeout", "1m")
	for name, cluster := range map[string]*storetest.Cluster{"source": source, "target": target} {
		if got := contents(t, cluster.Client()); !maps.Equal(got, want) {
			t.Errorf("the %s's %d keys differ from the %d imported", name, len(got), len(want))
		}
	}
}

func TestImportPassesOverHowTheFileWasSaved(t *testing.T) {
	sh, cluster := newShell(t, storetest.Options{})
	const a, b = `{"key":"a","value":{"n": 1}}`, `{"key":"b","value":2}`
	for _, file := range []string{
		a + "\r\n" + b + "\r\n",
		"\n" + a + "\n \t\n\r\n" + b + "\n\n ",
		"\ufeff" + a + "\n\ufeff" + b + "\n",
		a + "\n" + b,
	} {
		sh.exits(0, "del", "", "--prefix")
		sh.stdin = strings.NewReader(file)
		contains(t, sh.exits(0, "import", "-"), "stored 2 keys")
		if got := contents(t, cluster.Client()); !maps.Equal(got, map[string]string{"a": `{"n": 1}`, "b": "2"}) {
			t.Errorf("%q is stored as %q", file, got)
		}
	}
}

func TestImportRefusesALineWithoutEnd(t *testing.T) {
	sh, _ := newShell(t, storetest.Options{})
	input := &endless{}
	sh.stdin = io.MultiReader(strings.NewReader(`{"key":"a","value":1}`+"\n"), input)
	out := sh.exits(1, "import", "-")
	contains(t, out, "line 2: limit exceeded: size of a line")
	contains(t, out, "stored 1 key, through line 1")
	if input.read > 2*jsonform.MaxLineSize {
		t.Errorf("read %d bytes of one line", input.read)
	}
}

// Each import is given one line, which is stored while its input stays open.
// Then something happens, and it is given a second.
func TestImportSaysWhatItStored(t *testing.T) {
	type scene struct {
		sh        shell
		interrupt func()
	}
	const stored = "stored 1 key, through line 1"
	for name, story := range map[string]struct {
		then   func(scene)
		code   int
		says   string
		second bool // whether the second line is in the store at the end
	}{
		"interrupted": {func(s scene) { s.interrupt() }, exitFailed, "line 2: context canceled; " + stored, false},
		"leased":      {func(s scene) { s.sh.exits(0, "lease", "acquire", "", "--ttl", "1h") }, exitFenced, "; " + stored, false},
		"unanswered":  {func(scene) {}, exitUnknown, "that may have been stored; before it, " + stored, true},
	} {
		t.Run(name, func(t *testing.T) {
			sh, cluster := newShell(t, storetest.Options{})
			ctx, interrupt := context.WithCancel(t.Context())
			defer interrupt()
			input, feed := io.Pipe()
			defer func() { check(t, feed.Close()) }()
			importer := shell{t: t, endpoints: []string{deafAfter(t, sh.endpoints[0], "unanswered")}, stdin: input}
			var out bytes.Buffer
			code := make(chan int, 1)
			go func() { code <- importer.run(ctx, &out, &out, "import", "-", "--timeout", "3s") }()

			_, err := fmt.Fprintln(feed, `{"key":"first","value":1}`)
			check(t, err)
			for deadline := time.Now().Add(patience); len(contents(t, cluster.Client())) == 0; time.Sleep(10 * time.Millisecond) {
				if time.Now().After(deadline) {
					t.Fatal("the first line was not stored")
				}
			}
			story.then(scene{sh, interrupt})
			_, err = fmt.Fprintf(feed, `{"key":"second","value":%q}`+"\n", name)
			check(t, err)

			if got := <-code; got != story.code {
				t.Errorf("exit code %d, want %d", got, story.code)
			}
			contains(t, out.String(), story.says)
			if _, got := contents(t, cluster.Client())["second"]; got != story.second {
				t.Errorf("the second line is stored: %v, want %v", got, story.second)
			}
		})
	}
}

func TestAPartialImportNeverClaimsThatNothingWasWritten(t *testing.T) {
	for lines, want := range map[int]int{0: exitUnavailable, 1: exitFailed} {
		r := importReport{Lines: lines, Puts: lines}
		if err := r.explain(kv.ErrOverloaded); exitCode(err) != want {
			t.Errorf("%q exits with %d, want %d", err, exitCode(err), want)
		}
	}
}

// fillForStream stores more than a stream's buffers hold, and returns the number of keys.
func fillForStream(t *testing.T, c *client.Client) int {
	const keys = 24
	for i := range keys {
		_, err := c.Put(t.Context(), fmt.Appendf(nil, "k%02d", i), bytes.Repeat([]byte("v"), 1<<20))
		check(t, err)
	}
	return keys
}

func TestExportOutlastsItsReaderAndItsMemberButNotTheCluster(t *testing.T) {
	if testing.Short() {
		t.Skip("moves much data")
	}
	sh, cluster := newShell(t, storetest.Options{})
	keys := fillForStream(t, cluster.Client())
	const timeout = 2 * time.Second
	export := func(meanwhile func()) (code, lines int, notes string) {
		var errs bytes.Buffer
		meanwhile = sync.OnceFunc(meanwhile)
		code = sh.run(t.Context(), writerFunc(func(p []byte) {
			meanwhile()
			lines += bytes.Count(p, []byte("\n"))
		}), &errs, "export", "--timeout", timeout.String())
		return code, lines, errs.String()
	}

	code, lines, notes := export(func() {
		stall := time.After(timeout)
		sh.exits(0, "del", "k2", "--prefix")
		cluster.Stop(0)
		cluster.Start(0)
		sh.exits(0, "get", "k00", "--timeout", patience.String())
		<-stall
	})
	if code != 0 || lines != keys {
		t.Errorf("export printed %d of %d lines and exits with %d: %s", lines, keys, code, notes)
	}

	code, lines, notes = export(func() { cluster.Stop(0) })
	if code != exitUnavailable {
		t.Errorf("without a cluster, export printed %d lines and exits with %d", lines, code)
	}
	contains(t, notes, "the export is incomplete")
}

func TestExportPointsOutKeysOfSessions(t *testing.T) {
	sh, cluster := newShell(t, storetest.Options{})
	session, err := cluster.Client().NewSession(t.Context(), "locker", time.Hour)
	check(t, err)
	put := kv.Put([]byte("lock"), nil)
	put.Session = session.ID()
	_, err = cluster.Client().Txn(t.Context(), kv.Txn{Then: []kv.Op{put}})
	check(t, err)
	out := sh.exits(0, "export")
	contains(t, out, `{"key":"lock","value":"","session":`)
	contains(t, out, `1 key with "session"`)
}
