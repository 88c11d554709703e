package jsonform

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/rangestore/rangestore/internal/backend"
	"github.com/rangestore/rangestore/kv"
)

// maxDocumentSize holds the largest request even if every byte of it is written
// as a six-character escape.
const maxDocumentSize = 8 * kv.MaxRequestSize

// readDocument reads exactly one JSON value, all of whose text is Unicode.
func readDocument(r io.Reader) (json.RawMessage, error) {
	text, err := io.ReadAll(io.LimitReader(r, maxDocumentSize+1))
	if err != nil {
		return nil, err
	}
	if len(text) > maxDocumentSize {
		return nil, backend.Exceeded("size of the JSON text", maxDocumentSize)
	}
	text = bytes.TrimPrefix(text, []byte("\ufeff"))
	if len(bytes.TrimSpace(text)) == 0 {
		return nil, fmt.Errorf("%w: the input is empty; want a JSON object", kv.ErrInvalid)
	}
	return parseValue(text)
}

// parseValue checks that text is exactly one JSON value, and all Unicode.
func parseValue(text []byte) (json.RawMessage, error) {
	if err := checkUnicode(text); err != nil {
		return nil, err
	}
	var raw json.RawMessage
	err := json.Unmarshal(text, &raw)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return nil, errorAt(text, int(syntax.Offset)-1, syntax.Error())
	}
	return raw, err
}

// checkUnicode refuses what encoding/json would silently turn into U+FFFD.
func checkUnicode(text []byte) error {
	if utf8.Valid(text) && !bytes.Contains(text, []byte(`\u`)) {
		return nil // the usual case, and much quicker to tell
	}
	const escapeSize = len(`\u0000`)
	for i := 0; i < len(text); {
		r, size := utf8.DecodeRune(text[i:])
		switch first := escapedRune(text[i:]); {
		case r == utf8.RuneError && size == 1:
			return errorAt(text, i, "the text is not UTF-8; save it as UTF-8, and give other bytes in key_base64 or value_base64")
		case utf16.IsSurrogate(first):
			if utf16.DecodeRune(first, escapedRune(text[i+escapeSize:])) == utf8.RuneError {
				return errorAt(text, i, "this escape is half of a surrogate pair; give such bytes in key_base64 or value_base64")
			}
			size = 2 * escapeSize
		case bytes.HasPrefix(text[i:], []byte(`\\`)):
			size = 2
		}
		i += size
	}
	return nil
}

// escapedRune returns the value of the \uXXXX that text starts with, or 0.
func escapedRune(text []byte) rune {
	digits, ok := bytes.CutPrefix(text, []byte(`\u`))
	if !ok || len(digits) < 4 {
		return 0
	}
	n, err := strconv.ParseUint(string(digits[:4]), 16, 16)
	if err != nil {
		return 0
	}
	return rune(n)
}

func errorAt(text []byte, offset int, what string) error {
	before := text[:max(offset, 0)]
	line := 1 + bytes.Count(before, []byte("\n"))
	column := 1 + utf8.RuneCount(before[bytes.LastIndexByte(before, '\n')+1:])
	return textError{line, column, what}
}

// textError is a mistake at one place in a text.
type textError struct {
	line, column int
	what         string
}

func (e textError) Error() string {
	return fmt.Sprintf("%v: line %d, column %d: %s", kv.ErrInvalid, e.line, e.column, e.what)
}

func (textError) Unwrap() error { return kv.ErrInvalid }
