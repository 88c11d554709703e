// Package inproc makes a client of a backend in this process.
package inproc

import (
	"github.com/rangestore/rangestore/internal/backend"
	"github.com/rangestore/rangestore/internal/hidden"
	"github.com/rangestore/rangestore/store/client"
)

// Client returns a client that calls b, which must not be nil. Closing it leaves b open.
func Client(b backend.Backend) *client.Client {
	var opts client.Options
	*hidden.Of(&opts) = b
	c, _ := client.Dial(opts) // it refuses only endpoints
	return c
}
