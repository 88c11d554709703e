// Package rangefollow follows a span of a store's keys.
//
// It has two parts. [RangeStreamPosition] is the gate: a small pure check that
// the state machine and every follower put each record through, so that no copy
// applies a record twice or takes one from a deposed owner. [Follower] is the
// loop that carries records from a [Source] through the gate to a [Sink], and
// resumes from a [Cursor] whenever the stream breaks.
//
// Most programs want neither directly. To see changes, range over Follow of
// package store/client. To keep a local copy, open one with package
// rangefollow/replica.
package rangefollow
