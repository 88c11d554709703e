package pipeline_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"maps"
	"os"
	"testing"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store"
	"github.com/rangestore/rangestore/store/pipeline"
	"github.com/rangestore/rangestore/store/pipeline/pipelinetest"
	"github.com/rangestore/rangestore/store/pipeline/span"
)

// database stands for an outside system with transactions. Each method of mirror
// that touches it would be one transaction there.
type database struct {
	rows      map[string]string
	positions map[string]uint64 // by input
	owner     string            // the pipeline's id
	version   uint64
}

func newDatabase() *database {
	return &database{rows: map[string]string{}, positions: map[string]uint64{}}
}

func (db *database) read() (rows []pipeline.Change) {
	for key, value := range db.rows {
		rows = append(rows, pipeline.Change{Key: []byte(key), Value: []byte(value)})
	}
	return rows
}

// mirror is an output that commits rows and positions together.
type mirror struct {
	db      *database
	id      string
	version uint64
	pending []pipeline.Item // of a run that has yet to end
}

func (m *mirror) Start(_ context.Context, env pipeline.Env) error {
	m.id = env.ID
	return nil
}

// Recover claims the database, which shuts earlier copies out.
func (m *mirror) Recover(_ context.Context, version uint64, checkpoint []byte) error {
	switch {
	case m.db.owner != "" && m.db.owner != m.id, checkpoint != nil && string(checkpoint) != m.db.owner:
		return pipeline.Permanent(errors.New("this is not the pipeline's database"))
	case m.db.version > version:
		return errors.New("deposed")
	}
	m.db.owner, m.db.version = m.id, version
	m.version, m.pending = version, nil
	return nil
}

func (m *mirror) WriteBatch(_ context.Context, batch pipeline.Batch) (bool, error) {
	if m.db.version != m.version {
		return false, errors.New("deposed")
	}
	for _, item := range batch.Items {
		if m.pending = append(m.pending, item); item.Partial {
			continue
		}
		if item.Position > m.db.positions[item.Input] { // or else it is a replay
			for _, part := range m.pending {
				m.apply(part)
			}
			m.db.positions[item.Input] = item.Position
		}
		m.pending = nil
	}
	return true, nil
}

func (m *mirror) apply(item pipeline.Item) {
	for _, gone := range item.Reset {
		maps.DeleteFunc(m.db.rows, func(key, _ string) bool { return gone.Contains([]byte(key)) })
	}
	for _, c := range item.Changes {
		if c.Deleted {
			delete(m.db.rows, string(c.Key))
		} else {
			m.db.rows[string(c.Key)] = string(c.Value)
		}
	}
}

// Checkpoint only names the sink, since WriteBatch has committed everything.
func (m *mirror) Checkpoint(context.Context) ([]byte, error) { return []byte(m.id), nil }

func (*mirror) PrepareBatch(context.Context, pipeline.Batch) (bool, error) { return true, nil }
func (*mirror) Synced(context.Context, uint64) (bool, error)               { return true, nil }
func (*mirror) Completed(context.Context) (bool, error)                    { return true, nil }
func (*mirror) Checkpointed(context.Context, uint64) error                 { return nil }
func (*mirror) Stop(context.Context) error                                 { return nil }

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// This copies a span through an output of its own. The second run resumes the first.
func Example() {
	dir, err := os.MkdirTemp("", "pipeline")
	must(err)
	s, err := store.Open(store.Options{Dir: dir})
	must(err)
	defer func() { must(errors.Join(s.Close(), os.RemoveAll(dir))) }()
	ctx, c, db := context.Background(), s.Client(), newDatabase()

	for _, key := range []string{"orders/1", "orders/2"} {
		_, err := c.Put(ctx, []byte(key), []byte("paid"))
		must(err)
		orders, err := span.NewInput(c, kv.Prefix("orders/"), span.InputOptions{Once: true})
		must(err)
		must(pipeline.Run(ctx, c, pipeline.Options{
			Name:    "orders",
			Inputs:  map[string]pipeline.Input{"orders": orders},
			Outputs: map[string]pipeline.Output{"db": &mirror{db: db}},
		}))
		fmt.Println(db.rows)
	}
	// Output:
	// map[orders/1:paid]
	// map[orders/1:paid orders/2:paid]
}

func TestMirror(t *testing.T) {
	pipelinetest.TestOutput(t, func(*testing.T) pipelinetest.Sink {
		db := newDatabase()
		return pipelinetest.Sink{
			New:  func() (pipeline.Output, error) { return &mirror{db: db}, nil },
			Read: func() ([]pipeline.Change, error) { return db.read(), nil },
		}
	})
}
