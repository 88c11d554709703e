package followers

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/rangestore/rangestore/integration/internal/procs"
	"github.com/rangestore/rangestore/integration/jepsen/internal/workload"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/rangefollow/replica"
	"github.com/rangestore/rangestore/store/client"
)

const (
	samplePause = 200 * time.Millisecond
	// maxAbsence bounds how long a replica on disk stays closed.
	maxAbsence = 3 * time.Second
)

// sample records what a replica shows.
func (w witness) sample(r *replica.Replica) error {
	v, err := r.View()
	if errors.Is(err, replica.ErrNotReady) && len(w.Views) == 0 {
		return nil
	}
	if err != nil {
		return err
	}
	defer v.Close()
	entries, err := w.collect(v.Scan(kv.Span{}))
	if err == nil {
		w.Views = append(w.Views, view{v.LSN(), entries})
	}
	return err
}

// mirror is a replica in this process. One on disk is closed and reopened.
type mirror struct {
	witness
	dir string
	// replica is nil while it is closed.
	replica *replica.Replica
}

func (f *followers) addMirror(name string, s span, dir string) {
	f.add(name, s, func(w witness) consumer {
		m := &mirror{witness: w, dir: dir}
		f.mirrors = append(f.mirrors, m)
		return m
	})
}

func (m *mirror) open() (err error) {
	if m.replica == nil {
		m.replica, err = replica.Open(m.Client, m.span(m.Span), replica.Options{Dir: m.dir, Name: m.Name})
	}
	return err
}

func (m *mirror) close() error {
	r := m.replica
	if m.replica = nil; r == nil {
		return nil
	}
	return r.Close()
}

func (m *mirror) run(ctx context.Context) error {
	for workload.Sleep(ctx, m.upTo(samplePause)) {
		if err := m.open(); err != nil {
			return err
		}
		if err := errors.Join(m.sample(m.replica), m.replica.Err()); err != nil {
			return err
		}
		m.askStore(ctx)
		if m.dir != "" && m.upTo(maxStint) < samplePause {
			if err := m.close(); err != nil {
				return err
			}
			workload.Sleep(ctx, m.upTo(maxAbsence))
		}
	}
	return nil
}

// askStore reads the store at the LSN of the last view. That fails if history
// no longer reaches it.
func (m *mirror) askStore(ctx context.Context) {
	if len(m.Views) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, samplePause)
	defer cancel()
	read := pastRead{m.Span, view{LSN: m.Views[len(m.Views)-1].LSN}}
	_, _ = m.reads.Do(m.Process, "read-at", read, func(read *pastRead) (err error) {
		read.Entries, err = m.collect(m.Client.Scan(ctx, m.span(m.Span), client.At(read.LSN)))
		return err
	})
}

func (m *mirror) catchUp(ctx context.Context, lsn uint64) error {
	if err := m.open(); err != nil {
		return err
	}
	if err := m.replica.WaitFor(ctx, lsn); err != nil {
		return err
	}
	return m.sample(m.replica)
}

// child is a `rangestore follow` process, which is killed again and again.
type child struct{ witness }

func (f *followers) addChild(name string) {
	f.add(name, whole, func(w witness) consumer { return child{w} })
}

func (c child) run(ctx context.Context) error {
	for {
		stint, cancel := context.WithTimeout(ctx, c.upTo(maxStint))
		err := c.follow(stint)
		cancel()
		if err != nil || !workload.Sleep(ctx, c.upTo(maxAbsence)) {
			return err
		}
	}
}

func (c child) catchUp(ctx context.Context, _ uint64) error { return c.follow(ctx, "--once") }

// follow runs the process until it ends or ctx does, and samples what it left.
func (c child) follow(ctx context.Context, flags ...string) error {
	dir, log := c.path(c.Name), c.path(c.Name+".log")
	args := []string{"follow", string(c.key(whole.From)), "--dir", dir, "--timeout", "1h", "--endpoints", strings.Join(c.env.Endpoints, ",")}
	p, err := procs.Start(log, c.env.Binary, append(args, flags...)...)
	if err != nil {
		return err
	}
	select {
	case <-p.Done():
		err = p.Wait()
	case <-ctx.Done():
		err = p.Kill()
	}
	if err != nil {
		return fmt.Errorf("%w; see %s", err, log)
	}
	r, err := replica.OpenReadOnly(dir, nil)
	if err != nil {
		if len(c.Views) == 0 && !errors.Is(err, kv.ErrDamaged) {
			return nil // killed before it had made a replica
		}
		return err
	}
	return errors.Join(c.sample(r), r.Close())
}
