package httpapi

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rangestore/rangestore/kv"
)

const (
	defaultTimeout = 10 * time.Second
	maxTimeout     = time.Minute
)

// query reads a URL's parameters. It refuses whatever it would have to ignore or
// guess, since a misspelt or empty fence must not make a write unfenced. The first
// mistake is kept, so a handler reads all that it wants and then looks at err.
type query struct {
	values  url.Values
	timeout time.Duration
	err     error
}

func parseQuery(raw string, known []string) *query {
	known = append(slices.Clip(known), "timeout")
	values, err := url.ParseQuery(raw)
	q := &query{values: values, timeout: defaultTimeout}
	if err != nil {
		q.failf("the query is not percent-encoded: %.128v", err)
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if !slices.Contains(known, name) {
			q.failf("unknown parameter %.64q; the parameters here are %s", name, strings.Join(known, ", "))
		} else if len(values[name]) > 1 {
			q.failf("parameter %q appears twice", name)
		}
	}
	if text := values.Get("timeout"); values.Has("timeout") {
		if q.timeout, err = time.ParseDuration(text); err != nil || q.timeout <= 0 || q.timeout > maxTimeout {
			q.failf(`"timeout" must be a duration such as 500ms or 5s, up to %v, not %.64q`, maxTimeout, text)
		}
	}
	return q
}

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", kv.ErrInvalid, fmt.Sprintf(format, args...))
}

func (q *query) failf(format string, args ...any) { q.err = cmp.Or(q.err, invalid(format, args...)) }

// flag takes a name without a value as true.
func (q *query) flag(name string) bool {
	text := q.values.Get(name)
	if text != "" && text != "true" && text != "false" {
		q.failf("%q must be true or false, not %.64q", name, text)
	}
	return q.values.Has(name) && text != "false"
}

func (q *query) number(name string) uint64 {
	n, err := strconv.ParseUint(q.values.Get(name), 10, 64)
	if err != nil && q.values.Has(name) {
		q.failf("%q must be a whole number from 0 up, not %.64q", name, q.values.Get(name))
	}
	return n
}

func (q *query) fences() []kv.Fence {
	if !q.values.Has("fence") {
		return nil
	}
	fence, err := kv.ParseFence(q.values.Get("fence"))
	q.err = cmp.Or(q.err, err)
	return []kv.Fence{fence}
}

// span is every key if the query names none.
func (q *query) span() kv.Span {
	if !q.values.Has("prefix") {
		return kv.Span{Start: []byte(q.values.Get("start")), End: []byte(q.values.Get("end"))}
	}
	if q.values.Has("start") || q.values.Has("end") {
		q.failf(`give "prefix", or "start" and "end", not both`)
	}
	return kv.Prefix(q.values.Get("prefix"))
}
