package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store/owner"
)

// mint is where money comes from: the one account that may go below zero. It
// stops at -MaxInt64, so all the money there is fits in one balance. That is why
// a credit, which comes too late to be refused, can never overflow.
const mint = "mint"

// The keys of an account, after [owner.Key].
const (
	balanceKey  = "balance"
	sentKey     = "sent:"     // + id: the transfer with its answer, for retries
	outboxKey   = "outbox:"   // + id: a transfer whose credit is not known to be made
	receivedKey = "received:" // + from:id: the credit was made
)

var (
	errReused = errors.New("the id was used for another transfer")
	errUnsent = errors.New("no such transfer is on its way")

	validName = regexp.MustCompile(`^\w[\w.-]{0,63}$`)
)

// transfer is a request and its answer. From and ID identify it.
type transfer struct {
	ID     string `json:"id"`
	From   string `json:"from"`
	To     string `json:"to"`
	Amount int64  `json:"amount"`
	// Refused says why no money moved.
	Refused string `json:"refused,omitempty"`
}

func (t transfer) validate() error {
	switch {
	case t.Amount <= 0:
		return fmt.Errorf("%w: the amount is %d, and must be above 0", kv.ErrInvalid, t.Amount)
	case t.From == t.To:
		return fmt.Errorf("%w: an account cannot pay itself", kv.ErrInvalid)
	}
	return errors.Join(checkName("id", t.ID), checkName("payer", t.From), checkName("payee", t.To))
}

func checkName(what, name string) error {
	if !validName.MatchString(name) {
		return fmt.Errorf("%w: the %s %.80q does not match %s", kv.ErrInvalid, what, name, validName)
	}
	return nil
}

func (t transfer) encode() []byte {
	text, _ := json.Marshal(t) // strings and integers cannot fail
	return text
}

func key(account, rest string) []byte { return append(owner.Key(prefix, account), rest...) }

// balance reads the local copy. An account that was never paid has 0.
func balance(ctx context.Context, r *owner.Range, account string) (int64, error) {
	item, err := r.Get(ctx, key(account, balanceKey))
	if errors.Is(err, kv.ErrNotFound) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	return strconv.ParseInt(string(item.Value), 10, 64)
}

func setBalance(account string, amount int64) kv.Op {
	return kv.Put(key(account, balanceKey), strconv.AppendInt(nil, amount, 10))
}

// debit decides a transfer, once. A refusal is stored too: otherwise an earlier
// attempt, held up somewhere, could move the money after its caller was told no.
func (l *ledger) debit(ctx context.Context, r *owner.Range, t transfer) (transfer, error) {
	defer l.lock(t.From)()
	if item, err := r.Get(ctx, key(t.From, sentKey+t.ID)); err == nil {
		return t.repeat(item.Value)
	} else if !errors.Is(err, kv.ErrNotFound) {
		return t, err
	}
	funds, err := balance(ctx, r, t.From)
	if err != nil {
		return t, err
	}
	var ops []kv.Op
	switch {
	case t.From == mint && t.Amount > math.MaxInt64+funds:
		t.Refused = "the money in circulation would overflow 64 bits"
	case t.From != mint && t.Amount > funds:
		t.Refused = "insufficient funds"
	default:
		ops = []kv.Op{setBalance(t.From, funds-t.Amount), kv.Put(key(t.From, outboxKey+t.ID), t.encode())}
		defer l.alertCourier(r, t.From) // also if the outcome is unknown
	}
	_, err = r.Txn(ctx, kv.Txn{Then: append(ops, kv.Put(key(t.From, sentKey+t.ID), t.encode()))})
	return t, err
}

// repeat gives a retry the stored answer.
func (t transfer) repeat(stored []byte) (first transfer, err error) {
	if err := json.Unmarshal(stored, &first); err != nil {
		return t, err
	}
	if first.To != t.To || first.Amount != t.Amount {
		return t, fmt.Errorf("%w: %d to %s", errReused, first.Amount, first.To)
	}
	return first, nil
}

// credit pays a transfer in, once. It compares the payer's outbox, which a
// transaction may read in any range, so no request can make money up.
func (l *ledger) credit(ctx context.Context, r *owner.Range, t transfer) error {
	defer l.lock(t.To)()
	receipt := key(t.To, receivedKey+t.From+":"+t.ID)
	if _, err := r.Get(ctx, receipt); !errors.Is(err, kv.ErrNotFound) {
		return err
	}
	funds, err := balance(ctx, r, t.To)
	if err != nil {
		return err
	}
	result, err := r.Txn(ctx, kv.Txn{
		If:   []kv.Compare{kv.ValueIs(key(t.From, outboxKey+t.ID), t.encode())},
		Then: []kv.Op{setBalance(t.To, funds+t.Amount), kv.Put(receipt, nil)},
	})
	if err == nil && !result.Succeeded {
		return errUnsent
	}
	return err
}
