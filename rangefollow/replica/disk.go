package replica

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/cockroachdb/pebble/v2"
	"github.com/hashicorp/go-hclog"

	"github.com/rangestore/rangestore/internal/pebbledb"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/rangefollow"
)

const cacheSize = 32 << 20

// disk is storage in Pebble. Every commit is synced before it is read.
type disk struct {
	dir *directory
	db  *pebbledb.DB
	// commits numbers the last commit.
	commits uint64
	// prefix begins the keys that describe one holding of a set, and is otherwise
	// empty. lastHolding is the highest number that the set has given one.
	prefix      []byte
	lastHolding uint64
}

var errLostCommits = errors.New("some of its commits are lost; a file is missing or cut short")

func (d *disk) key(tag byte) []byte { return append(slices.Clip(d.prefix), tag) }

func (d *disk) numbered(tag byte, n uint64) []byte {
	return slices.Concat(d.prefix, numberedKey(tag, n))
}

// openDisk opens or creates the replica of span in path. With a nil span it
// opens whichever is there, read-only.
func openDisk(path string, span *kv.Span, log hclog.Logger) (_ *disk, _ contents, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("replica directory %s: %w", path, err)
		}
	}()
	if path == "" {
		return nil, contents{}, fmt.Errorf("%w: no path was given", kv.ErrInvalid)
	}
	dir, err := openDirectory(path, span == nil)
	if err != nil {
		return nil, contents{}, err
	}
	db, err := pebbledb.Open(pebbledb.Options{
		Dir: filepath.Join(dir.path, dataName), Logger: log, CacheSize: cacheSize,
		WAL: true, ReadOnly: span == nil, MustExist: dir.commits > 0,
	})
	if err != nil {
		return nil, contents{}, errors.Join(asDamage(err), dir.close())
	}
	d := &disk{dir: dir, db: db}
	held, err := d.prepare(span)
	if err != nil {
		return nil, contents{}, errors.Join(err, d.close())
	}
	return d, held, nil
}

// asDamage blames the files for an error in reading them, unless the machine is
// at fault. Pebble has no one error for files that are missing or cut short.
func asDamage(err error) error {
	_, fromSystem := errors.AsType[syscall.Errno](err)
	if errors.Is(err, kv.ErrDamaged) || fromSystem && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return fmt.Errorf("%w: %w", kv.ErrDamaged, err)
}

// prepare checks what the database holds, and gives a new one its span.
func (d *disk) prepare(span *kv.Span) (contents, error) {
	var held contents
	if err := d.db.Use(func(p *pebble.DB) error { return d.load(p, &held) }); err != nil {
		return held, asDamage(err)
	}
	var err error
	switch {
	case d.commits == 0:
		held.span = *span
		held.snapshot, err = d.create(*span)
	case span != nil && !span.Equal(held.span):
		err = fmt.Errorf("%w: it holds %s, not %s", kv.ErrWrongStore, describeSpan(held.span), describeSpan(*span))
	case span == nil && held.span.Equal(setSpan):
		err = fmt.Errorf("%w: it holds a set of spans, not one replica", kv.ErrWrongStore)
	default:
		held.snapshot, err = d.snapshot()
	}
	return held, err
}

func (d *disk) load(p *pebble.DB, held *contents) (err error) {
	if held.state, held.positions, err = d.loadRecords(p, &held.span); err != nil {
		return err
	}
	var commits uint64
	if held.holdings, commits, err = d.loadHoldings(p); err != nil {
		return err
	}
	if commits += d.commits; commits < d.dir.commits {
		return fmt.Errorf("it holds %d of the %d commits that were made; a file is missing or cut short", commits, d.dir.commits)
	}
	d.dir.commits = commits
	return nil
}

// loadRecords reads what describes a replica or a holding. Its span or spans are
// decoded into bounds.
func (d *disk) loadRecords(p *pebble.DB, bounds any) (s state, positions []rangefollow.RangeStreamPosition, err error) {
	var spans, states int
	err = errors.Join(
		walkTag(p, d.key(tagSpan), func(_, value []byte) error {
			spans++
			return json.Unmarshal(value, bounds)
		}),
		walkTag(p, d.key(tagState), func(key, value []byte) error {
			states++
			if _, err := binary.Decode(key, binary.BigEndian, &d.commits); err != nil {
				return err
			}
			return json.Unmarshal(value, &s)
		}),
		walkTag(p, d.key(tagPosition), func(_, value []byte) error {
			position, err := rangefollow.DecodeJSON(value)
			positions = append(positions, position)
			return err
		}),
	)
	if err == nil && (spans != states || states > 1) {
		err = errLostCommits
	}
	return s, positions, err
}

