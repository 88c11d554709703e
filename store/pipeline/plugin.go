package pipeline

import (
	"context"
	"time"

	"github.com/hashicorp/go-hclog"
)

// Plugin takes and releases resources. One goroutine makes all calls to a plugin,
// in this order: Start, Recover, batches and barriers, Stop. After any error the
// pipeline stops every plugin, and starts it again from the last checkpoint,
// unless the error is [Permanent].
type Plugin interface {
	// Start takes what the plugin needs. If it fails, it holds nothing.
	Start(ctx context.Context, env Env) error
	// Stop releases what Start took, and publishes nothing.
	Stop(ctx context.Context) error
}

// Env tells a plugin where it runs.
type Env struct {
	// Pipeline is the pipeline's name, and Name the plugin's within it.
	Pipeline, Name string
	// ID stands for the pipeline until it is removed. A new one of the same name
	// has another, so outputs file their positions under it.
	ID     string
	Logger hclog.Logger

	_ [0]func() // not comparable, so that fields of any type can be added
}

// Checkpointed is a plugin whose state is stored at each barrier.
type Checkpointed interface {
	// Checkpoint returns the plugin's full state, and changes nothing.
	Checkpoint(ctx context.Context) ([]byte, error)
	// Recover resumes from a checkpoint, which is nil at first, and drops whatever
	// was in flight. The replica version is the epoch of the pipeline's lease. It
	// rises with every recovery, so outside systems can refuse a deposed copy by it.
	Recover(ctx context.Context, replicaVersion uint64, checkpoint []byte) error
	// Checkpointed says that the whole pipeline has stored epoch, so that what
	// cannot be undone is now safe. A crash may skip the call; Recover follows.
	Checkpointed(ctx context.Context, epoch uint64) error
}

// BarrierSynchronization is a plugin that says how far it has come.
type BarrierSynchronization interface {
	// Synced reports whether all of epoch has been emitted or discarded. It is
	// called until it has.
	Synced(ctx context.Context, epoch uint64) (bool, error)
	// Completed reports whether the plugin has emitted everything, so that the job
	// may end. A streaming input never has.
	Completed(ctx context.Context) (bool, error)
}

// Input is where items come from.
type Input interface {
	Plugin
	Checkpointed
	BarrierSynchronization
	// Poll returns the next item, or false if none came within about timeout.
	Poll(ctx context.Context, timeout time.Duration) (Item, bool, error)
}

// WatermarkedInput is an input that knows the time of its events.
type WatermarkedInput interface {
	Input
	// Watermark returns the newest event time that the input has reached.
	Watermark(ctx context.Context) (time.Time, error)
}

// Output is where items go. Both methods report whether they have finished, and
// are called again with the same batch until they have, so neither need block.
// The output may keep the batch's items, but must not change them.
type Output interface {
	Plugin
	Checkpointed
	BarrierSynchronization
	PrepareBatch(ctx context.Context, batch Batch) (bool, error)
	WriteBatch(ctx context.Context, batch Batch) (bool, error)
}
