package ledger

import (
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"

	"github.com/rangestore/rangestore/integration/jepsen/internal/workload"
	"github.com/rangestore/rangestore/store/client"
)

// What cmd/ledger keeps in the store. The checker reads that itself, so as not to
// take the ledger's word.
const (
	group  = "ledger"
	prefix = "ledger/v1/"
	mint   = "mint"
)

// keyParts finds the account, the kind of key, and the transfer's id if it has one.
var keyParts = regexp.MustCompile(`^` + prefix + `\w+:(\w+)/(balance|sent|outbox|received)(?:.*:(\w+))?$`)

// books are the ledger's keys as of one LSN.
type books struct {
	balances map[string]int64
	// The rest are by id, which this workload never uses for two transfers.
	sent, received map[string]bool
	outbox         map[string]int64
}

func readBooks(ctx context.Context, c *client.Client) (books, error) {
	b := books{balances: map[string]int64{}, sent: map[string]bool{}, received: map[string]bool{}, outbox: map[string]int64{}}
	items, err := workload.ScanPrefix(ctx, c, prefix)
	if err != nil {
		return b, err
	}
	for _, item := range items {
		parts := keyParts.FindStringSubmatch(string(item.Key))
		if parts == nil {
			return b, fmt.Errorf("%q is no key of a ledger", item.Key)
		}
		var t transfer
		switch account, kind, id := parts[1], parts[2], parts[3]; kind {
		case "balance":
			b.balances[account], err = strconv.ParseInt(string(item.Value), 10, 64)
		case "sent":
			b.sent[id] = true
		case "received":
			b.received[id] = true
		case "outbox":
			err = json.Unmarshal(item.Value, &t)
			b.outbox[id] = t.Amount
		}
		if err != nil {
			return b, fmt.Errorf("%s: %w", item.Key, err)
		}
	}
	return b, nil
}

// audit is what the books come to.
type audit struct {
	// Total is of the balances and the money on its way. With the mint's, it is 0.
	Total int64 `json:"total"`
	// Overdrawn is an account other than the mint that is below 0.
	Overdrawn string `json:"overdrawn,omitempty"`
}

func (b books) audit() (a audit) {
	for account, balance := range b.balances {
		if a.Total += balance; balance < 0 && account != mint {
			a.Overdrawn = account
		}
	}
	for id, amount := range b.outbox {
		if !b.received[id] {
			a.Total += amount
		}
	}
	return a
}
