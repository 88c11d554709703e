package kv

// Field is the part of an [Item] that a [Compare] looks at.
type Field int32

// The fields that can be compared.
const (
	FieldValue Field = iota + 1
	FieldVersion
	FieldCreateLSN
	FieldModLSN
	FieldSession
)

// Relation is how the stored field must stand to the given one.
type Relation int32

// The relations that a [Compare] can ask for.
const (
	Equal Relation = iota + 1
	NotEqual
	Less
	Greater
)

// Compare is a condition on Key or, if Span is set, on every key of Span.
// An absent key, like a span without keys, has 0 for every number, and fails
// every comparison of its value.
type Compare struct {
	Key      []byte
	Span     *Span
	Field    Field
	Relation Relation
	// Value is what FieldValue is compared with, and Number the other fields.
	Value  []byte
	Number uint64
}

// ValueIs holds if key exists with exactly this value.
func ValueIs(key, value []byte) Compare {
	return Compare{Key: key, Field: FieldValue, Relation: Equal, Value: value}
}

// ModLSNIs holds if key was last written at lsn or, for 0, is absent.
func ModLSNIs(key []byte, lsn uint64) Compare {
	return Compare{Key: key, Field: FieldModLSN, Relation: Equal, Number: lsn}
}

// Absent holds if key does not exist.
func Absent(key []byte) Compare { return ModLSNIs(key, 0) }

// Exists holds if key exists.
func Exists(key []byte) Compare {
	return Compare{Key: key, Field: FieldModLSN, Relation: Greater}
}
