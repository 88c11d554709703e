package fsm

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/hashicorp/go-hclog"
	"go.uber.org/goleak"

	"github.com/rangestore/rangestore/internal/backend"
	"github.com/rangestore/rangestore/internal/hidden"
	"github.com/rangestore/rangestore/internal/statepb"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// member is a machine in a directory of its own, with the leader's part played
// by the test: it gives each entry an index, a term and a time.
type member struct {
	*Machine
	t    testing.TB
	dir  string
	term uint64
	now  time.Time
}

func newMember(t testing.TB) *member {
	m := &member{t: t, term: 1, now: time.Unix(1_000_000, 0)}
	m.open(t.TempDir())
	return m
}

func (m *member) open(dir string) {
	m.t.Helper()
	machine, err := Open(hidden.Key{}, dir, hclog.NewNullLogger())
	check(m.t, err)
	m.Machine, m.dir = machine, dir
	t := m.t
	t.Cleanup(func() { check(t, machine.Close()) })
}

func (m *member) restart() {
	m.t.Helper()
	check(m.t, m.Close())
	m.open(m.dir)
}

// crash goes on from the files as they stand, without what is only in memory.
func (m *member) crash() {
	m.t.Helper()
	files := m.copyFiles()
	check(m.t, m.Close())
	m.open(files)
}

// copyFiles returns a copy of the directory that no compaction has disturbed.
func (m *member) copyFiles() string {
	m.t.Helper()
	for range 100 {
		dir, before := m.t.TempDir(), listFiles(m.t, m.dir)
		err := os.CopyFS(dir, os.DirFS(m.dir))
		if !errors.Is(err, fs.ErrNotExist) && slices.Equal(before, listFiles(m.t, m.dir)) {
			check(m.t, err)
			return dir
		}
	}
	m.t.Fatal("the directory never stood still")
	return ""
}

func listFiles(t testing.TB, dir string) (files []string) {
	entries, err := os.ReadDir(dir)
	check(t, err)
	for _, entry := range entries {
		if info, err := os.Stat(filepath.Join(dir, entry.Name())); err == nil {
			files = append(files, fmt.Sprint(entry.Name(), " ", info.Size()))
		}
	}
	return files
}

func (m *member) encode(entry *statepb.Entry) []byte {
	m.t.Helper()
	entry.StoreId, entry.TimeUnixMicro = "test", m.now.UnixMicro()
	data, err := EncodeEntry(entry)
	check(m.t, err)
	return data
}

func (m *member) apply(entry *statepb.Entry) Outcome {
	m.t.Helper()
	outcome, err := m.Apply(m.Meta().RaftIndex+1, m.term, m.encode(entry))
	check(m.t, err)
	return outcome
}

// do answers a command or a query.
func (m *member) do(req *kvpb.Request) *kvpb.Response {
	m.t.Helper()
	if !backend.IsQuery(req) {
		return m.apply(&statepb.Entry{Requests: []*kvpb.Request{req}}).Responses[0]
	}
	v := m.View()
	defer v.Close()
	return v.Query(req)
}

// must applies commands as one entry, and returns the last response.
func (m *member) must(reqs ...*kvpb.Request) *kvpb.Response {
	m.t.Helper()
	responses := m.apply(&statepb.Entry{Requests: reqs}).Responses
	for _, resp := range responses {
		check(m.t, backend.DecodeError(resp.Error))
	}
	return responses[len(responses)-1]
}

func (m *member) listRanges() []*kvpb.Range {
	return m.do(&kvpb.Request{Op: &kvpb.Request_ListRanges{ListRanges: &kvpb.ListRanges{}}}).Ranges
}

func (m *member) planTrims(before time.Time, budget int64) []*statepb.Trim {
	m.t.Helper()
	v := m.View()
	defer v.Close()
	trims, err := v.PlanTrims(before, budget)
	check(m.t, err)
	return trims
}

func (m *member) sweep() {
	m.t.Helper()
	check(m.t, m.Sweep(m.t.Context()))
}

func (m *member) cursor() *kvpb.Cursor {
	v := m.View()
	defer v.Close()
	return v.Cursor()
}

