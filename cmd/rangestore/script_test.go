package main

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/rangestore/rangestore/store/owner"
	"github.com/rangestore/rangestore/store/storetest"
)

const patience = 30 * time.Second

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"rangestore": main})
}

// TestScripts runs each story in testdata against a new node of its own. $P0 to
// $P8 are free ports in a row, and $NOBODY is an address where nothing listens.
func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			t := env.T().(testing.TB)
			env.Setenv("RANGESTORE_ENDPOINTS", storetest.New(t, storetest.Options{}).Endpoints()[0])
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			env.Values[joinedKey{}] = new([]*owner.Instance)
			first := freePorts(t, 10)
			for i := range 9 {
				env.Setenv(fmt.Sprint("P", i), fmt.Sprint(first+i))
			}
			env.Setenv("NOBODY", fmt.Sprint("127.0.0.1:", first+9))
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits": exits, "capture": capture, "await": await, "fetch": fetch, "gone": gone,
			"certify": certify, "fetchtls": fetchTLS, "instances": instances, "disband": disband,
		},
	})
}

// freePorts returns the first of n free ports, below those that the kernel hands out.
func freePorts(t testing.TB, n int) int {
	for range 100 {
		first := 10_000 + rand.IntN(20_000)
		var err error
		for port := first; port < first+n; port++ {
			err = errors.Join(err, free(net.Listen("tcp", fmt.Sprint("127.0.0.1:", port))))
		}
		if err == nil {
			return first
		}
	}
	t.Fatal("no free ports")
	return 0
}

// exits CODE ARG... runs rangestore and checks its exit code.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	code, err := 0, ts.Exec("rangestore", args[1:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		code, err = exit.ExitCode(), nil
	}
	ts.Check(err)
	if strconv.Itoa(code) != args[0] {
		ts.Fatalf("exit code %d, want %s", code, args[0])
	}
}

// capture NAME keeps the last word of the last output in a variable.
func capture(ts *testscript.TestScript, _ bool, args []string) {
	words := strings.Fields(ts.ReadFile("stdout"))
	ts.Setenv(args[0], words[len(words)-1])
}

// await FILE PATTERN waits for a file to match.
func await(ts *testscript.TestScript, _ bool, args []string) {
	pattern := regexp.MustCompile("(?m)" + args[1])
	eventually(ts, func() error {
		text, err := os.ReadFile(ts.MkAbs(args[0]))
		if !pattern.Match(text) {
			return errors.Join(err, fmt.Errorf("the file holds %q", text))
		}
		return nil
	})
}

// fetch STATUS URL waits for a GET to answer with STATUS, and outputs the body.
func fetch(ts *testscript.TestScript, _ bool, args []string) {
	eventually(ts, func() error {
		resp, err := http.Get(args[1])
		if err != nil {
			return err
		}
		defer func() { ts.Check(resp.Body.Close()) }()
		if strconv.Itoa(resp.StatusCode) != args[0] {
			return errors.New(resp.Status)
		}
		_, err = io.Copy(ts.Stdout(), resp.Body)
		return err
	})
}

// gone FILE waits until the process whose id is in FILE has ended, reaped or not.
func gone(ts *testscript.TestScript, _ bool, args []string) {
	pid := strings.TrimSpace(ts.ReadFile(args[0]))
	eventually(ts, func() error {
		stat, err := os.ReadFile("/proc/" + pid + "/stat")
		if err == nil && !strings.Contains(string(stat), ") Z ") {
			return fmt.Errorf("still running: %s", stat)
		}
		return nil
	})
}

func eventually(ts *testscript.TestScript, check func() error) {
	for deadline := time.Now().Add(patience); ; time.Sleep(10 * time.Millisecond) {
		if err := check(); err == nil || time.Now().After(deadline) {
			ts.Check(err)
			return
		}
	}
}
