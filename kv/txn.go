package kv

// Item is a key with its value.
type Item struct {
	Key, Value []byte
	// CreateLSN and ModLSN are the LSNs of the first and the latest write since
	// the key was last absent, and Version counts those writes.
	CreateLSN, ModLSN, Version uint64
	// Session, if not zero, is the session whose end deletes the key.
	Session SessionID
}

// Txn is a transaction. It runs Then if every compare in If holds, and Else
// otherwise. It reads its own writes, may touch any ranges, and is all or
// nothing.
type Txn struct {
	// Fences must all be current, whether or not their ranges are written, and
	// must cover every leased or guarded range that is written. Only the
	// outermost transaction may carry them.
	Fences     []Fence
	If         []Compare
	Then, Else []Op
}

// Result is the answer to a transaction.
type Result struct {
	// LSN is the one the transaction took or, if it changed nothing, the one
	// it read at.
	LSN uint64
	// Succeeded says whether Then ran, rather than Else.
	Succeeded bool
	// Ops has one entry for each operation of the branch that ran.
	Ops []OpResult
}

// OpKind says what an [Op] does.
type OpKind int32

// The kinds of operation. Each has a constructor that shows its fields.
const (
	OpGet OpKind = iota + 1
	OpScan
	OpPut
	OpDelete
	OpDeleteSpan
	OpAdd
	OpTxn
)

// Op is one step of a transaction.
type Op struct {
	Kind  OpKind
	Key   []byte
	Span  Span
	Value []byte
	Delta int64
	Txn   *Txn
	// Session attaches the key of a put to a session. A put without it
	// detaches the key.
	Session SessionID
	// Limit, if not zero, bounds the items that a scan returns.
	Limit uint64
	// Previous makes a put or a delete return the items that it replaced.
	Previous bool
	// KeysOnly leaves the values out of the returned items.
	KeysOnly bool
}

// OpResult is the answer to one [Op].
type OpResult struct {
	// Items holds what a get or scan found, what an add stored, or what a put
	// or delete with Previous replaced.
	Items []Item
	// More says that a scan stopped at its limit with keys left.
	More bool
	// Deleted counts the keys that a delete removed.
	Deleted uint64
	// Txn is the answer of a nested transaction.
	Txn *Result
}

// Get reads key.
func Get(key []byte) Op { return Op{Kind: OpGet, Key: key} }

// Scan reads the keys of span in order.
func Scan(span Span) Op { return Op{Kind: OpScan, Span: span} }

// Put stores value under key.
func Put(key, value []byte) Op { return Op{Kind: OpPut, Key: key, Value: value} }

// Delete removes key, if it exists.
func Delete(key []byte) Op { return Op{Kind: OpDelete, Key: key} }

// DeleteSpan removes every key of span.
func DeleteSpan(span Span) Op { return Op{Kind: OpDeleteSpan, Span: span} }

// Add adds delta to the decimal integer stored under key; an absent key counts
// as 0. Any other value, or a sum outside int64, refuses the transaction.
func Add(key []byte, delta int64) Op { return Op{Kind: OpAdd, Key: key, Delta: delta} }

// Nested runs txn as one step. Its compares see the writes before it.
func Nested(txn Txn) Op { return Op{Kind: OpTxn, Txn: &txn} }
