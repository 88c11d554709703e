package consensus

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/raft"
	"google.golang.org/grpc"

	"github.com/rangestore/rangestore/fsm"
	"github.com/rangestore/rangestore/internal/peerpb"
)

const catchUpChunkSize = 256 << 10

// InstallSnapshot brings up a member that is behind the log. The data goes on
// the side, cut to what that member lacks, and is staged while its main loop
// stays free. Raft's own RPC then only names the stage, and commits to it.
func (t *transport) InstallSnapshot(id raft.ServerID, _ raft.ServerAddress, req *raft.InstallSnapshotRequest, resp *raft.InstallSnapshotResponse, data io.Reader) error {
	snapshot, ok := data.(pinned)
	if !ok {
		return fmt.Errorf("a snapshot of type %T cannot be sent", data)
	}
	g := t.group
	ctx, cancel := context.WithCancel(g.ctx)
	defer cancel()
	g.peers.update(id, req.Term, func(p *peer) { p.needs = req.LastLogIndex })
	g.spawn(&g.tasks, func() {
		defer cancel()
		for ctx.Err() == nil && g.sleep(retryInterval) {
			if !g.replicatesTo(id, req.Term) || !g.peers.heardSince(id, req.Term, time.Now().Add(-peerSilence)) {
				return
			}
		}
	})

	err := g.catchUp(ctx, id, snapshot.view, req, resp)
	snapshot.view.Close()
	// As with an append, Raft must not back off while the member is away.
	for failed := time.Now(); err != nil && g.replicatesTo(id, req.Term) && g.sleep(retryInterval); {
		if g.peers.heardSince(id, req.Term, failed) {
			break
		}
	}
	return err
}

func (g *Group) catchUp(ctx context.Context, id raft.ServerID, view *fsm.View, req *raft.InstallSnapshotRequest, resp *raft.InstallSnapshotResponse) error {
	client, err := g.Peer(string(id))
	if err != nil {
		return err
	}
	stream, err := client.CatchUp(ctx, grpc.WaitForReady(true)) // it may have just come back
	if err != nil {
		return err
	}
	member, err := stream.Recv()
	switch {
	case err != nil:
		return err
	case member.Term > req.Term, member.AppliedIndex >= req.LastLogIndex:
		// Either this leader is deposed, or the reply to an earlier install was lost.
		resp.Term, resp.Success = member.Term, member.Term <= req.Term
		return nil
	}

	out := &chunkWriter{stream: stream}
	// If the member ends the stream, sending gives io.EOF and receiving the reason.
	if err := view.Transfer(member.Cursor, out); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	view.Close()
	staged, err := stream.Recv()
	if err != nil {
		return err
	}
	req.Size = int64(len(staged.Stage))
	if err := g.transport.NetworkTransport.InstallSnapshot(id, raft.ServerAddress(id), req, resp, strings.NewReader(staged.Stage)); err != nil {
		return err
	}
	if resp.Success {
		g.Logger.Info("brought a member up to date", "member", id, "from_lsn", member.Cursor.GetLsn(), "to_lsn", view.Meta().Lsn, "bytes", out.sent)
	}
	return nil
}

type chunkWriter struct {
	stream peerpb.Peer_CatchUpClient
	sent   int
}

func (w *chunkWriter) Write(data []byte) (int, error) {
	for chunk := range slices.Chunk(data, catchUpChunkSize) {
		if err := w.stream.Send(&peerpb.CatchUpRequest{Data: chunk}); err != nil {
			return 0, err
		}
	}
	w.sent += len(data)
	return len(data), nil
}
