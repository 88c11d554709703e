package httpapi_test

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/rangestore/rangestore/kv"
)

func TestKeysAndScans(t *testing.T) {
	t.Parallel()
	p := solo(t)
	p.want(404, "GET /v1/keys/a/1", "").code("not_found")
	p.want(201, "PUT /v1/keys/a/1", "one").is(`{"lsn":2}`).hasHeader("ETag", `"2"`)
	p.want(200, "PUT /v1/keys/a/1", "<b>\n").is(`{"lsn":3}`)
	p.want(201, "PUT /v1/keys/a/2", "")
	p.want(201, "PUT /v1/keys/b", "\xff")

	const first = `{"key":"a/1","value":"<b>\n","create_lsn":2,"mod_lsn":3,"version":2}`
	p.want(200, "GET /v1/keys/a/1", "").is(first).hasHeader("ETag", `"3"`).hasHeader("Rangestore-Lsn", "5")
	p.want(200, "GET /v1/keys/a/1?raw&at=2&stale=true", "").is("one").hasHeader("Content-Type", "application/octet-stream")
	p.want(200, "HEAD /v1/keys/a/1?raw", "").is("").hasHeader("Content-Length", "4")
	p.want(200, "GET /v1/keys/b?raw=false", "").has(`"value_base64":"/w=="`)
	p.want(400, "GET /v1/keys/b?at=99", "").code("future_lsn")

	p.want(200, "GET /v1/keys?prefix=a/", "").is(first+"\n"+`{"key":"a/2","value":"","create_lsn":4,"mod_lsn":4,"version":1}`).
		hasHeader("Rangestore-Lsn", "5")
	p.want(200, "GET /v1/keys?limit=1", "").is(first)
	p.want(200, "GET /v1/keys?at=3", "").is(first).hasHeader("Rangestore-Lsn", "3")
	p.want(200, "GET /v1/keys?start=a/2&end=b&keys_only", "").is(`{"key":"a/2","create_lsn":4,"mod_lsn":4,"version":1}`)
	p.want(200, "GET /v1/keys?prefix=c", "").is("").hasHeader("Content-Type", "application/jsonl")

	p.want(200, "DELETE /v1/keys/b", "").is(`{"lsn":6,"deleted":1}`)
	p.want(200, "DELETE /v1/keys/b", "").is(`{"lsn":6,"deleted":0}`)
	p.want(200, "GET /v1/status", "").has(`"lsn":6`, `"role":"leader"`)
}

func TestAnyBytesAreAKey(t *testing.T) {
	t.Parallel()
	p := solo(t)
	keys := map[string]string{"a%2Fb": "a/b", "%252F": "%2F", "%2f%2f": "//", "%00%ff": "\x00\xff", "q%3F%23": "q?#"}
	for _, plain := range []string{"a//b", ".", "..", "../../healthz", "a/./b", "a/", "/", "/a", "a+b", "{key}", "x;y"} {
		keys[plain] = plain
	}
	random := rand.NewChaCha8([32]byte{})
	for size := range 20 {
		key := make([]byte, 8+size)
		_, _ = random.Read(key) // it never fails
		keys[url.PathEscape(string(key))] = string(key)
	}
	longest := strings.Repeat("\x01", kv.MaxKeySize)
	keys[url.PathEscape(longest)] = longest

	for path, key := range keys {
		p.want(201, "PUT /v1/keys/"+path, key)
		if item, err := p.store.Client().Get(p.ctx, []byte(key)); err != nil || string(item.Value) != key {
			t.Fatalf("%.64s was not stored under %.64q: %v", path, key, err)
		}
		if got := p.want(200, "GET /v1/keys/"+path+"?raw", "").text; got != key {
			t.Fatalf("%.64s reads as %.64q", path, got)
		}
		p.want(200, "GET /v1/keys?limit=1&start="+url.QueryEscape(key), "").is(strings.TrimSpace(p.want(200, "GET /v1/keys/"+path, "").text))
		p.want(200, "DELETE /v1/keys/"+path, "").has(`"deleted":1`)
	}
}

func TestConditions(t *testing.T) {
	t.Parallel()
	p := solo(t)
	for _, c := range []struct {
		// headers are joined by |, and have N for the key's mod_lsn.
		headers string
		// The statuses of a GET and a PUT of a key, and of a PUT of an absent one.
		get, put, create int
	}{
		{`If-Match: "N"`, 200, 200, 412},
		{`If-Match: "1", "N" ,"x"`, 200, 200, 412},
		{`If-Match: "1"|If-Match: "N"`, 200, 200, 412},
		{`If-Match: *`, 200, 200, 412},
		{`If-Match: "1"`, 412, 412, 412},
		{`If-Match: "0"`, 412, 412, 412},
		{`If-Match: "0N"`, 412, 412, 412},
		{`If-Match: W/"N"`, 412, 412, 412},
		{`If-None-Match: *`, 304, 412, 201},
		{`If-None-Match: "1", W/"N"`, 304, 412, 201},
		{`If-None-Match: "1"`, 200, 200, 201},
		{`If-None-Match: "0"`, 200, 200, 201},
		{`If-Match: *|If-None-Match: "N"`, 304, 412, 412},
		{`If-Match: N`, 400, 400, 400},
		{`If-Match: `, 400, 400, 400},
		{`If-None-Match: "N`, 400, 400, 400},
	} {
		fresh := func() []string {
			_, err := p.store.Client().Delete(p.ctx, []byte("absent"))
			check(t, err)
			result, err := p.store.Client().Put(p.ctx, []byte("k"), []byte("old"))
			check(t, err)
			text := strings.NewReplacer("None", "None", "N", fmt.Sprint(result.LSN)).Replace(c.headers)
			return strings.Split(text, "|")
		}
		headers := fresh()
		p.want(c.get, "GET /v1/keys/k", "", headers...)
		p.want(c.create, "PUT /v1/keys/absent", "new", headers...)
		p.want(c.put, "PUT /v1/keys/k", "new", headers...)
		if stored := p.want(200, "GET /v1/keys/k?raw", "").text; (stored == "new") != (c.put == http.StatusOK) {
			t.Errorf("%s answered %d and left %q", c.headers, c.put, stored)
		}
		p.want(c.put, "DELETE /v1/keys/k", "", fresh()...)
	}
}

