// Package owner spreads the ranges of a span over the instances of a service.
//
// Each instance calls [Join] with the name of a group and a function. For every
// range that the instance is given, the function runs with a [Range]: a fenced
// writer, and a local copy that holds everything that earlier owners wrote and
// shows the owner's own writes at once. [Instance.Local] finds the Range of a
// key, and a [Table] tells any client which instance has it. [Key] spreads ids
// evenly over the ranges. [Split], [Merge] and [Move] are for operators.
//
// The group keeps its state in the store, and whichever instance leases that
// state plans for all. Counts of ranges stay within one of each other. Before a
// planned move the successor fills its copy; then the old owner finishes its
// writes in flight, and the lease passes in one command. After a crash, the
// ranges move when the instance's session expires.
//
// No clock protects a write: the store refuses those of a replaced owner. Local
// reads have no such check. A process that was paused may answer them from a
// range that it has lost, so read through [Range.Txn] where that matters.
package owner