// transferTo returns what a member at cursor is sent; for nil, the whole state.
func (m *member) transferTo(cursor *kvpb.Cursor) []byte {
	m.t.Helper()
	v := m.View()
	defer v.Close()
	var out bytes.Buffer
	check(m.t, v.Transfer(cursor, &out))
	return out.Bytes()
}

func (m *member) install(transfer []byte) error {
	received, err := m.Receive(bytes.NewReader(transfer))
	if err != nil {
		return err
	}
	return errors.Join(m.Install(received), received.Close())
}

func (m *member) wantSameAs(other *member) {
	m.t.Helper()
	if !bytes.Equal(m.transferTo(nil), other.transferTo(nil)) {
		m.t.Fatalf("members differ, at\n%v\n%v", m.Meta(), other.Meta())
	}
}

// follow returns the events of one answer.
func (m *member) follow(q Question) (events []*kvpb.FollowEvent) {
	m.t.Helper()
	v := m.View()
	defer v.Close()
	check(m.t, v.Answer(q, func(batch *kvpb.FollowBatch) error {
		events = append(events, batch.Events...)
		return nil
	}))
	return events
}

// stored counts the entries on disk in one space.
func (m *member) stored(space byte) (n int) {
	m.t.Helper()
	check(m.t, m.db.Use(func(db *pebble.DB) error {
		r := &reader{source: db}
		for range r.entries(spaceSpan(space)) {
			n++
		}
		return r.close()
	}))
	return n
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t testing.TB, err, kind error, naming string) {
	t.Helper()
	if !errors.Is(err, kind) || !strings.Contains(err.Error(), naming) {
		t.Fatalf("got %v, want %q naming %q", err, kind, naming)
	}
}

func spanPB(start, end string) *kvpb.Span { return &kvpb.Span{Start: []byte(start), End: []byte(end)} }

func userKeys() kv.Span { return kv.Span{}.Clip() }

func putOp(key string, value []byte) *kvpb.Op {
	return &kvpb.Op{Kind: kvpb.Op_KIND_PUT, Key: []byte(key), Value: value}
}

func getOp(key string) *kvpb.Op { return &kvpb.Op{Kind: kvpb.Op_KIND_GET, Key: []byte(key)} }

func txnReq(ops ...*kvpb.Op) *kvpb.Request {
	return &kvpb.Request{Op: &kvpb.Request_Txn{Txn: &kvpb.Txn{ThenOps: ops}}}
}

func readReq(at uint64, ops ...*kvpb.Op) *kvpb.Request {
	return &kvpb.Request{Op: &kvpb.Request_Read{Read: &kvpb.Read{At: at, Txn: &kvpb.Txn{ThenOps: ops}}}}
}

func registerReq() *kvpb.Request {
	return &kvpb.Request{Op: &kvpb.Request_Register{Register: &kvpb.Register{}}}
}

func openReq(name string) *kvpb.Request {
	return &kvpb.Request{Op: &kvpb.Request_OpenSession{OpenSession: &kvpb.OpenSession{Name: name, TtlMs: 10_000}}}
}

func endReq(session uint64) *kvpb.Request {
	return &kvpb.Request{Op: &kvpb.Request_EndSession{EndSession: &kvpb.EndSession{Session: session}}}
}

func acquireReq(session uint64, span *kvpb.Span) *kvpb.Request {
	return &kvpb.Request{Op: &kvpb.Request_Acquire{Acquire: &kvpb.Acquire{Session: session, Span: span}}}
}

func splitReq(keys ...string) *kvpb.Request {
	split := new(kvpb.Split)
	for _, key := range keys {
		split.Keys = append(split.Keys, []byte(key))
	}
	return &kvpb.Request{Op: &kvpb.Request_Split{Split: split}}
}

func mergeReq(key string) *kvpb.Request {
	return &kvpb.Request{Op: &kvpb.Request_Merge{Merge: &kvpb.Merge{Key: []byte(key)}}}
}

func withID(client, sequence, floor uint64, req *kvpb.Request) *kvpb.Request {
	return &kvpb.Request{Client: client, Sequence: sequence, Floor: floor, Op: req.Op}
}

func repeat[T any](n int, each func(i int) T) []T {
	all := make([]T, n)
	for i := range all {
		all[i] = each(i)
	}
	return all
}
