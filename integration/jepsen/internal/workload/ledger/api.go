package ledger

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/rangestore/rangestore/kv"
)

// transfer is a request, and the reason if the answer was no.
type transfer struct {
	ID      string `json:"id"`
	From    string `json:"from"`
	To      string `json:"to"`
	Amount  int64  `json:"amount"`
	Refused string `json:"refused,omitempty"`
}

// put succeeds if the transfer was made or refused.
func (w *ledger) put(ctx context.Context, node int, t *transfer) error {
	request, err := json.Marshal(t)
	if err != nil {
		return err
	}
	status, body, err := w.call(ctx, http.MethodPut, node, t.From+"/transfers/"+t.ID, request)
	switch {
	case err != nil:
		return fmt.Errorf("%w: %w", kv.ErrOutcomeUnknown, err)
	case status == http.StatusServiceUnavailable:
		return fmt.Errorf("%w: %s", kv.ErrOutcomeUnknown, body)
	case status == http.StatusUnprocessableEntity:
		t.Refused = string(body)
	case status != http.StatusOK:
		return fmt.Errorf("status %d: %s", status, body)
	}
	return nil
}

func (w *ledger) balance(ctx context.Context, node int, account string) (int64, error) {
	status, body, err := w.call(ctx, http.MethodGet, node, account, nil)
	if err != nil {
		return 0, err
	} else if status != http.StatusOK {
		return 0, fmt.Errorf("status %d: %s", status, body)
	}
	var statement struct{ Balance int64 }
	err = json.Unmarshal(body, &statement)
	return statement.Balance, err
}

// call follows redirects.
func (w *ledger) call(ctx context.Context, method string, node int, path string, body []byte) (status int, answer []byte, err error) {
	url := "http://" + w.env.HTTPAddrs[node%w.env.Nodes] + "/accounts/" + path
	req, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(body))
	if err != nil {
		return 0, nil, err
	}
	resp, err := w.web.Do(req)
	if err != nil {
		return 0, nil, err
	}
	answer, err = io.ReadAll(resp.Body)
	return resp.StatusCode, bytes.TrimSpace(answer), errors.Join(err, resp.Body.Close())
}
