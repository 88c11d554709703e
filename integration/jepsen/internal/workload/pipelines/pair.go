package pipelines

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/rangestore/rangestore/integration/internal/procs"
	"github.com/rangestore/rangestore/integration/jepsen/internal/workload"
	"github.com/rangestore/rangestore/store/client"
)

const (
	trapPoll = 20 * time.Millisecond
	// drainLimit is how long a pipeline has to catch up with a healed cluster.
	drainLimit = 30 * time.Second
	noCopy     = -1
)

var copyNames = [...]string{"a", "b"}

// pair is the two processes of one pipeline, of which one runs it.
type pair struct {
	config
	copies [len(copyNames)]*procs.Process
	sink   sink
	armed  trap
	seen   account
}

// open returns once the sink exists and counts effects.
func (p *pair) open(ctx context.Context, c *client.Client) (err error) {
	text, err := json.Marshal(p.config)
	if err != nil {
		return err
	}
	err = errors.Join(os.Mkdir(p.Dir, 0o750), os.WriteFile(filepath.Join(p.Dir, configFile), text, 0o600), p.arm(trap{afterOutputRecover, tell}))
	if err != nil {
		return err
	}
	if err := errors.Join(p.start(0), p.start(1)); err != nil {
		return err
	}
	if err := p.expect(ctx); err != nil {
		return err
	}
	p.sink, err = openSink(ctx, p.config, c)
	return err
}

func (p *pair) log(i int) string { return filepath.Join(p.Logs, p.Name+"-"+copyNames[i]+".log") }

func (p *pair) start(i int) error {
	self, err := os.Executable()
	if err == nil {
		p.copies[i], err = procs.Start(p.log(i), self, CopyCommand, p.Dir, copyNames[i])
	}
	return err
}

// revive notes and replaces the copies that have ended by themselves.
func (p *pair) revive() error {
	for i, process := range p.copies {
		select {
		case <-process.Done():
			p.seen.Crashes = append(p.seen.Crashes, fmt.Sprintf("%v; see %s", process.Wait(), filepath.Base(p.log(i))))
			if err := p.start(i); err != nil {
				return err
			}
		default:
		}
	}
	return nil
}

func (p *pair) arm(t trap) error {
	p.armed = t
	draft := filepath.Join(p.Dir, "draft")
	if err := os.WriteFile(draft, []byte(t.Action), 0o600); err != nil {
		return err
	}
	return os.Rename(draft, filepath.Join(p.Dir, string(t.Step)))
}

// await returns the copy that sprang the trap. If ctx ends first, it takes the
// trap back and returns noCopy.
func (p *pair) await(ctx context.Context) (int, error) {
	file := filepath.Join(p.Dir, string(p.armed.Step))
	for workload.Sleep(ctx, trapPoll) {
		if _, err := os.Stat(file); err != nil {
			break
		}
	}
	if err := os.Remove(file); !errors.Is(err, fs.ErrNotExist) {
		return noCopy, err
	}
	for i, name := range copyNames {
		if os.Remove(sprungFile(p.Dir, name)) == nil {
			return i, nil
		}
	}
	return noCopy, fmt.Errorf("%s has vanished", file)
}

// expect is await for a step that must come.
func (p *pair) expect(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, drainLimit)
	defer cancel()
	i, err := p.await(ctx)
	if err == nil && i == noCopy {
		err = fmt.Errorf("no copy came to the step %q; see %s and its twin", p.armed.Step, p.log(0))
	}
	return err
}

// reach arms t and waits up to limit for it to spring.
func (p *pair) reach(ctx context.Context, t trap, limit time.Duration) (int, error) {
	if err := p.arm(t); err != nil {
		return noCopy, err
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	return p.await(ctx)
}

func (p *pair) stop() (err error) {
	for _, process := range p.copies {
		if process != nil {
			err = errors.Join(err, process.Kill())
		}
	}
	return err
}

func (p *pair) close() error {
	err := p.stop()
	if t, ok := p.sink.(*table); ok {
		err = errors.Join(err, t.close())
	}
	return err
}
