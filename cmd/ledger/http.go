package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store/owner"
)

const (
	// requestTimeout bounds a request, with its wait for an owner.
	requestTimeout = 5 * time.Second
	maxBodySize    = 1 << 10
)

func (l *ledger) handler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /accounts/{account}", l.getAccount)
	mux.HandleFunc("PUT /accounts/{account}/transfers/{id}", l.putTransfer)
	mux.HandleFunc("POST /accounts/{account}/credits", l.postCredit)
	mux.HandleFunc("GET /readyz", func(http.ResponseWriter, *http.Request) {}) // we serve only once we have joined
	return http.MaxBytesHandler(mux, maxBodySize)
}

// statement is an account as its owner sees it.
type statement struct {
	Account string `json:"account"`
	Balance int64  `json:"balance"`
	Owner   string `json:"owner"`
}

func (l *ledger) getAccount(w http.ResponseWriter, req *http.Request) {
	s := statement{Account: req.PathValue("account"), Owner: l.name}
	if err := checkName("account", s.Account); err != nil {
		replyError(w, err)
		return
	}
	l.atOwner(w, req, s.Account, func(ctx context.Context, r *owner.Range) (err error) {
		if s.Balance, err = balance(ctx, r, s.Account); err == nil {
			reply(w, http.StatusOK, s)
		}
		return err
	})
}

func (l *ledger) putTransfer(w http.ResponseWriter, req *http.Request) {
	t, err := readTransfer(req, func(t *transfer) { t.From, t.ID = req.PathValue("account"), req.PathValue("id") })
	if err != nil {
		replyError(w, err)
		return
	}
	l.atOwner(w, req, t.From, func(ctx context.Context, r *owner.Range) error {
		answer, err := l.debit(ctx, r, t)
		if err != nil {
			return err
		}
		status := http.StatusOK
		if answer.Refused != "" {
			status = http.StatusUnprocessableEntity
		}
		reply(w, status, answer)
		return nil
	})
}

func (l *ledger) postCredit(w http.ResponseWriter, req *http.Request) {
	t, err := readTransfer(req, func(t *transfer) { t.To = req.PathValue("account") })
	if err != nil {
		replyError(w, err)
		return
	}
	l.atOwner(w, req, t.To, func(ctx context.Context, r *owner.Range) error { return l.credit(ctx, r, t) })
}

// atOwner calls serve if the account is ours, and redirects if it is another
// instance's. While it is nobody's, the request waits.
func (l *ledger) atOwner(w http.ResponseWriter, req *http.Request, account string, serve func(context.Context, *owner.Range) error) {
	ctx, cancel := context.WithTimeout(req.Context(), requestTimeout)
	defer cancel()
	for at := key(account, ""); ; {
		changed := l.table.Changed()
		if r, ok := l.instance.Local(at); ok {
			// After ErrFenced nothing has changed, and the range is on its way elsewhere.
			if err := serve(ctx, r); err == nil {
				return
			} else if !errors.Is(err, kv.ErrFenced) {
				replyError(w, err)
				return
			}
		}
		if holder, ok := l.table.Owner(at); ok && holder.Name != l.name {
			http.Redirect(w, req, "http://"+holder.Address+req.URL.EscapedPath(), http.StatusTemporaryRedirect)
			return
		}
		select {
		case <-changed:
		case <-ctx.Done():
			replyError(w, fmt.Errorf("%w: %s has no owner", kv.ErrUnavailable, account))
			return
		}
	}
}

// readTransfer decodes the body, and lets fromPath add what the URL says.
func readTransfer(req *http.Request, fromPath func(*transfer)) (t transfer, err error) {
	body, err := io.ReadAll(req.Body)
	if err == nil {
		err = json.Unmarshal(body, &t)
	}
	if err != nil {
		return t, fmt.Errorf("%w: the body: %w", kv.ErrInvalid, err)
	}
	t.Refused = ""
	fromPath(&t)
	return t, t.validate()
}

type failure struct {
	Error string `json:"error"`
}

func replyError(w http.ResponseWriter, err error) {
	status := http.StatusServiceUnavailable // the outcome is open: ask again
	switch {
	case errors.Is(err, kv.ErrInvalid):
		status = http.StatusBadRequest
	case errors.Is(err, errUnsent):
		status = http.StatusNotFound
	case errors.Is(err, errReused):
		status = http.StatusConflict
	}
	reply(w, status, failure{err.Error()})
}

func reply[T statement | transfer | failure](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // the caller may be gone
}
