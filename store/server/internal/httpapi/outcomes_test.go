package httpapi_test

import (
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/rangestore/rangestore/internal/backend"
	"github.com/rangestore/rangestore/internal/hidden"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
	"github.com/rangestore/rangestore/store"
	"github.com/rangestore/rangestore/store/server/internal/httpapi"
	"github.com/rangestore/rangestore/store/storetest"
)

const increment = `{"then":[{"op":"add","key":"n","delta":1}]}`

func TestAnIdempotencyKeyHoldsAcrossMembersAndRestarts(t *testing.T) {
	t.Parallel()
	cluster := storetest.New(t, storetest.Options{Nodes: 3})
	const key = "Idempotency-Key: once"
	first := serve(t, cluster.Store(0)).want(200, "POST /v1/txn", increment, key).hasHeader("Idempotent-Replayed", "")
	wantReplays := func() {
		t.Helper()
		for i := range cluster.Len() {
			p := serve(t, cluster.Store(i))
			p.want(200, "POST /v1/txn?timeout=1m", " "+increment, key).is(strings.TrimSpace(first.text)).hasHeader("Idempotent-Replayed", "true")
			p.want(422, "PUT /v1/keys/n", "7", key).code("idempotency_key_reused")
			p.want(200, "GET /v1/keys/n?raw", "", key).is("1")
		}
	}
	wantReplays()
	for i := range cluster.Len() {
		cluster.Stop(i)
	}
	for i := range cluster.Len() {
		cluster.Start(i)
	}
	wantReplays() // without waiting for the election

	// Without a quorum, what never left the member is known not to be written.
	lone := (cluster.Leader() + 1) % cluster.Len()
	p := serve(t, cluster.Store(lone))
	stream := p.watch("?timeout=5s")
	stream.next()
	cluster.Stop((lone + 1) % cluster.Len())
	cluster.Stop((lone + 2) % cluster.Len())
	for _, line := range []string{"GET /v1/keys/n", "GET /v1/keys", "GET /v1/watch", "GET /v1/ranges"} {
		p.want(503, line+"?timeout=50ms", "").code("unavailable").hasHeader("Retry-After", "1")
	}
	p.want(200, "GET /v1/keys/n?raw&stale", "").is("1")
	if !testing.Short() {
		stream.wantFailure("unavailable")
		p.want(503, "POST /v1/txn?timeout=50ms", increment).code("unavailable")
	}
}

func TestAnIdempotencyKeyBelongsToItsTokenAndKeepsEveryAnswer(t *testing.T) {
	t.Parallel()
	root := open(t, store.Options{Secret: kv.NewSecret()})
	a, b := root.as(kv.Grant{Name: "a", Right: kv.RightWrite}), root.as(kv.Grant{Name: "b", Right: kv.RightWrite})
	for _, p := range []port{a, b, a, b} {
		p.want(200, "POST /v1/txn", increment, "Idempotency-Key: k")
	}
	a.want(200, "POST /v1/txn", increment, `Idempotency-Key: "k"`)
	a.want(200, "GET /v1/keys/n?raw", "").is("2")

	session := a.want(201, "POST /v1/sessions", `{"ttl_ms":60000}`, "Idempotency-Key: s").field("session")
	claim := `{"session":` + session + `,"prefix":"x"}`
	fence := a.want(201, "POST /v1/leases", claim, "Idempotency-Key: l").field("fence")
	for range 2 {
		a.want(201, "POST /v1/sessions", `{"ttl_ms":60000}`, "Idempotency-Key: s").has(`{"session":` + session + ",")
		a.want(201, "POST /v1/leases", claim, "Idempotency-Key: l").has(fence)
		a.want(201, "PUT /v1/keys/new", "v", "If-None-Match: *", "Idempotency-Key: p")
		a.want(200, "POST /v1/sessions/"+session+"/renew", "", "Idempotency-Key: r").hasHeader("Idempotent-Replayed", "")
	}
	a.want(422, "PUT /v1/keys/new", "v", "Idempotency-Key: p")

	b.want(409, "PUT /v1/keys/x", "v", "Idempotency-Key: refused")
	a.want(200, "DELETE /v1/leases/"+fence, "")
	b.want(409, "PUT /v1/keys/x", "v", "Idempotency-Key: refused").hasHeader("Idempotent-Replayed", "true")

	a.want(400, "PUT /v1/keys/x", "v", "Idempotency-Key: ").has("empty")
	a.want(400, "PUT /v1/keys/x", "v", "Idempotency-Key: 1", "Idempotency-Key: 2").has("twice")
	a.want(413, "PUT /v1/keys/x", "v", "Idempotency-Key: "+strings.Repeat("k", 257)).has("256")
}

