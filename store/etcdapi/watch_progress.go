package etcdapi

import (
	"context"
	"math"
	"time"
)

// requestProgress has the stream tell its revision, once every watch has been sent
// all that was written before the request.
func (s *watchStream) requestProgress(ctx context.Context) error {
	head, err := s.head(ctx, nil)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.asked, s.askedAt = min(s.asked+1, maxProgressRequests), head.GetLsn()
	if err := s.answerProgress(); err != nil {
		return err
	}
	if s.asked > 0 && s.pass != nil {
		s.pass.acknowledge(0)
	}
	return nil
}

// answerProgress answers the requests that wait, if it is time. A client resumes
// every watch after the revision that it is told, so they must all stand at it. As
// in etcd, requests are dropped while any watch has not started or was compacted.
// It needs mu.
func (s *watchStream) answerProgress() error {
	if s.asked == 0 {
		return nil
	}
	lowest, highest, start := uint64(math.MaxUint64), uint64(0), uint64(0)
	for _, w := range s.watches {
		if w.ended {
			s.asked = 0
		}
		lowest, highest, start = min(lowest, w.at), max(highest, w.at), max(start, w.start)
	}
	if len(s.watches) == 0 || start > s.askedAt {
		s.asked = 0
	}
	for ; s.asked > 0 && lowest == highest && lowest >= s.askedAt; s.asked-- {
		if err := s.send(s.response(noWatch, lowest)); err != nil {
			return err
		}
	}
	return nil
}

// notifyProgress is called when the store is known to be at lsn. Once an interval
// it tells that to the watches that asked, and were sent nothing else. It needs mu.
func (s *watchStream) notifyProgress(watches []*watch, lsn uint64) error {
	if time.Since(s.notified) < s.progressInterval {
		return nil
	}
	s.notified = time.Now()
	for _, w := range watches {
		if w.notify && !w.active && !w.ended && w.at == lsn && w.start <= lsn {
			if err := s.send(s.response(w.id, lsn)); err != nil {
				return err
			}
		}
		w.active = false
	}
	return nil
}
