package pipelines

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"sync/atomic"

	"github.com/rangestore/rangestore/integration/jepsen/internal/history"
	"github.com/rangestore/rangestore/integration/jepsen/internal/workload"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store/client"
)

const (
	fromSpan = "span"
	fromFile = "file"

	// countKey counts the transactions, and endKey is each source's last record.
	countKey = "count"
	endKey   = "end"
)

// parts each get a new key from every transaction, and start as ranges of their own.
var parts = []string{"a/", "m/", "z/"}

// rowsAfter is how many keys the span has after so many transactions: the parts',
// the count, and the latest transaction's token.
func rowsAfter(transactions int) int { return transactions*len(parts) + 2*min(transactions, 1) }

// sources are a span and a file, which use the same prefix for their keys.
type sources struct {
	prefix string
	writes *history.Log[int64]
	calls  atomic.Int64

	// One goroutine at a time appends.
	file  *os.File
	lines records
}

func newSources(ctx context.Context, env *workload.Env, c *client.Client) (s *sources, err error) {
	s = &sources{prefix: env.Prefix() + "source/", writes: history.NewLog[int64](env.Recorder, env.Name), lines: records{}}
	var boundaries [][]byte
	for _, part := range parts {
		boundaries = append(boundaries, s.key(part))
	}
	if err := workload.SplitAt(ctx, c, boundaries); err != nil {
		return nil, err
	}
	if s.file, err = os.Create(filepath.Join(env.RunDir, env.Name, "source.jsonl")); err != nil {
		return nil, err
	}
	return s, nil
}

func (s *sources) key(name string) []byte { return []byte(s.prefix + name) }

// write makes one transaction, which inserts, overwrites and deletes. If it lands
// after the end, it does nothing.
func (s *sources) write(ctx context.Context, process int, c *client.Client) error {
	_, err := s.writes.Do(process, "write", s.calls.Add(1), func(n *int64) error {
		id := strconv.FormatInt(*n, 10)
		ops := []kv.Op{kv.Add(s.key(countKey), 1), kv.DeleteSpan(kv.Prefix(s.prefix + "token/")), kv.Put(s.key("token/"+id), []byte(id))}
		for _, part := range parts {
			ops = append(ops, kv.Put(s.key(part+id), []byte(id)))
		}
		_, err := c.Txn(ctx, kv.Txn{If: []kv.Compare{kv.Absent(s.key(endKey))}, Then: ops})
		return err
	})
	return err
}

func (s *sources) appendLine() error { return s.appendKey(fmt.Sprint("line/", len(s.lines)+1)) }

func (s *sources) appendKey(name string) error {
	value := strconv.Itoa(len(s.lines) + 1)
	s.lines[s.prefix+name] = record{value, 1}
	_, err := fmt.Fprintf(s.file, "{\"key\":%q,\"value\":%q}\n", s.prefix+name, value)
	return err
}

// end writes the last record of each source, and returns all that they hold.
func (s *sources) end(ctx context.Context, c *client.Client) (map[string]records, error) {
	var span records
	err := workload.Retry(ctx, func(ctx context.Context) error {
		end := s.key(endKey)
		_, err := c.Txn(ctx, kv.Txn{If: []kv.Compare{kv.Absent(end)}, Then: []kv.Op{kv.Put(end, []byte("0"))}})
		if err == nil {
			span, err = spanSink{c, s.prefix, s.prefix}.read(ctx)
		}
		return err
	})
	if err == nil {
		err = s.appendKey(endKey)
	}
	return map[string]records{fromSpan: span, fromFile: s.lines}, err
}
