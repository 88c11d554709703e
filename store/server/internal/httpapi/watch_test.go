package httpapi_test

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/rangestore/rangestore/internal/hidden"
	"github.com/rangestore/rangestore/internal/jsonform"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store"
)

// stream reads server-sent events as a browser does.
type stream struct {
	t     *testing.T
	resp  *http.Response
	lines *bufio.Reader
	// id is that of the last whole event.
	id string
}

func (p port) watch(query string, headers ...string) *stream {
	p.t.Helper()
	resp := p.send("GET /v1/watch"+query, nil, headers...)
	if resp.StatusCode != http.StatusOK || resp.Header.Get("Content-Type") != "text/event-stream" {
		p.t.Fatalf("watch%s answered %d %v", query, resp.StatusCode, resp.Header)
	}
	return &stream{t: p.t, resp: resp, lines: bufio.NewReader(resp.Body)}
}

// event returns the name and the data of the next event that has data.
func (s *stream) event() (string, answer) {
	s.t.Helper()
	fields := map[string]string{}
	for {
		line, err := s.lines.ReadString('\n')
		check(s.t, err)
		if name, value, ok := strings.Cut(strings.TrimSuffix(line, "\n"), ": "); ok {
			fields[name] = value
			continue
		}
		if id, ok := fields["id"]; ok {
			s.id = id
		}
		if data, ok := fields["data"]; ok {
			return fields["event"], answer{t: s.t, text: data}
		}
	}
}

func (s *stream) next() answer {
	s.t.Helper()
	name, data := s.event()
	if name != "" {
		s.t.Fatalf("got the event %s: %s", name, data.text)
	}
	conform(s.t, s.resp, "", data.text)
	return data
}

func (s *stream) wantFailure(code string) {
	s.t.Helper()
	name, data := s.event()
	if _, err := s.lines.ReadByte(); name != "failure" || !errors.Is(err, io.EOF) {
		s.t.Fatalf("got the event %q, %s, and then %v", name, data.text, err)
	}
	data.code(code)
}

func TestAWatchResumesAfterAnyEvent(t *testing.T) {
	t.Parallel()
	p := solo(t)
	p.want(201, "PUT /v1/keys/a/0", "before")
	live := p.watch("?prefix=a/")
	live.next().is(`[{"lsn":2,"op":"mark"}]`)
	ids, events := []string{live.id}, []string{}
	for i := range 3 {
		p.want(200, "POST /v1/txn", `{"then":[{"op":"put","key":"a/1","value":"x\n\ndata: y\r"},{"op":"put","key":"b","value":""},{"op":"put","key":"a/2","value":""}]}`)
		p.want(201, fmt.Sprint("PUT /v1/keys/elsewhere", i), "")
		event := live.next().has(fmt.Sprintf(`[{"lsn":%d,`, 3+2*i), `"value":"x\n\ndata: y\r"`, `},{"lsn"`, `"key":"a/2"`)
		ids, events = append(ids, live.id), append(events, event.text)
	}
	for i := range events {
		resumed := p.watch("?prefix=a/&image", "Last-Event-ID: "+ids[i])
		for _, want := range events[i:] {
			resumed.next().is(want)
		}
	}
	p.watch("?prefix=a/&from=5").next().is(events[1])
	p.watch("?prefix=a/1&from=5&previous").next().has(`"previous":{"key":"a/1"`)
	p.want(200, "HEAD /v1/watch", "")

	leases := p.watch("?prefix=a/&leases")
	leases.next()
	p.want(200, "POST /v1/ranges/guard", `{"prefix":""}`)
	leases.next().has(`"op":"lease"`, `"guarded":true`)

	p.want(400, "GET /v1/watch", "", "Last-Event-ID: 5").has("from")
	solo(t).want(409, "GET /v1/watch", "", "Last-Event-ID: "+ids[0]).code("wrong_store")
}

// apply keeps a copy by the events up to the next mark.
func (s *stream) apply(held map[string]string, events int) {
	s.t.Helper()
	for range events {
		var changes []jsonform.Change
		check(s.t, json.Unmarshal([]byte(s.next().text), &changes))
		for _, c := range changes {
			switch c.Op {
			case "reset":
				clear(held)
			case "image", "put":
				held[*c.Key] = *c.Value
			case "mark":
				return
			}
		}
	}
}

