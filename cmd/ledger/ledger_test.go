package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store/client"
	"github.com/rangestore/rangestore/store/owner"
	"github.com/rangestore/rangestore/store/storetest"
)

const patience = 30 * time.Second

// branch is one instance, with its HTTP port.
type branch struct {
	*ledger
	t   *testing.T
	web *httptest.Server
}

func openBranch(t *testing.T, c *client.Client, name string) branch {
	t.Helper()
	web := httptest.NewUnstartedServer(nil)
	t.Cleanup(web.Close)
	l, err := join(t.Context(), c, owner.Options{Name: name, Address: web.Listener.Addr().String(), Logger: hclog.NewNullLogger()})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := l.close(); err != nil {
			t.Error(err)
		}
	})
	web.Config.Handler = l.handler()
	web.Start()
	return branch{l, t, web}
}

// call asks again while the outcome is open, as a caller should.
func (b branch) call(method, path, body string) (status int, answer string) {
	for began := time.Now(); time.Since(began) < patience; time.Sleep(10 * time.Millisecond) {
		req, err := http.NewRequestWithContext(b.t.Context(), method, b.web.URL+path, strings.NewReader(body))
		if err != nil {
			return 0, err.Error()
		}
		resp, err := b.web.Client().Do(req)
		if err != nil {
			continue
		}
		text, err := io.ReadAll(resp.Body)
		if resp.Body.Close() == nil && err == nil && resp.StatusCode != http.StatusServiceUnavailable {
			return resp.StatusCode, string(text)
		}
	}
	return 0, "no answer"
}

func (b branch) pay(id, from, to string, amount int64, want int) {
	b.t.Helper()
	status, answer := b.call(http.MethodPut, "/accounts/"+from+"/transfers/"+id, fmt.Sprintf(`{"to":%q,"amount":%d}`, to, amount))
	if status != want {
		b.t.Errorf("transfer %s of %d from %s to %s: %d %s, want %d", id, amount, from, to, status, answer, want)
	}
}

func (b branch) awaitBalance(account string, want int64) {
	b.t.Helper()
	for began := time.Now(); ; time.Sleep(10 * time.Millisecond) {
		var s statement
		status, answer := b.call(http.MethodGet, "/accounts/"+account, "")
		if status == http.StatusOK && json.Unmarshal([]byte(answer), &s) == nil && s.Balance == want {
			return
		}
		if time.Since(began) > patience {
			b.t.Fatalf("%s: %d %s, want a balance of %d", account, status, answer, want)
		}
	}
}

func TestAnIDHasOneAnswerAndOneEffect(t *testing.T) {
	b := openBranch(t, storetest.New(t, storetest.Options{}).Client(), "a")
	b.pay("early", "alice", "bob", 30, http.StatusUnprocessableEntity)
	var retries sync.WaitGroup
	for range 8 {
		retries.Go(func() { b.pay("wage", mint, "alice", 100, http.StatusOK) })
	}
	retries.Wait()
	b.awaitBalance("alice", 100)
	b.pay("early", "alice", "bob", 30, http.StatusUnprocessableEntity)
	b.pay("wage", mint, "alice", 101, http.StatusConflict)
	b.pay("wage", mint, "bob", 100, http.StatusConflict)

	for credit, want := range map[string]int{
		`{"id":"wage","from":"mint","amount":100}`:    http.StatusOK,
		`{"id":"made-up","from":"mint","amount":100}`: http.StatusNotFound,
	} {
		if status, answer := b.call(http.MethodPost, "/accounts/alice/credits", credit); status != want {
			t.Errorf("credit %s: %d %s, want %d", credit, status, answer, want)
		}
	}
	b.awaitBalance("alice", 100)
	b.awaitBalance(mint, -100)
}

func TestNoBalanceOverflows(t *testing.T) {
	b := openBranch(t, storetest.New(t, storetest.Options{}).Client(), "a")
	b.pay("1", mint, "alice", math.MaxInt64-1, http.StatusOK)
	b.pay("2", mint, "bob", 2, http.StatusUnprocessableEntity)
	b.pay("3", mint, "alice", 1, http.StatusOK)
	b.pay("4", mint, "alice", math.MaxInt64, http.StatusUnprocessableEntity)
	b.awaitBalance("alice", math.MaxInt64)
	b.pay("5", "alice", mint, math.MaxInt64, http.StatusOK)
	b.awaitBalance(mint, 0)
}

func TestBadRequestsAreNamed(t *testing.T) {
	b := openBranch(t, storetest.New(t, storetest.Options{}).Client(), "a")
	for body, want := range map[string]string{
		`{"to":"bob"}`:                              "must be above 0",
		`{"to":"bob","amount":-1}`:                  "must be above 0",
		`{"to":"bob","amount":1.5}`:                 "1.5",
		`{"to":"bob","amount":9223372036854775808}`: "9223372036854775808",
		`{"to":"mint","amount":1}`:                  "cannot pay itself",
		`{"to":"bob/outbox:1","amount":1}`:          "the payee",
		`{"to":"bob","amount":1} and more`:          "the body",
		strings.Repeat(" ", maxBodySize+1):          "too large",
	} {
		if status, answer := b.call(http.MethodPut, "/accounts/mint/transfers/1", body); status != http.StatusBadRequest || !strings.Contains(answer, want) {
			t.Errorf("%.50s: %d %s, want %q", body, status, answer, want)
		}
	}
	b.awaitBalance(mint, 0)
}

func TestTheFirstOwnerDeliversWhatItFinds(t *testing.T) {
	c := storetest.New(t, storetest.Options{}).Client()
	left := transfer{ID: "1", From: mint, To: "alice", Amount: 7}
	if _, err := c.Txn(t.Context(), kv.Txn{Then: []kv.Op{setBalance(mint, -7), kv.Put(key(mint, outboxKey+left.ID), left.encode())}}); err != nil {
		t.Fatal(err)
	}
	openBranch(t, c, "a").awaitBalance("alice", 7)
}

func TestBalancesStayExactWhileInstancesComeAndGo(t *testing.T) {
	const accounts, rounds = 8, 10
	c := storetest.New(t, storetest.Options{}).Client()
	a, b := openBranch(t, c, "a"), openBranch(t, c, "b")
	var paying sync.WaitGroup
	for i := range accounts {
		paying.Go(func() {
			for round := range rounds {
				a.pay(fmt.Sprint(i, "-", round), mint, fmt.Sprint("account", i), int64(i+1), http.StatusOK)
			}
		})
	}
	last := openBranch(t, c, "c")
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	if err := b.instance.Leave(ctx); err != nil {
		t.Error(err)
	}
	paying.Wait()
	for i := range accounts {
		last.awaitBalance(fmt.Sprint("account", i), rounds*int64(i+1))
	}
	last.awaitBalance(mint, -rounds*accounts*(accounts+1)/2)
}

func TestBadFlagsAreNamed(t *testing.T) {
	for flags, want := range map[string]string{
		"--dir=":               "--dir must name",
		"--http-addr nonsense": "--http-addr",
		"--http-addr :0":       "names no host",
		"--ttl 1ms":            "TTL",
	} {
		args := []string{"serve", "--dir", t.TempDir(), "--name", "a", "--http-addr", "127.0.0.1:0", "--client-addr", "127.0.0.1:0", "--peer-addr="}
		if err := run(t.Context(), append(args, strings.Fields(flags)...), io.Discard, io.Discard); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v, want %q", flags, err, want)
		}
	}
}
