package node

import (
	"context"

	"github.com/rangestore/rangestore/internal/access"
	"github.com/rangestore/rangestore/kv"
)

// Tokens implements [access.Node].
func (n *Node) Tokens() *access.Table { return n.machine.Tokens() }

// Confirm implements [access.Node].
func (n *Node) Confirm(ctx context.Context) error { return n.confirm(ctx) }

// RangeSpan implements [access.Node].
func (n *Node) RangeSpan(id uint64) (kv.Span, bool) { return n.machine.RangeSpan(id) }
