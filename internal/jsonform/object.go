package jsonform

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/rangestore/rangestore/kv"
)

// object reads one JSON object field by field. Decoding into a struct would
// match names in any case, let a repeated field replace the first and read null
// as absent, and each of those can drop a condition unnoticed.
//
// The first mistake is kept, so a caller reads all that it wants and then asks
// finish. Whatever nobody asked for is an unknown field.
type object struct {
	path   string // such as then[2].if[0]; empty at the top
	unread map[string]json.RawMessage
	asked  []string
	err    error
}

// newObject splits raw, which is valid JSON, into fields.
func newObject(path string, raw json.RawMessage) (*object, error) {
	o := &object{path: path, unread: map[string]json.RawMessage{}}
	dec := json.NewDecoder(bytes.NewReader(raw))
	if open, err := dec.Token(); err != nil || open != json.Delim('{') {
		return nil, o.errorf("want an object, not %s", excerpt(raw))
	}
	for dec.More() {
		token, err := dec.Token()
		if err != nil {
			return nil, o.errorf("%v", err)
		}
		name := fmt.Sprint(token)
		if o.has(name) {
			return nil, o.errorf("field %.64q appears twice", name)
		}
		var value json.RawMessage
		if err := dec.Decode(&value); err != nil {
			return nil, o.errorf("%v", err)
		}
		o.unread[name] = value
	}
	return o, nil
}

func (o *object) errorf(format string, args ...any) error {
	if o.path == "" {
		return fmt.Errorf("%w: %s", kv.ErrInvalid, fmt.Sprintf(format, args...))
	}
	return fmt.Errorf("%w: %s: %s", kv.ErrInvalid, o.path, fmt.Sprintf(format, args...))
}

func (o *object) fail(err error) {
	if o.err == nil {
		o.err = err
	}
}

// finish reports an unknown field before any other mistake, since a misspelt
// name is the likely cause of a missing one.
func (o *object) finish() error {
	if len(o.unread) == 0 {
		return o.err
	}
	unknown := slices.Min(slices.Collect(maps.Keys(o.unread)))
	return o.errorf("unknown field %.64q; the fields here are %s", unknown, strings.Join(o.asked, ", "))
}

func (o *object) has(name string) bool {
	_, ok := o.unread[name]
	return ok
}

// take returns the text of the field name, which is then no longer unknown.
func (o *object) take(name string) (json.RawMessage, bool) {
	o.asked = append(o.asked, name)
	raw, ok := o.unread[name]
	delete(o.unread, name)
	return raw, ok
}

// field reads the field name, and says whether it was there. Want describes T.
func field[T string | bool | uint64 | int64 | []json.RawMessage](o *object, name, want string) (value T, ok bool) {
	raw, ok := o.take(name)
	if ok && (string(raw) == "null" || json.Unmarshal(raw, &value) != nil) {
		o.fail(o.errorf("%q must be %s, not %s", name, want, excerpt(raw)))
	}
	return value, ok
}

func (o *object) text(name string) (string, bool) { return field[string](o, name, "a string") }

func (o *object) number(name string) (uint64, bool) {
	return field[uint64](o, name, "a whole number from 0 up")
}

func (o *object) flag(name string) bool {
	set, _ := field[bool](o, name, "true or false")
	return set
}

// bytes reads name or name_base64.
func (o *object) bytes(name string) ([]byte, bool) {
	text, hasText := o.text(name)
	encoded, hasEncoded := o.text(name + "_base64")
	if !hasEncoded {
		return []byte(text), hasText
	}
	if hasText {
		o.fail(o.errorf(`give "%s" or "%[1]s_base64", not both`, name))
	}
	decoded, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil {
		o.fail(o.errorf(`"%s_base64": %v`, name, err))
	}
	return decoded, true
}

func (o *object) requiredBytes(name string) []byte {
	b, ok := o.bytes(name)
	if !ok {
		o.fail(o.errorf("%q is missing", name))
	}
	return b
}

// objects reads the array name, whose elements are objects.
func objects[T kv.Compare | kv.Op](o *object, name string, read func(*object) (T, error)) []T {
	raws, _ := field[[]json.RawMessage](o, name, "an array")
	var values []T
	for i, raw := range raws {
		element, err := newObject(strings.TrimPrefix(fmt.Sprintf("%s.%s[%d]", o.path, name, i), "."), raw)
		if err != nil {
			o.fail(err)
			return nil
		}
		value, err := read(element)
		if err != nil {
			o.fail(err)
			return nil
		}
		values = append(values, value)
	}
	return values
}

// excerpt shows a JSON value in a message of one short line.
func excerpt(raw json.RawMessage) string {
	switch raw[0] {
	case '{':
		return "an object"
	case '[':
		return "an array"
	case '"':
		return "the string " + strconv.Quote(fmt.Sprintf("%.40s", raw[1:len(raw)-1]))
	}
	return fmt.Sprintf("%.40s", raw)
}
