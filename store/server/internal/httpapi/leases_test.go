package httpapi_test

import (
	"strings"
	"testing"
)

func TestAReplacedOwnerIsFenced(t *testing.T) {
	t.Parallel()
	p := solo(t)
	opened := p.want(201, "POST /v1/sessions", `{"name":"first","metadata":"m","ttl_ms":60000}`)
	first, second := opened.field("session"), p.want(201, "POST /v1/sessions", `{"ttl_ms":60000}`).field("session")
	opened.hasHeader("Location", "/v1/sessions/"+first)
	claim := func(session string) string { return `{"session":` + session + `,"prefix":"a/"}` }

	old := p.want(201, "POST /v1/leases", claim(first)).field("fence")
	p.want(409, "POST /v1/leases", claim(second)).code("leased").has("first")
	p.want(409, "PUT /v1/keys/a/1", "v").code("leased")
	p.want(201, "PUT /v1/keys/a/1?fence="+old, "v")
	p.want(201, "PUT /v1/keys/alive?session="+first, "v")
	p.want(200, "GET /v1/ranges?prefix=a/", "").has(`"holder":"first"`, `"fence":"`+old+`"`)
	described := `{"session":` + first + `,"name":"first","metadata":"m","ttl_ms":60000,"keys":1,"leases":1}`
	for _, line := range []string{"GET /v1/sessions/" + first, "POST /v1/sessions/" + first + "/renew", "POST /v1/leases/" + old + "/renew"} {
		p.want(200, line, "").is(described)
	}
	p.want(200, "GET /v1/sessions", "").has(described+"\n", `{"session":`+second)

	current := p.want(201, "POST /v1/leases/"+old+"/transfer", `{"session":`+second+`}`).field("fence")
	for _, line := range []string{"PUT /v1/keys/a/1?fence=" + old, "DELETE /v1/keys/a/1?fence=" + old, "POST /v1/leases/" + old + "/renew", "DELETE /v1/leases/" + old} {
		p.want(409, line, "").code("fenced")
	}
	p.want(200, "POST /v1/txn", `{"fences":["`+current+`"],"then":[{"op":"delete","key":"a/1"}]}`).has(`"deleted":1`)
	p.want(200, "DELETE /v1/leases/"+current, "")

	revoked := p.want(201, "POST /v1/leases", claim(first)).field("fence")
	p.want(200, "POST /v1/ranges/revoke", `{"prefix":"a"}`)
	p.want(409, "PUT /v1/keys/a/1?fence="+revoked, "v").code("fenced")

	p.want(200, "DELETE /v1/sessions/"+first, "")
	p.want(404, "GET /v1/keys/alive", "")
	p.want(410, "GET /v1/sessions/"+first, "").code("session_ended")
	p.want(410, "POST /v1/sessions/"+first+"/renew", "").code("session_ended")
}

func TestRangesAreCutJoinedAndGuarded(t *testing.T) {
	t.Parallel()
	p := solo(t)
	wantRanges := func(n int) answer {
		t.Helper()
		a := p.want(200, "GET /v1/ranges", "")
		if got := strings.Count(a.text, "\n"); got != n {
			t.Fatalf("got %d ranges, want %d:\n%s", got, n, a.text)
		}
		return a
	}
	p.want(200, "POST /v1/ranges/split", `{"prefix":"a/"}`)
	p.want(200, "POST /v1/ranges/split", `{"key_base64":"gA=="}`)
	p.want(200, "POST /v1/ranges/split", `{"prefix":""}`)
	wantRanges(4).has(`"start":"a/","end":"a0"`, `"start_base64":"gA==","end":""`)
	p.want(200, "POST /v1/ranges/merge", `{"key":"a0"}`)
	wantRanges(3)

	p.want(200, "POST /v1/ranges/guard", `{"start":"","end":"a/"}`)
	p.want(409, "PUT /v1/keys/A", "v").code("leased")
	p.want(200, "POST /v1/ranges/unguard", `{"start":"","end":"a/"}`)
	p.want(201, "PUT /v1/keys/A", "v")

	// More than one page.
	const many = 200
	for i := range many / 50 {
		var keys [][]byte
		for j := range 50 {
			keys = append(keys, []byte("z"+strings.Repeat("z", 8000)+string(rune('A'+i))+string(rune('A'+j))))
		}
		check(t, p.store.Client().Split(p.ctx, keys...))
	}
	wantRanges(3 + many)
}
