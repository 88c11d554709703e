// Package state is what a group keeps in the store: its records, their keys,
// and a [Mirror] that follows them.
//
// Safety comes from leases alone; the plan only decides who asks for them. Every
// party acts on what its mirror shows, not on how it came about, so any step can
// be repeated or taken over. Nothing is written at rest.
//
// The instance that leases [Keys.Plan] is the planner, and alone writes slots
// and answers. Each instance writes its [Member] and its marks, which end with
// its session. An operator writes a [Request] under a session of its own.
//
// An instance does this about each [Slot]:
//
//   - As Owner, Next or Standby it keeps a copy of the span. As Next or Standby it
//     is marked [Warm] while that is within reach, and stays so until it serves.
//   - As Owner it acquires the span, waits for its copy to reach the epoch, runs
//     the function and marks itself [Serving]. While the span is leased it tries
//     again, or adopts the lease if that is its own.
//   - As Owner, once the Warm mark of Next names it, it finishes, transfers the
//     lease, and replaces Serving with [Handed]. It acquires again only if it is
//     still the Owner once Next has changed.
//   - As Next it adopts the fence that it was handed, and serves. The planner then
//     makes it the Owner.
//   - It gives up a lease whose span is not that of a slot of which it is Owner or
//     Next. That is all there is to a split or a merge: the planner replaces the
//     slots in one transaction, and acquiring a span makes it one range.
//   - If its function fails or will not stop, it gives up the lease and is marked
//     [Failed] until it is willing to try again.
//
// The planner passes over a Next that does not get warm in time, and revokes a
// lease that stands in the plan's way for longer than [Member.StopTimeout].
package state
