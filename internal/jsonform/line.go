package jsonform

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"

	"github.com/rangestore/rangestore/internal/backend"
	"github.com/rangestore/rangestore/kv"
)

// MaxLineSize holds the largest key and value even if every byte of them is
// written as a six-character escape.
const MaxLineSize = 8 * kv.MaxValueSize

// ReadLine returns the next line with its end, valid until r is read again. With
// io.EOF comes what there is of a last line that has no end. A line past
// [MaxLineSize] is an error that matches [kv.ErrLimit].
func ReadLine(r *bufio.Reader) ([]byte, error) {
	var line []byte
	for {
		piece, err := r.ReadSlice('\n')
		more := errors.Is(err, bufio.ErrBufferFull)
		if line == nil && !more {
			return piece, err
		}
		if len(line)+len(piece) > MaxLineSize {
			return nil, backend.Exceeded("size of a line", MaxLineSize)
		}
		if line = append(line, piece...); !more {
			return line, err
		}
	}
}

// Line is what one line of JSON Lines asks for: a reset, a delete or a put.
type Line struct {
	Reset      *kv.Span
	Key, Value []byte
	Deleted    bool
}

// provenance names the fields that say where a line came from. They are passed
// over, so that what scan, watch and a pipeline print can be read again.
var provenance = []string{"lsn", "range_id", "create_lsn", "mod_lsn", "version", "session", "input", "position"}

// ParseLine reads one line, and returns false if it asks for nothing: it is blank,
// or a mark. A value that is not a string stands for its own JSON text. Errors
// match [kv.ErrInvalid] or [kv.ErrLimit]; the caller adds the line's number.
func ParseLine(text []byte) (Line, bool, error) {
	// Any line may have a byte-order mark, since files get joined.
	text = bytes.TrimRight(bytes.TrimPrefix(text, []byte("\ufeff")), " \t\r\n")
	if len(text) == 0 {
		return Line{}, false, nil
	}
	if text[0] == '[' {
		return Line{}, false, fmt.Errorf("%w: an array begins here; want one JSON object a line, as `jq -c '.[]'` prints them", kv.ErrInvalid)
	}
	raw, err := parseValue(text)
	if at, ok := errors.AsType[textError](err); ok {
		err = fmt.Errorf("%w: column %d: %s; want one JSON object a line, ended by LF or CRLF", kv.ErrInvalid, at.column, at.what)
	}
	if err != nil {
		return Line{}, false, err
	}
	o, err := newObject("", raw)
	if err != nil {
		return Line{}, false, err
	}
	for _, name := range provenance {
		delete(o.unread, name)
	}

	var line Line
	switch op, given := o.text("op"); {
	case !given, op == opPut, op == opImage:
		line.Key, line.Value = readKey(o), readValue(o)
	case op == opDelete:
		line.Key, line.Deleted = readKey(o), true
	case op == opReset:
		if line.Reset = readSpan(o); line.Reset == nil {
			o.fail(o.errorf(`give "prefix", or "start" and "end"`))
		}
	case op == opMark:
		return Line{}, false, o.finish()
	default:
		o.fail(o.errorf(`"op" must be put, delete, reset, image or mark, not %.64q`, op))
		return Line{}, false, o.err
	}
	if err := o.finish(); err != nil {
		return Line{}, false, err
	}
	return line, true, nil
}

func readKey(o *object) []byte {
	key := o.requiredBytes("key")
	switch {
	case len(key) == 0:
		o.fail(o.errorf("the key is empty"))
	case len(key) > kv.MaxKeySize:
		o.fail(backend.Exceeded("key size", kv.MaxKeySize))
	case string(key) >= kv.Reserved:
		o.fail(o.errorf("keys from %q up belong to the store", kv.Reserved))
	}
	return key
}

func readValue(o *object) []byte {
	value, given := o.unread["value"]
	if !given || value[0] == '"' || o.has("value_base64") {
		value = o.requiredBytes("value")
	} else if o.take("value"); string(value) == "null" {
		o.fail(o.errorf(`"value" is null; give "" for an empty value, or "op":"delete" and no value`))
	}
	if len(value) > kv.MaxValueSize {
		o.fail(backend.Exceeded("value size", kv.MaxValueSize))
	}
	return value
}