// fault stands in for one attempt.
type fault func(node backend.Backend, req *kvpb.Request, done func(*kvpb.Response))

func refuses(err error) fault {
	return func(_ backend.Backend, _ *kvpb.Request, done func(*kvpb.Response)) { done(backend.Failure(err)) }
}

func losesAnswer(node backend.Backend, req *kvpb.Request, done func(*kvpb.Response)) {
	node.Call(req, func(*kvpb.Response) { done(backend.Failure(kv.ErrOutcomeUnknown)) })
}

func hangs(backend.Backend, *kvpb.Request, func(*kvpb.Response)) {}

// faulty is a node whose next attempts meet the faults that are queued.
type faulty struct {
	backend.Backend
	faults chan fault
}

func (f faulty) Call(req *kvpb.Request, done func(*kvpb.Response)) {
	select {
	case fault := <-f.faults:
		fault(f.Backend, req, done)
	default:
		f.Backend.Call(req, done)
	}
}

func TestTheThreeOutcomesStayApart(t *testing.T) {
	t.Parallel()
	node := faulty{hidden.Of(solo(t).store).Backend, make(chan fault, 2)}
	p := serveBackend(t, node)
	for _, c := range []struct {
		faults       []fault
		query, key   string
		status       int
		says, stored string
	}{
		{[]fault{refuses(kv.ErrUnavailable)}, "", "", 200, "lsn", "1"},
		{[]fault{refuses(kv.ErrOverloaded)}, "", "", 429, "overloaded", "1"},
		{[]fault{refuses(backend.ErrNoSpace)}, "", "", 507, "no_space", "1"},
		{[]fault{hangs}, "?timeout=1ms", "", 504, "outcome_unknown", "1"},
		{[]fault{losesAnswer}, "", "", 504, "outcome_unknown", "2"},
		{[]fault{losesAnswer, losesAnswer}, "", "a", 200, `"value":"3"`, "3"},
		{[]fault{losesAnswer, refuses(kv.ErrOverloaded)}, "", "b", 504, "outcome_unknown", "4"},
		{nil, "", "b", 200, `"value":"4"`, "4"},
	} {
		for _, f := range c.faults {
			node.faults <- f
		}
		var headers []string
		if c.key != "" {
			headers = []string{"Idempotency-Key: " + c.key}
		}
		p.want(c.status, "POST /v1/txn"+c.query, increment, headers...).has(c.says)
		node.faults <- losesAnswer
		p.want(200, "GET /v1/keys/n?raw", "").is(c.stored)
	}
	node.faults <- hangs
	p.want(503, "GET /v1/keys/n?timeout=1ms", "").code("unavailable")
}

func TestFullMemoryRefusesAllButRenewals(t *testing.T) {
	t.Parallel()
	const (
		// It could return as much as a result may have.
		large = `{"then":[{"op":"scan","prefix":"x"},{"op":"delete","key":"x"}]}`
		fit   = httpapi.MaxHeld / (kv.MaxResultSize + len(large))
	)
	node := faulty{hidden.Of(solo(t).store).Backend, make(chan fault, 1)}
	p := serveBackend(t, node)
	session := p.want(201, "POST /v1/sessions", `{"ttl_ms":60000}`).field("session")

	var waiting sync.WaitGroup
	arrived, resume := make(chan struct{}), make(chan struct{})
	for range fit {
		node.faults <- func(node backend.Backend, req *kvpb.Request, done func(*kvpb.Response)) {
			arrived <- struct{}{}
			<-resume
			node.Call(req, done)
		}
		waiting.Go(func() {
			resp, err := p.http.Client().Post(p.http.URL+"/v1/txn?timeout=1m", "", strings.NewReader(large))
			if err == nil {
				_, err = io.Copy(io.Discard, resp.Body)
				_ = resp.Body.Close() // it was read
			}
			if err != nil || resp.StatusCode != http.StatusOK {
				t.Errorf("a request that fits got %v, %v", resp, err)
			}
		})
		<-arrived
	}
	p.want(429, "POST /v1/txn", large).code("overloaded").has("512 MiB")
	p.want(429, "POST /v1/txn", increment+strings.Repeat(" ", kv.MaxResultSize))
	p.want(429, "POST /v1/txn", `{"then":[`+strings.Repeat("0,", 300_000)+`0]}`)
	p.want(200, "POST /v1/sessions/"+session+"/renew", "")
	close(resume)
	waiting.Wait()
	p.want(200, "POST /v1/txn", large)
}
