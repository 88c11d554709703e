package jsonform

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/rangestore/rangestore/kv"
)

func TestParseLine(t *testing.T) {
	for text, want := range map[string]string{
		"\ufeff" + `{"key":"a","value":"é"}` + "\r\n": `"a"="é"`,
		`{"key":"a","value": {"n": 1.10} }`:           `"a"="{\"n\": 1.10}"`,
		`{"key":"a","value":18446744073709551617}`:    `"a"="18446744073709551617"`,
		`{"key_base64":"/w==","value_base64":"AA=="}`: `"\xff"="\x00"`,
		`{"lsn":3,"op":"image","key":"a","value":""}`: `"a"=""`,
		`{"op":"delete","key":"a","mod_lsn":2}`:       `delete "a"`,
		`{"op":"reset","start":"a","end":"b"}`:        `reset "a" "b"`,
		`{"op":"mark","position":1}`:                  "nothing",
		"\ufeff \t\r\n":                               "nothing",
		`{"key":"a","value":null}`:                    "is null",
		`{"key":"a"}`:                                 `"value" is missing`,
		`{"key":1,"value":1}`:                         `"key" must be a string`,
		`{"key":"","value":1}`:                        "key is empty",
		`{"key_base64":"//8=","value":1}`:             "belong to the store",
		`{"key":"a","value":1,"value_base64":"AA=="}`: "must be a string",
		`{"key":"a","value":1,"deleted":true}`:        `unknown field "deleted"`,
		`{"op":"delete","key":"a","value":1}`:         `unknown field "value"`,
		"[":                                           "an array begins",
		`{"op":"reset"}`:                              `give "prefix"`,
		`{"op":"add","key":"a"}`:                      `not "add"`,
		`{"key":"a","value":1}{}`:                     "column 22",
		"{\"key\":\"\xe9\",\"value\":1}":              "not UTF-8",
		`{"key":"a","value":[` + strings.Repeat("1,", kv.MaxValueSize/2) + `1]}`: "value size",
		`{"key":"` + strings.Repeat("k", kv.MaxKeySize+1) + `","value":1}`:       "key size",
	} {
		line, ok, err := ParseLine([]byte(text))
		got := fmt.Sprintf("%q=%q", line.Key, line.Value)
		switch {
		case errors.Is(err, kv.ErrInvalid), errors.Is(err, kv.ErrLimit):
			got = err.Error()
		case err != nil:
			t.Fatalf("%.80s: %v", text, err)
		case !ok:
			got = "nothing"
		case line.Reset != nil:
			got = fmt.Sprintf("reset %q %q", line.Reset.Start, line.Reset.End)
		case line.Deleted:
			got = fmt.Sprintf("delete %q", line.Key)
		}
		if !strings.Contains(got, want) {
			t.Errorf("%.80s: got %.200s, want %s", text, got, want)
		}
	}
}
