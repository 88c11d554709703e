package kv

import (
	"errors"
	"fmt"
)

// A call that fails returns an error that matches one of these under
// [errors.Is]. After [ErrOutcomeUnknown] a write may or may not take effect.
// After any other, it did not and never will.
var (
	// ErrOutcomeUnknown means that the write was sent and its answer never
	// came. Read the keys to learn what happened.
	ErrOutcomeUnknown = errors.New("outcome unknown")

	// ErrUnavailable means that no member could serve the call in time.
	ErrUnavailable = errors.New("unavailable")
	// ErrOverloaded is the [ErrUnavailable] of a member whose queues are full.
	ErrOverloaded = fmt.Errorf("%w: overloaded", ErrUnavailable)

	// ErrFenced means that a fence is not its range's current one. Stop
	// working on the range.
	ErrFenced = errors.New("fenced")
	// ErrLeased means that a range is leased or guarded, and the call carried
	// no fence for it.
	ErrLeased = errors.New("range is owned")
	// ErrSessionEnded means that the session expired, was closed or never was.
	ErrSessionEnded = errors.New("session has ended")

	// ErrNotFound means that there is no such key.
	ErrNotFound = errors.New("not found")
	// ErrTrimmed means that history no longer reaches back to the LSN asked for.
	ErrTrimmed = errors.New("history was trimmed")
	// ErrFutureLSN means that the store has not reached the LSN asked for.
	ErrFutureLSN = errors.New("LSN is in the future")

	// ErrInvalid means that the request is malformed.
	ErrInvalid = errors.New("invalid request")
	// ErrLimit means that the request passes a limit, which the message names.
	ErrLimit = errors.New("limit exceeded")

	// ErrDenied means that the call has no token, or one that does not allow it.
	ErrDenied = errors.New("access denied")

	// ErrWrongStore means that a member, directory or stream belongs to
	// another store, or to a timeline of this one that cannot be used.
	ErrWrongStore = errors.New("wrong store")
	// ErrVersion means that data or a peer uses a newer format than this build.
	ErrVersion = errors.New("unsupported version")
	// ErrDamaged means that stored or transferred data failed its checks.
	ErrDamaged = errors.New("data is damaged")
	// ErrClosed means that the handle was used after Close.
	ErrClosed = errors.New("closed")
)
