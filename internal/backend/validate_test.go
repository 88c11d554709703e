package backend

import (
	"encoding/binary"
	"errors"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

func parse[M proto.Message](t *testing.T, into M, text string) M {
	t.Helper()
	if err := prototext.Unmarshal([]byte(text), into); err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return into
}

func wantInvalid(t *testing.T, text string, err error, naming string) {
	t.Helper()
	if !errors.Is(err, kv.ErrInvalid) || !strings.Contains(err.Error(), naming) {
		t.Errorf("%s: got %v, want an invalid request naming %q", text, err, naming)
	}
}

func TestMalformedRequests(t *testing.T) {
	for text, naming := range map[string]string{
		``:                                       "no operation",
		`sequence:1 register{}`:                  "needs a client id",
		`client:1 register{}`:                    "start at 1",
		`client:1 sequence:1 floor:2 register{}`: "floor 2 is above sequence 1",
		`renew_session{}`:                        "either a session or a fence",
		`renew_session{session:1 fence{}}`:       "either a session or a fence",
		`acquire{span{start:"b" end:"a"}}`:       "reversed",
		`guard{span{start:"a" end:"a"}}`:         "span is empty",
		`revoke{span{start:"\xff\xff"}}`:         "reserved",
		`list_ranges{span{start:"b" end:"a"}}`:   "reversed",
		`split{keys:"a" keys:""}`:                "key is empty",
		`merge{key:"\xff\xff"}`:                  "reserved",
		`txn{then_ops{}}`:                        "kind 0 is unknown",
		`txn{else_ops{kind:KIND_PUT}}`:           "key is empty",
		`txn{then_ops{kind:KIND_TXN}}`:           "has a transaction",
		`txn{then_ops{kind:KIND_DELETE_SPAN}}`:   "takes a span",
		`txn{compares{key:"a" relation:1}}`:      "field 0 is unknown",
		`txn{compares{field:1 relation:5}}`:      "relation 5 is unknown",

		`txn{then_ops{kind:KIND_PUT key:"\xff\xffx"}}`:                            "reserved",
		`txn{then_ops{kind:KIND_DELETE key:"a" span{}}}`:                          "takes no span",
		`txn{then_ops{kind:KIND_ADD key:"a" session:1}}`:                          "only a put",
		`txn{then_ops{kind:KIND_TXN txn{fences{}}}}`:                              "only the outermost",
		`txn{compares{key:"a" span{} field:1 relation:1}}`:                        "not both",
		`read{txn{else_ops{kind:KIND_TXN txn{then_ops{kind:KIND_ADD key:"a"}}}}}`: "a read cannot",
	} {
		wantInvalid(t, text, Validate(parse(t, new(kvpb.Request), text)), naming)
	}
	for text, naming := range map[string]string{
		`span{end:"b"} more_spans{start:"a"}`:                                       "must be in key order",
		`more_spans{start:"a"}`:                                                     "must be in key order",
		`span{end:"a"} more_spans{start:"c" end:"b"}`:                               "reversed",
		`span{end:"a"} more_spans{start:"b" end:"b"}`:                               "span is empty",
		`reserved:true span{end:"a"} more_spans{start:"\xff\xffa" end:"\xff\xffb"}`: "reserved",
		`span{start:"a" end:"a"}`:                                                   "span is empty",
		`cursor{lsn:4 positions{applied_lsn:5}}`:                                    "past the cursor's 4",
	} {
		wantInvalid(t, text, ValidateFollow(parse(t, new(kvpb.FollowRequest), text)), naming)
	}
	wantInvalid(t, "follower", ValidateFollow(&kvpb.FollowRequest{Name: "\xff"}), "not UTF-8")
	wantInvalid(t, "scan", ValidateScan(parse(t, new(kvpb.ScanRequest), `span{start:"b" end:"a"}`)), "reversed")
}

// Each request is valid until any message in it gains an unknown field.
func TestUnknownFieldsAreRefusedAtAnyDepth(t *testing.T) {
	for _, text := range []string{
		`client:1 sequence:2 floor:2 txn{fences{} compares{span{} field:1 relation:1} compares{key:"a" field:5 relation:4}
			then_ops{kind:KIND_PUT key:"\xff\xfe"} else_ops{kind:KIND_TXN txn{then_ops{kind:KIND_DELETE_SPAN span{start:"a" end:"a"}}}}}`,
		`read{txn{then_ops{kind:KIND_SCAN span{end:"\xff\xff\xff"}}}}`,
		`register{}`, `open_session{ttl_ms:1000}`, `renew_session{fence{}}`, `end_session{}`,
		`acquire{span{}}`, `release{fence{}}`, `transfer{fence{}}`, `revoke{span{}}`,
		`split{keys:"a"}`, `merge{key:"a"}`, `guard{span{}}`, `list_ranges{span{}}`, `list_sessions{}`,
	} {
		req := parse(t, new(kvpb.Request), text)
		if err := Validate(req); err != nil {
			t.Errorf("%s: %v", text, err)
		}
		err := protorange.Range(req.ProtoReflect(), func(path protopath.Values) error {
			if m, ok := path.Index(-1).Value.Interface().(protoreflect.Message); ok {
				m.SetUnknown([]byte("\xf8\x07\x01"))
				if err := Validate(req); !errors.Is(err, kv.ErrVersion) {
					t.Errorf("an unknown field in %v: got %v", path.Path, err)
				}
				m.SetUnknown(nil)
			}
			return nil
		})
		if err != nil {
			t.Fatal(err)
		}
	}
}

func TestFollowedSpansAreBounded(t *testing.T) {
	for keySize, most := range map[int]int{4: kv.MaxRanges, 1024: kv.MaxFollowSpansSize / 2048} {
		key := func(n int) []byte { return binary.BigEndian.AppendUint32(make([]byte, keySize-4), uint32(n)) }
		var spans []*kvpb.Span
		for i := range most + 1 {
			spans = append(spans, &kvpb.Span{Start: key(i), End: key(i + 1)})
		}
		if err := ValidateFollow(&kvpb.FollowRequest{Span: spans[0], MoreSpans: spans[1:most]}); err != nil {
			t.Errorf("%d spans: %v", most, err)
		}
		if err := ValidateFollow(&kvpb.FollowRequest{Span: spans[0], MoreSpans: spans[1:]}); !errors.Is(err, kv.ErrLimit) {
			t.Errorf("%d spans: got %v", most+1, err)
		}
	}
}

func TestBoundMayFollowTheLongestKey(t *testing.T) {
	only := kv.Only(make([]byte, kv.MaxKeySize))
	req := &kvpb.ScanRequest{Span: &kvpb.Span{Start: only.Start, End: only.End}}
	if err := ValidateScan(req); err != nil {
		t.Fatal(err)
	}
	req.Span.End = append(req.Span.End, 0)
	if err := ValidateScan(req); !errors.Is(err, kv.ErrLimit) {
		t.Fatalf("a longer bound: got %v", err)
	}
}
