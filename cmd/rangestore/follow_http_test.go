package main

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/rangefollow/replica"
	"github.com/rangestore/rangestore/store/storetest"
)

func TestAReplicaRefusesPagesOfOtherOrigins(t *testing.T) {
	r, err := replica.Open(storetest.New(t, storetest.Options{}).Client(), kv.Prefix("a/"), replica.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = r.Close() }() // it is only in memory
	if err := r.WaitCurrent(t.Context()); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct{ host, site, code string }{
		{"localhost", "", "not_found"},
		{"copy.example", "", "not_found"},
		{"rebound.example", "", "cross_origin"},
		{"localhost", "cross-site", "cross_origin"},
	} {
		w, req := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "http://"+c.host+"/v1/keys/a/1", nil)
		req.Header.Set("Sec-Fetch-Site", c.site)
		if replicaHandler(r, []string{"copy.example"}).ServeHTTP(w, req); !strings.HasPrefix(w.Body.String(), `{"code":"`+c.code+`"`) {
			t.Errorf("%+v got %d %s", c, w.Code, w.Body)
		}
	}
}
