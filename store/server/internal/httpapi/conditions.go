package httpapi

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/rangestore/rangestore/internal/web"
	"github.com/rangestore/rangestore/kv"
)

// A key's entity tag is its mod_lsn, which no other state of that key ever has.
func etag(modLSN uint64) string { return `"` + strconv.FormatUint(modLSN, 10) + `"` }

var errPrecondition = &web.Error{
	Status: http.StatusPreconditionFailed, Code: "precondition_failed",
	Message: "the key is not as If-Match or If-None-Match requires",
}

// tags is the value of If-Match or If-None-Match.
type tags struct {
	given, wildcard bool
	lsns            []uint64 // never 0, which is the mod_lsn of an absent key
}

// parseTags drops the tags that no key can have, and weak ones from If-Match.
func parseTags(h http.Header, name string) (tags, error) {
	values := h.Values(name)
	t, list := tags{given: len(values) > 0}, strings.Join(values, ",")
	if t.wildcard = list == "*"; t.wildcard || !t.given {
		return t, nil
	}
	for tag := range strings.SplitSeq(list, ",") {
		tag, weak := strings.CutPrefix(strings.TrimSpace(tag), "W/")
		if len(tag) < 2 || tag[0] != '"' || tag[len(tag)-1] != '"' {
			return t, invalid(`%s must be * or entity tags in double quotes, such as "42", not %.64q`, name, list)
		}
		lsn, err := strconv.ParseUint(tag[1:len(tag)-1], 10, 64)
		if err == nil && lsn != 0 && tag == etag(lsn) && (!weak || name != "If-Match") {
			t.lsns = append(t.lsns, lsn)
		}
	}
	return t, nil
}

func (t tags) match(modLSN uint64) bool {
	return t.wildcard && modLSN != 0 || slices.Contains(t.lsns, modLSN)
}

// miss returns the compares that all hold if, and only if, no tag matches key.
func (t tags) miss(key []byte) (compares []kv.Compare) {
	if t.wildcard {
		return []kv.Compare{absent(key)}
	}
	for _, lsn := range t.lsns {
		compares = append(compares, kv.Compare{Key: key, Field: kv.FieldModLSN, Relation: kv.NotEqual, Number: lsn})
	}
	return compares
}

func absent(key []byte) kv.Compare {
	return kv.Compare{Key: key, Field: kv.FieldVersion, Relation: kv.Equal}
}

// conditions are what a request demands of its key.
type conditions struct{ match, noneMatch tags }

func parseConditions(h http.Header) (conditions, error) {
	match, err := parseTags(h, "If-Match")
	noneMatch, noneErr := parseTags(h, "If-None-Match")
	return conditions{match, noneMatch}, cmp.Or(err, noneErr)
}

// around returns a transaction that runs ops only if the conditions hold.
func (c conditions) around(key []byte, ops []kv.Op) kv.Txn {
	txn := kv.Txn{If: c.noneMatch.miss(key), Then: ops}
	if c.match.given {
		// Any one tag will do, and compares can only all hold.
		return kv.Txn{If: c.match.miss(key), Else: []kv.Op{kv.Nested(txn)}}
	}
	return txn
}

// results returns those of the operations that were given to around.
func (c conditions) results(result kv.Result) ([]kv.OpResult, error) {
	if c.match.given {
		if result.Succeeded {
			return nil, errPrecondition
		}
		result = *result.Ops[0].Txn
	}
	if !result.Succeeded {
		return nil, errPrecondition
	}
	return result.Ops, nil
}
