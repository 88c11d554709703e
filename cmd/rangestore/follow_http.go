package main

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/rangestore/rangestore/internal/jsonform"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/rangefollow/replica"
)

// replicaHandler serves reads from r. It routes by hand, because a ServeMux
// would redirect the key "a//b" to "a/b".
func replicaHandler(r *replica.Replica) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if req.Method != http.MethodGet && req.Method != http.MethodHead {
			w.Header().Set("Allow", "GET, HEAD")
			writeProblem(w, http.StatusMethodNotAllowed, "a replica only serves reads")
			return
		}
		if err := readReplica(w, req.URL, r); err != nil {
			writeProblem(w, httpStatus(err), err.Error())
		}
	})
}

// readReplica returns an error only if it has not begun to answer.
func readReplica(w http.ResponseWriter, u *url.URL, r *replica.Replica) error {
	if u.Path == "/healthz" {
		return r.Err()
	}
	view, err := r.View()
	if err != nil {
		return err
	}
	defer view.Close()
	w.Header().Set("Rangestore-Lsn", strconv.FormatUint(view.LSN(), 10))

	switch key, isKey := strings.CutPrefix(u.Path, "/v1/keys/"); {
	case isKey:
		item, err := view.Get([]byte(key))
		if err != nil {
			return err
		}
		w.Header().Set("Content-Type", "application/json")
		_ = jsonform.NewEncoder(w).Encode(jsonform.ItemOf(item)) // fails only if the reader has gone
		return nil
	case u.Path == "/v1/keys":
		return writeScan(w, u.RawQuery, view)
	case u.Path == "/readyz":
		return nil
	}
	return fmt.Errorf("%w: the routes are /v1/keys/KEY, /v1/keys?prefix=P, /healthz and /readyz", kv.ErrInvalid)
}

func writeScan(w http.ResponseWriter, rawQuery string, view *replica.View) error {
	query, err := url.ParseQuery(rawQuery)
	prefix := query.Get("prefix")
	if query.Del("prefix"); err != nil || len(query) > 0 {
		return fmt.Errorf("%w: the query must be empty or prefix=P, percent-encoded", kv.ErrInvalid)
	}
	w.Header().Set("Content-Type", "application/jsonl")
	enc, begun := jsonform.NewEncoder(w), false
	for item, err := range view.Scan(kv.Prefix(prefix)) {
		if err != nil && !begun {
			return err
		}
		if err != nil || enc.Encode(jsonform.ItemOf(item)) != nil {
			panic(http.ErrAbortHandler) // breaks the connection, so that a part is not taken for the whole
		}
		begun = true
	}
	return nil
}

func httpStatus(err error) int {
	switch {
	case errors.Is(err, kv.ErrNotFound):
		return http.StatusNotFound
	case errors.Is(err, kv.ErrInvalid), errors.Is(err, kv.ErrLimit):
		return http.StatusBadRequest
	case errors.Is(err, kv.ErrUnavailable), errors.Is(err, kv.ErrClosed):
		return http.StatusServiceUnavailable
	}
	return http.StatusInternalServerError
}

func writeProblem(w http.ResponseWriter, status int, message string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = jsonform.NewEncoder(w).Encode(map[string]string{"error": message}) // fails only if the reader has gone
}
