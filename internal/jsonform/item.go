// Package jsonform is the one JSON form of items, ranges, sessions,
// transactions, results, changes and status. Scripts are written against it, so
// a field may be added but never renamed.
//
// Bytes appear as text when they are UTF-8. Otherwise the field's name gains
// the suffix _base64, as in key_base64, and the plain field is absent.
package jsonform

import (
	"encoding/json"
	"io"
	"unicode/utf8"

	"github.com/rangestore/rangestore/kv"
)

// NewEncoder returns an encoder that writes one object a line.
func NewEncoder(w io.Writer) *json.Encoder {
	enc := json.NewEncoder(w)
	enc.SetEscapeHTML(false)
	return enc
}

// textOrBase64 returns the two fields that stand for b, of which one is nil.
func textOrBase64(b []byte) (*string, []byte) {
	if utf8.Valid(b) {
		return new(string(b)), nil
	}
	return nil, b
}

// Item is the form of a [kv.Item].
type Item struct {
	Key         *string      `json:"key,omitempty"`
	KeyBase64   []byte       `json:"key_base64,omitempty"`
	Value       *string      `json:"value,omitempty"`
	ValueBase64 []byte       `json:"value_base64,omitempty"`
	CreateLSN   uint64       `json:"create_lsn,omitempty"`
	ModLSN      uint64       `json:"mod_lsn,omitempty"`
	Version     uint64       `json:"version,omitempty"`
	Session     kv.SessionID `json:"session,omitempty"`
}

// ItemOf returns the form of item.
func ItemOf(item kv.Item) Item {
	form := KeyOf(item)
	form.Value, form.ValueBase64 = textOrBase64(item.Value)
	return form
}

// KeyOf is [ItemOf] without the value, for an item whose value was not read.
func KeyOf(item kv.Item) Item {
	form := Item{CreateLSN: item.CreateLSN, ModLSN: item.ModLSN, Version: item.Version, Session: item.Session}
	form.Key, form.KeyBase64 = textOrBase64(item.Key)
	return form
}
