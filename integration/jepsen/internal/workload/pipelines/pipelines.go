// Package pipelines runs a pipeline from each source into each sink, as two
// processes, and kills and pauses them at the steps of the plugin protocol.
//
// A sink that mirrors its source looks the same after a put was repeated. So the
// checker counts effects as well: versions in a span, lines in a directory, and
// the rows of an audit trigger in a table.
package pipelines

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rangestore/rangestore/integration/jepsen/internal/history"
	"github.com/rangestore/rangestore/integration/jepsen/internal/verdict"
	"github.com/rangestore/rangestore/integration/jepsen/internal/workload"
)

const (
	// postgresEnv names a server. Without it, that sink is left out.
	postgresEnv = "RANGESTORE_TEST_POSTGRES"

	writers    = 4
	writePause = 80 * time.Millisecond
	viewPause  = 50 * time.Millisecond
)

type pipelines struct {
	workload.Clients
	env     *workload.Env
	sources *sources
	pairs   []*pair
	deck    deck
	strikes *history.Log[strike]
	leftOut string
}

// New returns the workload. The program must hand [CopyCommand] to [RunCopy].
func New(env *workload.Env) workload.Workload {
	return &pipelines{env: env, deck: deck{dealt: map[trap]int{}}, strikes: history.NewLog[strike](env.Recorder, env.Name)}
}

func (w *pipelines) Setup(ctx context.Context) (err error) {
	if err := w.Connect(w.env); err != nil {
		return err
	}
	if w.sources, err = newSources(ctx, w.env, w.Roaming); err != nil {
		return err
	}
	sinks, postgres := []string{toSpan, toDirectory, toSQLite}, os.Getenv(postgresEnv)
	if postgres != "" {
		if err := reachPostgres(ctx, postgres); err != nil {
			return err
		}
		sinks = append(sinks, toPostgres)
	} else {
		w.leftOut = "PostgreSQL was left out, since " + postgresEnv + " is not set"
	}
	for _, source := range []string{fromSpan, fromFile} {
		for _, sink := range sinks {
			name := source + "-to-" + sink
			p := &pair{seen: account{Name: name, Log: sink == toDirectory}, config: config{
				Name: name, Source: source, Sink: sink, Endpoints: w.env.Endpoints,
				Dir: filepath.Join(w.env.RunDir, w.env.Name, name), Logs: w.env.RunDir,
				Prefix: w.sources.prefix, File: w.sources.file.Name(), SinkPrefix: string(w.env.Key("sink/%s/", source)),
				// The server outlives the run, and may serve others.
				Postgres: postgres, Table: fmt.Sprintf("jepsen_%s_%d", source, time.Now().UnixNano()),
			}}
			w.pairs = append(w.pairs, p)
			if err := p.open(ctx, w.Roaming); err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
		}
	}
	return w.prime(ctx)
}

// prime takes each pipeline past its first image and a checkpoint. From there on
// history is held for it, so nothing excuses a record that comes again.
func (w *pipelines) prime(ctx context.Context) error {
	for _, s := range []step{afterWrite, afterOutputCheckpointed} {
		err := errors.Join(
			w.each(func(p *pair) error { return p.arm(trap{s, tell}) }),
			workload.Retry(ctx, func(ctx context.Context) error { return w.sources.write(ctx, 0, w.Roaming) }),
			w.sources.appendLine(),
		)
		if err == nil {
			err = w.each(func(p *pair) error { return p.expect(ctx) })
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (w *pipelines) each(do func(*pair) error) error {
	var group errgroup.Group
	for _, p := range w.pairs {
		group.Go(func() error { return do(p) })
	}
	return group.Wait()
}

func (w *pipelines) Run(ctx context.Context) error {
	var group errgroup.Group
	group.Go(func() error {
		w.env.Drive(ctx, w.Callers(writers, writePause, workload.Mixed), func(ctx context.Context, c *workload.Caller) {
			_ = w.sources.write(ctx, c.Process, c.Client) // the history has the error
		})
		return nil
	})
	group.Go(func() (err error) {
		for err == nil && workload.Sleep(ctx, writePause/writers) {
			err = w.sources.appendLine()
		}
		return err
	})
	for i, p := range w.pairs {
		group.Go(func() error { return w.torment(ctx, writers+i, p) })
		if t, ok := p.sink.(*table); ok && p.Source == fromSpan {
			group.Go(func() error {
				for workload.Sleep(ctx, viewPause) {
					// A read may fail while a writer holds the database. The checker asks for enough.
					if v, err := t.view(ctx, w.sources.prefix+countKey); err == nil {
						p.seen.Views = append(p.seen.Views, v)
					}
				}
				return nil
			})
			p.seen.Watched = true
		}
	}
	return group.Wait()
}

// Finish waits for the last record to reach each sink, and stops the copies
// before the read that counts.
func (w *pipelines) Finish(ctx context.Context) error {
	truth, err := w.sources.end(ctx, w.Roaming)
	if err != nil {
		return err
	}
	return w.each(func(p *pair) error {
		p.seen.Source = truth[p.Source]
		waiting, cancel := context.WithTimeout(ctx, drainLimit)
		defer cancel()
		// A sink that never gets there is for the checker to blame.
		_ = workload.Retry(waiting, func(ctx context.Context) error {
			held, err := p.sink.read(ctx)
			if _, ended := held[w.sources.prefix+endKey]; !ended {
				err = errors.Join(err, errors.New("the last record is missing"))
			}
			return errors.Join(err, p.revive())
		})
		if err := p.stop(); err != nil {
			return err
		}
		return workload.Retry(ctx, func(ctx context.Context) (err error) {
			p.seen.Sink, err = p.sink.read(ctx)
			return err
		})
	})
}

func (w *pipelines) Check(context.Context) []verdict.Finding {
	var accounts []account
	for _, p := range w.pairs {
		accounts = append(accounts, p.seen)
	}
	return check(w.env.Name, accounts, w.leftOut)
}

func (w *pipelines) Close() error {
	err := w.each((*pair).close)
	if w.sources != nil {
		err = errors.Join(err, w.sources.file.Close())
	}
	return errors.Join(err, w.Clients.Close())
}