func TestTransactions(t *testing.T) {
	t.Parallel()
	p := solo(t)
	const txn = `{"if":[{"key":"n","version":0}],
		"then":[{"op":"add","key":"n","delta":5},{"op":"txn","then":[{"op":"put","key_base64":"gA==","value":"v"}]}],
		"else":[{"op":"scan","start":"","end":"","limit":1},{"op":"delete","prefix":"n","previous":true}]}`
	p.want(200, "POST /v1/txn", txn, "Content-Type: application/x-www-form-urlencoded").has(`{"lsn":2,"succeeded":true`, `"value":"5"`)
	p.want(200, "GET /v1/keys/%80?raw", "").is("v")
	p.want(200, "POST /v1/txn", txn).has(`{"lsn":3,"succeeded":false`, `"more":true`, `"deleted":1`)
}

func TestBadRequestsAreNamedAndWriteNothing(t *testing.T) {
	t.Parallel()
	p := solo(t)
	for _, c := range []struct {
		status           int
		line, body, says string
	}{
		{404, "GET /v2/keys", "", "no_route"},
		{405, "DELETE /v1/keys", "", "GET, HEAD"},
		{405, "POST /v1/keys/k", "", "DELETE, GET, HEAD, PUT"},
		{400, "PUT /v1/keys/", "", "the key is empty"},
		{400, "PUT /v1/keys/%ff%ffg", "", "reserved"},
		{400, "PUT /v1/keys/k?fnece=1.1.1", "", "fnece"},
		{400, "PUT /v1/keys/k?fence=", "", "RANGE.TERM.EPOCH"},
		{400, "PUT /v1/keys/k?fence=1.1.1&fence=1.1.2", "", "twice"},
		{400, "PUT /v1/keys/k?fence=%zz", "", "percent-encoded"},
		{400, "PUT /v1/keys/k?session=", "", "whole number"},
		{400, "PUT /v1/keys/k?timeout=1h", "", "up to 1m"},
		{410, "PUT /v1/keys/k?session=7", "", "session_ended"},
		{400, "GET /v1/keys/k?stale=yes", "", "true or false"},
		{400, "GET /v1/keys?limit=-1", "", "limit"},
		{400, "GET /v1/keys?prefix=a&end=b", "", "not both"},
		{400, "GET /v1/keys?start=b&end=a", "", "reversed"},
		{400, "POST /v1/txn", "", "empty"},
		{400, "POST /v1/txn", `{"then":[{"op":"put","key":"k","value":"v"}]`, "line 1"},
		{400, "POST /v1/txn", `{"fence":"1.1.1","then":[{"op":"put","key":"k","value":"v"}]}`, "unknown field"},
		{400, "POST /v1/sessions", `{"name":"n"}`, "ttl_ms"},
		{400, "POST /v1/sessions/0/renew", "", "from 1 up"},
		{400, "POST /v1/leases", `{"prefix":"a"}`, "session"},
		{400, "POST /v1/ranges/revoke", `{}`, "prefix"},
		{400, "DELETE /v1/leases/7", "", "RANGE.TERM.EPOCH"},
		{400, "GET /v1/watch?from=2&image", "", "not both"},
		{400, "GET /v1/watch?from=99", "", "future_lsn"},
		{413, "PUT /v1/keys/" + strings.Repeat("k", kv.MaxKeySize+1), "", "8 KiB"},
		{413, "PUT /v1/keys/k", strings.Repeat("v", kv.MaxValueSize+1), "2 MiB"},
		{413, "POST /v1/txn", strings.Repeat(" ", 2*kv.MaxRequestSize+1), "8 MiB"},
	} {
		p.want(c.status, c.line, c.body).has(c.says)
	}
	p.want(400, "PUT /v1/keys/k", "v", "Content-Encoding: gzip").has("gzip")
	chunked := io.MultiReader(strings.NewReader(strings.Repeat("v", kv.MaxValueSize+1)))
	if resp := p.send("PUT /v1/keys/k", chunked); resp.StatusCode != http.StatusRequestEntityTooLarge {
		t.Errorf("a long body of unknown length got %d", resp.StatusCode)
	}
	p.want(201, "PUT /v1/keys/k", strings.Repeat("v", kv.MaxValueSize)).is(`{"lsn":2}`)
}
