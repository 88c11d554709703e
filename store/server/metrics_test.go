package server_test

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"

	"github.com/rangestore/rangestore/store"
	"github.com/rangestore/rangestore/store/server"
)

func TestCloseDoesNotWaitForAHungCollector(t *testing.T) {
	s, err := store.Open(store.Options{Dir: t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	hung, freed := make(chan struct{}), make(chan struct{})
	defer close(freed)
	srv := server.New(s, server.Options{Metrics: prometheus.GathererFunc(func() ([]*dto.MetricFamily, error) {
		close(hung)
		<-freed
		return nil, nil
	})})
	status := make(chan int)
	go func() {
		answer := httptest.NewRecorder()
		srv.Handler().ServeHTTP(answer, httptest.NewRequest(http.MethodGet, "http://localhost/metrics", nil))
		status <- answer.Code
	}()
	<-hung
	if err := errors.Join(srv.Close(), s.Close()); err != nil {
		t.Fatal(err)
	}
	if got := <-status; got != http.StatusServiceUnavailable {
		t.Errorf("the scrape ended with %d", got)
	}
}
