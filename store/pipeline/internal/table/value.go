package table

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"unicode/utf8"

	"github.com/rangestore/rangestore/store/pipeline"
)

// ValueType says what the value column holds.
type ValueType string

// The value types. Each stores a value byte for byte.
const (
	Bytes ValueType = "bytes"
	Text  ValueType = "text"
	JSON  ValueType = "json"
)

// check refuses an item with a change that does not fit the columns.
func (t ValueType) check(item pipeline.Item) error {
	for _, c := range item.Changes {
		var fault string
		switch {
		case c.Deleted:
		case c.ModLSN > math.MaxInt64:
			fault = "its LSN is too great for mod_lsn"
		case t == Bytes:
		case !utf8.Valid(c.Value):
			fault = "its value is not UTF-8"
		case bytes.IndexByte(c.Value, 0) >= 0:
			fault = "its value has a NUL byte"
		case t == JSON && !json.Valid(c.Value):
			fault = "its value is not JSON"
		}
		if fault != "" {
			return refuse("key %q at position %d does not fit value type %s: %s", c.Key, item.Position, t, fault)
		}
	}
	return nil
}

func refuse(format string, args ...any) error {
	return pipeline.Permanent(fmt.Errorf(format, args...))
}
