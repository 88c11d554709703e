// Package fsm is the state machine: it turns committed Raft entries into keys,
// ranges, sessions and history, kept in Pebble. Programs use it through package
// store, and nothing here is promised to them: every function takes an internal
// type, so that other modules cannot run it.
//
// A command is first decided, which reads the state and yields a response and
// records, and then applied, which is the only way a range changes. Neither
// half reads a clock, a flag or a file size, or depends on map order, so all
// members reach the same state. A refused command changes no key and takes no
// LSN.
//
// One goroutine drives a [Machine]. Any number read it through a [View], which
// is the state as of one commit. A view also answers the exchange by which
// followers and members catch up.
//
// Pebble runs without a log of its own, because Raft's is one. Data and the
// place in that log commit together, so a crash goes back to an earlier whole
// state and replay does the rest.
package fsm