func (d *disk) create(span kv.Span) (snapshot, error) {
	text, err := json.Marshal(span)
	if err != nil {
		return nil, err
	}
	b := &diskBatch{disk: d, changes: &smallChanges{db: d.db}}
	if err := b.changes.Set([]byte{tagSpan}, text); err != nil {
		return nil, err
	}
	return b.commit(state{}, nil)
}

func (d *disk) snapshot() (snapshot, error) {
	s, err := d.db.Snapshot()
	if err != nil {
		return nil, err
	}
	return diskSnapshot{s}, nil
}

func (d *disk) batch() batch  { return &diskBatch{disk: d, changes: &smallChanges{db: d.db}} }
func (d *disk) durable() bool { return true }
func (d *disk) close() error  { return errors.Join(d.db.Close(), d.dir.close()) }

func (d *disk) stage(spans []kv.Span) (batch, error) {
	stage, err := d.db.NewStage()
	if err != nil {
		return nil, err
	}
	for _, span := range spans {
		stage.Clear(itemKey(span.Start), itemKey(span.End))
	}
	return &diskBatch{disk: d, changes: stage}, nil
}

// changes is a [pebbledb.Stage] or a [smallChanges].
type changes interface {
	Set(key, value []byte) error
	Delete(key []byte) error
	Commit() error
	Close() error
}

type smallChanges struct {
	db    *pebbledb.DB
	batch pebble.Batch
}

func (c *smallChanges) Set(key, value []byte) error { return c.batch.Set(key, value, nil) }
func (c *smallChanges) Delete(key []byte) error     { return c.batch.Delete(key, nil) }
func (c *smallChanges) Close() error                { return nil }

func (c *smallChanges) Commit() error {
	return c.db.Use(func(p *pebble.DB) error { return p.Apply(&c.batch, pebble.Sync) })
}

type diskBatch struct {
	disk *disk
	// changes is nil once commit has taken it over.
	changes changes
	buffer  []byte
}

func (b *diskBatch) put(item kv.Item) error {
	b.buffer = appendItem(b.buffer[:0], item)
	return b.changes.Set(itemKey(item.Key), b.buffer)
}

func (b *diskBatch) delete(key []byte) error { return b.changes.Delete(itemKey(key)) }

func (b *diskBatch) close() error {
	if b.changes == nil {
		return nil
	}
	return b.changes.Close()
}

func (b *diskBatch) commit(s state, moves moves) (snapshot, error) {
	d, changes := b.disk, b.changes
	if err := d.describe(changes, s, moves, d.commits+1); err != nil {
		return nil, err
	}
	b.changes = nil
	if err := d.commit(changes, d.commits+1); err != nil {
		return nil, err
	}
	return d.snapshot()
}

// commit applies and closes changes, which were described with the given number.
func (d *disk) commit(changes changes, number uint64) error {
	// When its log cannot be written, Pebble never returns from the commit.
	done := make(chan error, 1)
	go func() { done <- errors.Join(changes.Commit(), changes.Close()) }()
	select {
	case err := <-done:
		if err != nil {
			return err
		}
	case <-d.db.Failed():
		return d.db.Err()
	}
	d.commits = number
	return d.dir.count()
}

// describe adds the positions, and the state of the commit with the given number.
func (d *disk) describe(changes changes, s state, moves moves, number uint64) error {
	for id, position := range moves {
		var err error
		if position == nil {
			err = changes.Delete(d.numbered(tagPosition, id))
		} else {
			err = changes.Set(d.numbered(tagPosition, id), position.EncodeJSON())
		}
		if err != nil {
			return err
		}
	}
	text, err := json.Marshal(s)
	if err != nil {
		return err
	}
	return errors.Join(changes.Delete(d.numbered(tagState, d.commits)), changes.Set(d.numbered(tagState, number), text))
}

type diskSnapshot struct {
	*pebbledb.Snapshot
}

func (s diskSnapshot) get(key []byte) (item kv.Item, found bool, err error) {
	err = s.Use(func(r pebble.Reader) error {
		stored, closer, err := r.Get(itemKey(key))
		if errors.Is(err, pebble.ErrNotFound) {
			return nil
		} else if err != nil {
			return err
		}
		item, err = decodeItem(key, stored)
		found = true
		return errors.Join(err, closer.Close())
	})
	return item, found, err
}

func (s diskSnapshot) ascend(span kv.Span, visit func(kv.Item) bool) error {
	return s.Use(func(r pebble.Reader) error {
		return walk(r, itemKey(span.Start), itemKey(span.End), 1, func(key, stored []byte) (bool, error) {
			item, err := decodeItem(key, stored)
			return err == nil && visit(item), err
		})
	})
}

func (s diskSnapshot) close() { s.Close() }
