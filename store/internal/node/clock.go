package node

import (
	"context"
	"time"

	"github.com/rangestore/rangestore/internal/peerpb"
)

// clockService tells a peer when this member thinks that sessions fall due.
type clockService struct {
	peerpb.UnimplementedClockServer
	liveness *liveness
}

func (s clockService) Deadlines(context.Context, *peerpb.DeadlinesRequest) (*peerpb.DeadlinesResponse, error) {
	return &peerpb.DeadlinesResponse{Deadlines: s.liveness.report(time.Now())}, nil
}

// compareClocks asks the peers for their deadlines whenever this member has met
// a leader. One that has restarted cannot know how long a session was silent
// before, so restarting each leader in turn would keep a dead session alive.
func (n *Node) compareClocks() {
	for n.leaderMet.Wait(n.ctx) && n.Ready(n.ctx) == nil {
		n.askPeers(n.ctx, func(ctx context.Context, id string) {
			conn, err := n.links.conn(id)
			if err != nil {
				return
			}
			if resp, err := peerpb.NewClockClient(conn.ClientConn()).Deadlines(ctx, &peerpb.DeadlinesRequest{}); err == nil {
				n.liveness.adopt(resp.Deadlines, time.Now())
			}
		})
	}
}
