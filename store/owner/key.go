package owner

import "github.com/rangestore/rangestore/store/owner/internal/ids"

// Key returns the key of an id, such as "accounts/2bd806c9:alice/". Ids spread
// evenly over the ranges of a group whose span is [kv.Prefix] of prefix.
//
// Append to the result to give an id more keys. They all begin with it, no other
// id's do, and the group never cuts a range among them.
func Key(prefix, id string) []byte { return ids.Key(prefix, id) }
