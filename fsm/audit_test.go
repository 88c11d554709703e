package fsm

import (
	"bytes"
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/rangestore/rangestore/internal/hidden"
	"github.com/rangestore/rangestore/internal/statepb"
	"github.com/rangestore/rangestore/internal/transfer"
	"github.com/rangestore/rangestore/kv"
)

// A checksum vouches only for the journey. These states are unsound at the source.
func TestUnsoundStateIsRefused(t *testing.T) {
	t.Parallel()
	type change func(first, entries *statepb.Frame)
	in := func(entries *statepb.Frame, space byte) int {
		return slices.IndexFunc(entries.Keys, func(key []byte) bool { return key[0] == space })
	}
	set := func(space byte, value string) change {
		return func(_, entries *statepb.Frame) { entries.Values[in(entries, space)] = []byte(value) }
	}
	drop := func(space byte) change {
		return func(_, entries *statepb.Frame) {
			for i := in(entries, space); i >= 0; i = in(entries, space) {
				entries.Keys, entries.Values = slices.Delete(entries.Keys, i, i+1), slices.Delete(entries.Values, i, i+1)
			}
		}
	}
	ranges := func(edit func(*statepb.Range)) change {
		return func(_, entries *statepb.Frame) {
			for i, key := range entries.Keys {
				if r := new(statepb.Range); key[0] == spaceRanges && proto.Unmarshal(entries.Values[i], r) == nil {
					edit(r)
					entries.Values[i], _ = proto.Marshal(r)
				}
			}
		}
	}
	old, _ := livedIn(t)
	m := newMember(t)
	state := m.transferTo(nil)
	for name, change := range map[string]change{
		"no version":         func(first, _ *statepb.Frame) { first.Meta.Version = 0 },
		"no LSN":             func(first, _ *statepb.Frame) { first.Meta.Lsn = 0 },
		"resets overlap":     func(first, _ *statepb.Frame) { first.Resets = append(first.Resets, spanPB("b", "c")) },
		"reset backwards":    func(first, _ *statepb.Frame) { first.Resets[0] = spanPB("c", "b") },
		"no ranges":          drop(spaceRanges),
		"no first range":     ranges(func(r *statepb.Range) { r.Start = append(r.Start, 0) }),
		"no last range":      ranges(func(r *statepb.Range) { r.End = append(r.End, 0) }),
		"misfiled range":     ranges(func(r *statepb.Range) { r.Id++ }),
		"lease of nobody":    drop(spaceSessions),
		"answers for nobody": drop(spaceClients),
		"bad answers":        set(spaceAnswers, ""),
		"bad client":         set(spaceClients, "\xff"),
		"bad session":        set(spaceSessions, ""),
		"bad token":          set(spaceTokens, ""),
		"bad version":        set(spaceVersions, "\x80"),
		"bad key":            func(_, entries *statepb.Frame) { entries.Keys[in(entries, spaceVersions)] = []byte("v without an end") },
	} {
		frames := framesOf(old.transferTo(nil))
		change(frames[0], frames[1])
		sealed := seal(t, frames)
		t.Run(name, func(t *testing.T) {
			_, err := CheckBackup(hidden.Key{}, bytes.NewReader(append([]byte(transfer.BackupHeader), sealed...)))
			wantError(t, err, kv.ErrDamaged, "transfer")
			wantError(t, m.install(sealed), kv.ErrDamaged, "transfer")
		})
	}
	m.wantUntouched(state)
}
