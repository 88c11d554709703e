package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/rangestore/rangestore/integration/internal/procs"
)

const clusterSize = 3

// errEnded is the one failure that [await] does not wait out.
var errEnded = errors.New("the process has ended")

// cluster is three processes of one stack.
type cluster struct {
	stack
	members []*member
}

type member struct {
	name, dir, log                 string
	clientAddr, httpAddr, peerAddr string
	// advertised is where the others dial: peerAddr, or a relay to it.
	advertised string

	process *procs.Process
	// peakMemory is the highest RssAnon seen in any of the member's processes.
	peakMemory atomic.Int64
}

// startCluster returns once every member is ready. If there is a meter, all
// traffic between members passes through it.
func (b *bench) startCluster(ctx context.Context, s stack, peerTraffic *meter) (*cluster, error) {
	dir, err := os.MkdirTemp(b.scratch, s.name())
	if err != nil {
		return nil, err
	}
	addrs, err := procs.FreeAddrs(3 * clusterSize)
	if err != nil {
		return nil, err
	}
	c := &cluster{stack: s}
	for own := range slices.Chunk(addrs, 3) {
		m := &member{name: fmt.Sprint("n", len(c.members)+1), clientAddr: own[0], httpAddr: own[1], peerAddr: own[2], advertised: own[2]}
		m.dir, m.log = filepath.Join(dir, m.name), filepath.Join(dir, m.name+".log")
		if peerTraffic != nil {
			if m.advertised, err = peerTraffic.relay(m.peerAddr); err != nil {
				return nil, err
			}
		}
		c.members = append(c.members, m)
	}
	b.atEnd(c.kill)
	for _, m := range c.members {
		if err := c.start(m); err != nil {
			return nil, err
		}
	}
	return c, c.ready(ctx, c.members...)
}

func (c *cluster) start(m *member) error {
	command := c.command(m, c.members)
	p, err := procs.Start(m.log, command[0], command[1:]...)
	if err != nil {
		return err
	}
	m.process = p
	go watchMemory(p, &m.peakMemory)
	return nil
}

// stop ends a member cleanly. Its exit status says nothing, because etcd ends
// by raising the signal again.
func (c *cluster) stop(ctx context.Context, m *member) error {
	if err := m.process.Signal(syscall.SIGTERM); err != nil {
		return err
	}
	select {
	case <-m.process.Done():
		return nil
	case <-time.After(patience):
		return fmt.Errorf("%s %s ignores SIGTERM", c.name(), m.name)
	case <-ctx.Done():
		return ctx.Err()
	}
}

// timeStart starts a member, and returns how long it took to be ready.
func (c *cluster) timeStart(ctx context.Context, m *member) (time.Duration, error) {
	began := time.Now()
	if err := c.start(m); err != nil {
		return 0, err
	}
	err := c.ready(ctx, m)
	return time.Since(began), err
}

func (c *cluster) kill() (err error) {
	for _, m := range c.members {
		if m.process != nil {
			err = errors.Join(err, m.process.Kill())
		}
	}
	return err
}

// freeze takes the cluster off the processors, with its background work still owed.
func (c *cluster) freeze() error { return c.signal(syscall.SIGSTOP) }

func (c *cluster) thaw(ctx context.Context) error {
	if err := c.signal(syscall.SIGCONT); err != nil {
		return err
	}
	return c.ready(ctx, c.members...)
}

func (c *cluster) signal(sig os.Signal) (err error) {
	for _, m := range c.members {
		err = errors.Join(err, m.process.Signal(sig))
	}
	return err
}

// ready waits until each of the members serves a linearizable read, and so has
// applied every write so far.
func (c *cluster) ready(ctx context.Context, members ...*member) error {
	for _, m := range members {
		if err := await(ctx, func(ctx context.Context) error { return c.probe(ctx, m) }); err != nil {
			return fmt.Errorf("%s %s is not ready: %w", c.name(), m.name, err)
		}
	}
	return nil
}

func (c *cluster) probe(ctx context.Context, m *member) error {
	select {
	case <-m.process.Done():
		return errors.Join(errEnded, m.process.Wait())
	default:
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, c.readyURL(m), http.NoBody)
	if err != nil {
		return err
	}
	req.Close = true
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	if resp.StatusCode != http.StatusOK {
		err = errors.New(resp.Status)
	}
	return errors.Join(err, resp.Body.Close())
}

// roles waits for a leader, and returns it and the other members.
func (c *cluster) roles(ctx context.Context) (leader *member, others []*member, err error) {
	err = c.using(c.members, func(client conn) error {
		return await(ctx, func(ctx context.Context) error {
			name, err := client.leader(ctx)
			if err != nil {
				return err
			}
			i := slices.IndexFunc(c.members, func(m *member) bool { return m.name == name })
			if i < 0 {
				return fmt.Errorf("%s has no leader", c.name())
			}
			leader, others = c.members[i], slices.Concat(c.members[:i], c.members[i+1:])
			return nil
		})
	})
	return leader, others, err
}

// using runs use with a new client of the given members.
func (c *cluster) using(members []*member, use func(conn) error) error {
	client, err := c.dial(endpoints(members))
	if err != nil {
		return err
	}
	return errors.Join(use(client), client.Close())
}

func endpoints(members []*member) (addrs []string) {
	for _, m := range members {
		addrs = append(addrs, m.clientAddr)
	}
	return addrs
}
