// Package kv is the vocabulary of rangestore: keys, spans, ranges, sessions,
// fences, transactions and records, with the errors and limits that apply to
// them. It holds data only; programs act through package store/client.
//
// Keys are cut into ranges. A session may lease a range, and is then handed a
// [Fence] that its writes carry. Every command that changes a range takes the
// next LSN, one counter for the whole store, and leaves a [Record] in each
// range that it changed.
package kv
