package main

import (
	"fmt"
	"net/http"
	"net/url"
	"strconv"

	"github.com/rangestore/rangestore/internal/jsonform"
	"github.com/rangestore/rangestore/internal/web"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/rangefollow/replica"
)

// replicaHandler serves reads from r, under the DNS names in hosts.
func replicaHandler(r *replica.Replica, hosts []string) http.Handler {
	viewing := func(serve func(http.ResponseWriter, *http.Request, *replica.View) error) web.HandlerFunc {
		return func(w http.ResponseWriter, req *http.Request) error {
			if err := web.CheckHost(req, hosts); err != nil {
				return err
			}
			view, err := r.View()
			if err != nil {
				return err
			}
			defer view.Close()
			w.Header().Set("Rangestore-Lsn", strconv.FormatUint(view.LSN(), 10))
			return serve(w, req, view)
		}
	}
	mux := web.NewMux()
	mux.Handle("GET "+web.KeyPath, viewing(writeItem))
	mux.Handle("GET /v1/keys", viewing(writeScan))
	mux.Handle("GET /healthz", func(http.ResponseWriter, *http.Request) error { return r.Err() })
	mux.Handle("GET /readyz", func(http.ResponseWriter, *http.Request) error {
		view, err := r.View()
		if err == nil {
			view.Close()
		}
		return err
	})
	return web.Guard(mux)
}

func writeItem(w http.ResponseWriter, req *http.Request, view *replica.View) error {
	if req.URL.RawQuery != "" {
		return fmt.Errorf("%w: a replica's key takes no query", kv.ErrInvalid)
	}
	item, err := view.Get([]byte(req.PathValue("key")))
	if err != nil {
		return err
	}
	return web.WriteJSON(w, http.StatusOK, jsonform.ItemOf(item))
}

func writeScan(w http.ResponseWriter, req *http.Request, view *replica.View) error {
	query, err := url.ParseQuery(req.URL.RawQuery)
	prefix := query.Get("prefix")
	if query.Del("prefix"); err != nil || len(query) > 0 {
		return fmt.Errorf("%w: the query must be empty or prefix=P, percent-encoded", kv.ErrInvalid)
	}
	w.Header().Set("Content-Type", "application/jsonl")
	enc := jsonform.NewEncoder(w)
	for item, err := range view.Scan(kv.Prefix(prefix)) {
		if err == nil {
			err = enc.Encode(jsonform.ItemOf(item))
		}
		if err != nil {
			return err
		}
	}
	return nil
}
