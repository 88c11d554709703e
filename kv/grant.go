package kv

// Grant is what one [Token] may do.
type Grant struct {
	// Name is unique among a store's tokens: letters, digits and any of "._-@".
	Name  string
	Right Right
	// Prefix confines the token to the keys that begin with it. If it is empty
	// the token has the whole store.
	Prefix string
}

// Right is how much a token may do within its prefix. Each includes those before it.
type Right string

const (
	// RightRead gets, scans and follows keys, and lists ranges.
	RightRead Right = "read"
	// RightWrite changes keys, and holds sessions and leases.
	RightWrite Right = "write"
	// RightAdmin splits, merges and guards ranges, revokes leases, and manages
	// tokens. Over the whole store it also backs up, verifies and removes members.
	RightAdmin Right = "admin"
)

// Limits on tokens.
const (
	MaxTokens          = 10_000
	MaxTokenNameSize   = 64
	MaxTokenPrefixSize = 256
)
