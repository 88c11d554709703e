package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/status"

	"github.com/rangestore/rangestore/internal/backend"
	"github.com/rangestore/rangestore/internal/peerpb"
	"github.com/rangestore/rangestore/internal/statepb"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
	"github.com/rangestore/rangestore/store/internal/consensus"
)

// reachTimeout is how long a member may take to accept a request for its
// digests. Making them may take any time.
const reachTimeout = 3 * time.Second

// Verify implements [backend.Backend].
func (n *Node) Verify(ctx context.Context, req *kvpb.VerifyRequest) (*kvpb.VerifyResponse, error) {
	leader := n.group.Leader()
	switch {
	case n.ctx.Err() != nil:
		return nil, n.stopped()
	case leader == "":
		return nil, consensus.ErrNoLeader
	case leader == n.cfg.ID:
		return n.verify(ctx)
	}
	conn, err := n.links.conn(leader)
	if err != nil {
		return nil, err
	}
	return conn.Verify(ctx, req)
}

func (l lastHop) Verify(ctx context.Context, _ *kvpb.VerifyRequest) (*kvpb.VerifyResponse, error) {
	return l.verify(ctx)
}

// verify logs a marker, and compares the views that the members pin at it.
func (n *Node) verify(ctx context.Context) (*kvpb.VerifyResponse, error) {
	if !n.verifying.TryLock() {
		return nil, fmt.Errorf("%w: another verification is under way", kv.ErrOverloaded)
	}
	defer n.verifying.Unlock()
	ctx, cancel := n.whileRunning(ctx)
	defer cancel()

	marker := rand.Uint64() | 1
	if _, err := n.group.Propose(&statepb.Entry{Marker: marker}); err != nil {
		return nil, fmt.Errorf("%w: the marker was not logged: %s", kv.ErrUnavailable, err.Error())
	}
	n.group.Announce()
	view, err := n.machine.Pinned(ctx, marker, 0)
	if err != nil {
		return nil, err
	}
	defer view.Close()

	var audits []*audit
	var hashing sync.WaitGroup
	for _, id := range consensus.MembersOf(view.Meta()) {
		a := &audit{id: id}
		a.name, _ = n.describe(id)
		audits = append(audits, a)
		hashing.Go(func() {
			if id == n.cfg.ID {
				a.digests, a.err = view.Digests(ctx)
			} else {
				a.digests, a.err = n.digestsOf(ctx, id, &peerpb.DigestsRequest{Marker: marker, Index: view.Meta().RaftIndex})
			}
		})
	}
	hashing.Wait()
	if n.ctx.Err() != nil {
		return nil, n.stopped()
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return compare(view.Meta().Lsn, audits), nil
}

// whileRunning returns a context that also ends when the node stops.
func (n *Node) whileRunning(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(n.ctx, cancel)
	return ctx, func() {
		stop()
		cancel()
	}
}

func (n *Node) digestsOf(ctx context.Context, id string, req *peerpb.DigestsRequest) (digests []*peerpb.Digest, err error) {
	conn, err := n.links.conn(id)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	unreached := time.AfterFunc(reachTimeout, cancel)
	defer unreached.Stop()
	stream, err := peerpb.NewAuditClient(conn.ClientConn()).Digests(ctx, req, grpc.WaitForReady(true))
	if err == nil {
		_, err = stream.Header()
	}
	if !unreached.Stop() {
		return nil, fmt.Errorf("%w: it does not answer", kv.ErrUnavailable)
	}
	for err == nil {
		var digest *peerpb.Digest
		if digest, err = stream.Recv(); err == nil {
			digests = append(digests, digest)
		}
	}
	if errors.Is(err, io.EOF) {
		return digests, nil
	}
	broken := fmt.Errorf("%w: it stopped answering: %s", kv.ErrUnavailable, status.Convert(err).Message())
	return nil, cmp.Or(backend.DecodeError(backend.FromStatus(err)), broken)
}

type auditService struct {
	peerpb.UnimplementedAuditServer
	node *Node
}

func (s auditService) Digests(req *peerpb.DigestsRequest, stream peerpb.Audit_DigestsServer) error {
	if err := stream.SendHeader(nil); err != nil {
		return err
	}
	ctx, cancel := s.node.whileRunning(stream.Context())
	defer cancel()
	var digests []*peerpb.Digest
	view, err := s.node.machine.Pinned(ctx, req.GetMarker(), req.GetIndex())
	if err == nil {
		digests, err = view.Digests(ctx)
		view.Close()
	}
	if err != nil {
		if s.node.ctx.Err() != nil {
			err = s.node.stopped()
		}
		return backend.ToStatus(backend.EncodeError(err))
	}
	for _, digest := range digests {
		if err := stream.Send(digest); err != nil {
			return err
		}
	}
	return nil
}
