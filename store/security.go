package store

import (
	"fmt"

	"github.com/rangestore/rangestore/internal/rpc"
)

// checkExposure refuses a peer port through which a stranger could join.
func (o Options) checkExposure() error {
	if rpc.IsLoopback(o.Peer) || !o.Secret.IsZero() || o.Insecure {
		return nil
	}
	return fmt.Errorf("peer address %q is beyond loopback, which needs a secret, or else the insecure option", o.Peer)
}

// withMismatch adds the likeliest reason why the node is not ready, if it has
// met one. The error stays one of unavailability: the others may be restarted.
func (s *Store) withMismatch(notReady error) error {
	if notReady == nil || s.port == nil || s.port.Mismatch() == nil {
		return notReady
	}
	return fmt.Errorf("%w; the node at %s", notReady, fmt.Sprint(s.port.Mismatch()))
}
