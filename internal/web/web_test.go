package web

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

func TestOnlyAnUnknownOutcomeIsA504(t *testing.T) {
	for number := range kvpb.Error_Code_name {
		code := kvpb.Error_Code(number)
		unknown := code == kvpb.Error_CODE_OUTCOME_UNKNOWN || code == kvpb.Error_CODE_FORGOTTEN
		if kind := kinds[code]; code != 0 && (kind.Code == "" || kind.Status < 400 || unknown != (kind.Status == http.StatusGatewayTimeout)) {
			t.Errorf("%v is %+v", code, kind)
		}
	}
	for method, want := range map[string]string{http.MethodGet: "internal", http.MethodPut: "outcome_unknown"} {
		if got := ErrorOf(httptest.NewRequest(method, "/", nil), errors.New("unclassified")); got.Code != want {
			t.Errorf("an unclassified error of a %s is %+v", method, got)
		}
	}
}

func TestAFailureMidwayBreaksTheConnection(t *testing.T) {
	mux := NewMux()
	mux.Handle("GET /part", func(w http.ResponseWriter, _ *http.Request) error {
		_, err := io.WriteString(w, "a part\n")
		return errors.Join(err, http.NewResponseController(w).Flush(), kv.ErrUnavailable)
	})
	srv := httptest.NewServer(mux)
	defer srv.Close()
	resp, err := srv.Client().Get(srv.URL + "/part")
	if err != nil {
		t.Fatal(err)
	}
	body, err := io.ReadAll(resp.Body)
	if err = errors.Join(err, resp.Body.Close()); string(body) != "a part\n" || !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Fatalf("read %q, %v", body, err)
	}
}
