package jsonform

import (
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/rangestore/rangestore/kv"
)

const everything = `{
  "fences": ["3.1.2"],
  "if": [
    {"key": "a", "value": "caf\u00e9 \ud83d\ude00 \\ud800 \ufffd"},
    {"key_base64": "/w==", "mod_lsn": 0},
    {"prefix": "p/", "is": "<", "version": 18446744073709551615}
  ],
  "then": [
    {"op": "put", "key": "a", "value": "", "previous": true, "session": 7},
    {"op": "add", "key": "n", "delta": -2},
    {"op": "delete", "start": "b", "end": ""},
    {"op": "txn", "if": [{"key": "a", "is": "!=", "create_lsn": 4}], "else": [{"op": "delete", "key": "c"}]}
  ],
  "else": [{"op": "get", "key": "a"}, {"op": "scan", "prefix": "", "limit": 5, "keys_only": true}]
}
`

func TestReadTxn(t *testing.T) {
	a := []byte("a")
	want := kv.Txn{
		Fences: []kv.Fence{{RangeID: 3, Term: 1, Epoch: 2}},
		If: []kv.Compare{
			kv.ValueIs(a, []byte("café 😀 \\ud800 \ufffd")),
			kv.Absent([]byte{0xff}),
			{Span: new(kv.Prefix("p/")), Field: kv.FieldVersion, Relation: kv.Less, Number: 1<<64 - 1},
		},
		Then: []kv.Op{
			{Kind: kv.OpPut, Key: a, Previous: true, Session: 7},
			kv.Add([]byte("n"), -2),
			kv.DeleteSpan(kv.Span{Start: []byte("b")}),
			kv.Nested(kv.Txn{
				If:   []kv.Compare{{Key: a, Field: kv.FieldCreateLSN, Relation: kv.NotEqual, Number: 4}},
				Else: []kv.Op{kv.Delete([]byte("c"))},
			}),
		},
		Else: []kv.Op{kv.Get(a), {Kind: kv.OpScan, Limit: 5, KeysOnly: true}},
	}
	for name, text := range map[string]string{
		"plain":           everything,
		"CRLF":            strings.ReplaceAll(everything, "\n", "\r\n"),
		"byte-order mark": "\ufeff" + everything,
	} {
		got, err := ReadTxn(strings.NewReader(text))
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestReadTxnNamesTheMistake(t *testing.T) {
	for _, c := range []struct{ text, want string }{
		{" \n", "the input is empty"},
		{`[]`, "want an object, not an array"},
		{`null`, "want an object, not null"},
		{"{}\n{}", "line 2, column 1: invalid character '{' after top-level value"},
		{"{\n  \"if\": [,]}", "line 2, column 10"},
		{`{"then": [`, "unexpected end"},
		{`{"iff": []}`, `unknown field "iff"; the fields here are fences, if, then, else`},
		{`{"If": []}`, `unknown field "If"`},
		{`{"if": [{"key": "a", "version": 1}], "if": []}`, `field "if" appears twice`},
		{`{"if": null}`, `"if" must be an array, not null`},
		{`{"if": [null]}`, `if[0]: want an object, not null`},
		{`{"if": [{"key": "a"}]}`, "if[0]: give exactly one of"},
		{`{"if": [{"key": "a", "value": "x", "version": 1}]}`, "if[0]: give exactly one of"},
		{`{"if": [{"key": "a", "version": null}]}`, `"version" must be a whole number from 0 up, not null`},
		{`{"if": [{"key": "a", "version": "1"}]}`, `not the string "1"`},
		{`{"if": [{"key": "a", "version": 1.5}]}`, `not 1.5`},
		{`{"if": [{"key": "a", "version": 1, "is": ">="}]}`, `"is" must be =, !=, < or >`},
		{`{"if": [{"key": "a", "prefix": "a", "version": 1}]}`, `give either "key"`},
		{`{"fences": ["3.1"]}`, `fences[0]: want "RANGE.TERM.EPOCH"`},
		{`{"fences": [null]}`, `fences[0]`},
		{`{"then": [{"op": "set"}]}`, `then[0]: "op" must be get, scan`},
		{`{"then": [{"op": "put", "key": "a"}]}`, `then[0]: "value" is missing`},
		{`{"then": [{"op": "put", "key": "a", "vaule": "x"}]}`, `then[0]: unknown field "vaule"`},
		{`{"then": [{"op": "put", "key": "a", "value": 1}]}`, `"value" must be a string, not 1`},
		{`{"then": [{"op": "get", "key": "a", "key_base64": "YQ=="}]}`, "not both"},
		{`{"then": [{"op": "get", "key_base64": "!"}]}`, `"key_base64": illegal base64`},
		{`{"then": [{"op": "add", "key": "a"}]}`, `"delta" is missing`},
		{`{"then": [{"op": "scan"}]}`, `give "prefix"`},
		{`{"then": [{"op": "delete"}]}`, `give either "key"`},
		{`{"then": [{"op": "delete", "start": "a"}]}`, `"start" and "end" go together`},
		{`{"else": [{"op": "txn", "fences": []}]}`, `else[0]: unknown field "fences"`},
		{`{"else": [{"op": "txn", "if": [{"key": "a", "verson": 1}]}]}`, `else[0].if[0]: unknown field "verson"`},
		{"{\"then\": [\n{\"op\": \"get\", \"key\": \"caf\xe9\"}]}", "line 2, column 26: the text is not UTF-8"},
		{"\xff\xfe{\x00}\x00", "line 1, column 1: the text is not UTF-8"},
		{`{"then": [{"op": "get", "key": "\ud800"}]}`, "half of a surrogate pair"},
		{`{"then": [{"op": "get", "key": "\udc00\ud800"}]}`, "half of a surrogate pair"},
	} {
		_, err := ReadTxn(strings.NewReader(c.text))
		if !errors.Is(err, kv.ErrInvalid) || !strings.Contains(err.Error(), c.want) {
			t.Errorf("ReadTxn(%q) = %v, want an invalid request with %q", c.text, err, c.want)
		}
	}
}

type endlessSpaces struct{}

func (endlessSpaces) Read(p []byte) (int, error) { return copy(p, strings.Repeat(" ", len(p))), nil }

func TestReadTxnLimits(t *testing.T) {
	nested := func(levels int) *strings.Reader {
		return strings.NewReader(`{"then": [` + strings.Repeat(`{"op": "txn", "then": [`, levels-1) + strings.Repeat("]}", levels))
	}
	if _, err := ReadTxn(nested(kv.MaxNesting)); err != nil {
		t.Errorf("at the nesting limit: %v", err)
	}
	if _, err := ReadTxn(nested(kv.MaxNesting + 1)); !errors.Is(err, kv.ErrLimit) {
		t.Errorf("past the nesting limit: %v", err)
	}
	if _, err := ReadTxn(endlessSpaces{}); !errors.Is(err, kv.ErrLimit) {
		t.Errorf("endless input: %v", err)
	}
}

func FuzzReadTxn(f *testing.F) {
	f.Add(everything)
	f.Fuzz(func(t *testing.T, text string) {
		_, err := ReadTxn(strings.NewReader(text))
		if err != nil && !errors.Is(err, kv.ErrInvalid) && !errors.Is(err, kv.ErrLimit) {
			t.Errorf("unclassified error: %v", err)
		}
	})
}
