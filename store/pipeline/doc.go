// Package pipeline moves data from inputs to outputs exactly once.
//
// [Run] polls each [Input], gives the items to each [Output] in batches, and at
// barriers stores the checkpoints of all of them in one write. It does so under a
// lease on its own state, so a second copy waits as a standby, and a deposed one
// can store nothing. [List] and [Remove] manage that state. The subpackages have
// plugins for spans, JSON Lines, SQLite and PostgreSQL, and pipelinetest checks
// your own.
//
// After a failure, items since the last checkpoint are read again. So checkpoints
// alone give at-least-once, and an output must do one of two things:
//
//   - stage durably in Synced, publish idempotently in Checkpointed, and finish
//     that in Recover;
//   - commit its data, the items' positions and the replica version in one
//     transaction, and skip what it holds. The example does this.
package pipeline
