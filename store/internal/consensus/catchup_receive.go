package consensus

import (
	"crypto/rand"
	"errors"
	"fmt"
	"sync"

	"github.com/rangestore/rangestore/fsm"
	"github.com/rangestore/rangestore/internal/peerpb"
)

// CatchUp tells the leader this member's cursor, and stages the answer. The
// stage lives as long as the stream.
func (s service) CatchUp(stream peerpb.Peer_CatchUpServer) (err error) {
	g := s.group
	if problem := g.Problem(); problem != nil {
		return problem
	}
	view := g.Machine.View()
	member := &peerpb.CatchUpResponse{Term: g.Term(), AppliedIndex: view.Meta().RaftIndex, Cursor: view.Cursor()}
	view.Close()
	if err := stream.Send(member); err != nil {
		return err
	}

	g.Logger.Debug("receiving a transfer", "from_lsn", member.Cursor.Lsn)
	received, err := g.Machine.Receive(&chunkReader{stream: stream})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, received.Close()) }()
	name := g.stages.add(received)
	defer g.stages.remove(name)
	g.Logger.Debug("staged a transfer", "to_lsn", received.Meta().Lsn)
	if err := stream.Send(&peerpb.CatchUpResponse{Stage: name}); err != nil {
		return err
	}
	select {
	case <-stream.Context().Done():
	case <-g.ctx.Done():
	}
	return nil
}

// install runs while Raft's main loop waits for it, after every queued entry.
func (g *Group) install(received *fsm.Received) error {
	index := received.Meta().RaftIndex
	if err := g.Err(); err != nil {
		return err
	}
	g.Logger.Debug("installing a transfer", "index", index)
	if err := g.Machine.Install(received); err != nil {
		return err
	}
	g.Counters.CatchUps.Inc()
	g.Logger.Info("installed a transfer", "lsn", received.Meta().Lsn)
	dropped, err := g.log.dropIfStale(index, received.Meta().RaftTerm)
	if dropped {
		g.log.ghost.Store(index)
	}
	if err := errors.Join(err, g.Installed()); err != nil {
		g.fail(err)
		return err
	}
	return nil
}

// stages holds the transfers that wait for Raft to install them.
type stages struct {
	mu     sync.Mutex
	byName map[string]*fsm.Received
}

func (s *stages) add(received *fsm.Received) (name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byName == nil {
		s.byName = map[string]*fsm.Received{}
	}
	name = rand.Text()
	s.byName[name] = received
	return name
}

// remove waits for a use that is under way.
func (s *stages) remove(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.byName, name)
}

// use passes a stage to f, once.
func (s *stages) use(name string, f func(*fsm.Received) error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	received := s.byName[name]
	if received == nil {
		return fmt.Errorf("transfer %q is no longer staged", name)
	}
	delete(s.byName, name)
	return f(received)
}

type chunkReader struct {
	stream peerpb.Peer_CatchUpServer
	rest   []byte
}

func (r *chunkReader) Read(into []byte) (int, error) {
	if len(r.rest) == 0 {
		chunk, err := r.stream.Recv()
		if err != nil {
			return 0, err
		}
		r.rest = chunk.Data
	}
	n := copy(into, r.rest)
	r.rest = r.rest[n:]
	return n, nil
}