func TestAnImageThatIsCutShortIsSentAgain(t *testing.T) {
	t.Parallel()
	p := solo(t)
	const keys = 4
	for i := range keys {
		p.want(201, fmt.Sprint("PUT /v1/keys/", i), strings.Repeat("v", 1<<20))
	}
	held, cut := map[string]string{"stale": ""}, p.watch("?image")
	if cut.apply(held, 2); len(held) == 0 || len(held) == keys {
		t.Fatalf("a reset and one event gave %d keys", len(held))
	}
	p.want(200, "DELETE /v1/keys/0", "")
	p.watch("?image", "Last-Event-ID: "+cut.id).apply(held, 100)
	if _, deleted := held["0"]; deleted || len(held) != keys-1 {
		t.Fatalf("the copy has %d keys, the deleted one: %v", len(held), deleted)
	}
}

func TestAWatchEndsWhenATransactionDoesNotFitInMemory(t *testing.T) {
	t.Parallel()
	s := solo(t).store
	p := serveBackend(t, hidden.Of(s).Backend)
	write := func(size int) {
		var txn kv.Txn
		for i := range 100 {
			txn.Then = append(txn.Then, kv.Put(fmt.Append(nil, i), bytes.Repeat([]byte("v"), size/100)))
		}
		_, err := s.Client().Txn(p.ctx, txn)
		check(t, err)
	}
	for range 2 { // a watch that ends leaves its memory to the next
		watch := p.watch("")
		watch.next()
		for range 2 { // and so does an event
			write(900 << 10)
			watch.next().has(`"key":"0"`, `"key":"99"`)
		}
		write(2 << 20)
		watch.wantFailure("overloaded")
	}
}

func TestCloseEndsStreamsAndUploadsThatHaveStalled(t *testing.T) {
	t.Parallel()
	p := solo(t)
	listening := p.watch("?prefix=quiet")
	listening.next()
	for i := range 4 { // far more text than the sockets hold
		_, err := p.store.Client().Put(p.ctx, fmt.Append(nil, i), make([]byte, kv.MaxValueSize))
		check(t, err)
	}
	stalled := []*http.Response{p.send("GET /v1/keys", nil), p.watch("?image").resp}

	body, upload := io.Pipe()
	req, err := http.NewRequestWithContext(p.ctx, http.MethodPut, p.http.URL+"/v1/keys/half", body)
	check(t, err)
	req.Header.Set("Expect", "100-continue") // so that the body is asked for once the handler runs
	transport := &http.Transport{ExpectContinueTimeout: time.Minute}
	defer transport.CloseIdleConnections()
	uploaded := make(chan struct{})
	go func() {
		defer close(uploaded)
		if resp, err := transport.RoundTrip(req); err == nil && (resp.Body.Close() != nil || resp.StatusCode != http.StatusServiceUnavailable) {
			t.Errorf("the upload got %d", resp.StatusCode)
		}
	}()
	_, err = upload.Write([]byte("half"))
	check(t, err)

	check(t, p.server.Close())
	check(t, upload.Close())
	<-uploaded
	listening.wantFailure("unavailable")
	for _, resp := range stalled {
		if _, err := io.Copy(io.Discard, resp.Body); err == nil {
			t.Errorf("%s ended as if it were whole", resp.Request.URL.Path)
		}
	}
	p.want(503, "GET /v1/keys/0", "").code("unavailable")
	if _, err := p.store.Client().Get(p.ctx, []byte("half")); !errors.Is(err, kv.ErrNotFound) {
		t.Errorf("half a body was stored: %v", err)
	}
}

func TestRevokingATokenEndsItsWatch(t *testing.T) {
	t.Parallel()
	root := open(t, store.Options{Secret: kv.NewSecret()})
	reader := root.as(kv.Grant{Name: "reader", Right: kv.RightRead})
	watch := reader.watch("")
	watch.next()
	check(t, root.store.Client().RevokeToken(root.ctx, "reader"))
	root.want(201, "PUT /v1/keys/later", "secret")
	watch.wantFailure("denied")
	reader.want(401, "GET /v1/keys/later", "")
}
