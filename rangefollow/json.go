package rangefollow

import (
	"encoding/json"
	"fmt"
	"strconv"

	"github.com/rangestore/rangestore/kv"
)

// EncodeJSON returns p as an object with the fields range_id, applied_lsn,
// accepted_term and accepted_epoch.
func (p RangeStreamPosition) EncodeJSON() []byte {
	return fmt.Appendf(nil, `{"range_id":%d,"applied_lsn":%d,"accepted_term":%d,"accepted_epoch":%d}`,
		p.RangeID, p.AppliedLSN, p.AcceptedTerm, p.AcceptedEpoch)
}

// DecodeJSON reads what [RangeStreamPosition.EncodeJSON] writes. Only range_id
// is required, and unknown fields are ignored. A malformed field, null
// included, is a [kv.ErrInvalid]: reading it as 0 would drop the fence.
func DecodeJSON(text []byte) (RangeStreamPosition, error) {
	var object map[string]json.RawMessage
	if err := json.Unmarshal(text, &object); err != nil {
		return RangeStreamPosition{}, fmt.Errorf("%w: a position is one JSON object: %w", kv.ErrInvalid, err)
	}
	if object["range_id"] == nil {
		return RangeStreamPosition{}, fmt.Errorf("%w: the position has no range_id", kv.ErrInvalid)
	}
	var numbers [4]uint64
	for i, name := range [...]string{"range_id", "applied_lsn", "accepted_term", "accepted_epoch"} {
		field, present := object[name]
		if !present {
			continue
		}
		var err error
		if numbers[i], err = strconv.ParseUint(string(field), 10, 64); err != nil {
			return RangeStreamPosition{}, fmt.Errorf("%w: the position's %s is %.64s, not an unsigned 64-bit integer",
				kv.ErrInvalid, name, field)
		}
	}
	return New(numbers[0], numbers[1], numbers[2], numbers[3]), nil
}

// UnmarshalJSON makes a position inside a larger document as strict as
// [DecodeJSON].
func (p *RangeStreamPosition) UnmarshalJSON(text []byte) error {
	decoded, err := DecodeJSON(text)
	if err != nil {
		return err
	}
	*p = decoded
	return nil
}
