package nemesis

import (
	"context"
	"errors"

	"github.com/rangestore/rangestore/integration/jepsen/internal/testbed"
)

func (t *turn) fillDisk(ctx context.Context) error {
	victims := t.targets(ctx)[:1+t.rand.IntN(t.majority())]
	t.describe("filled the disk of %s", t.names(victims...))
	complaints := func() (uint64, error) { return logged("takes no new data until its disk recovers", victims...) }
	err := t.counting("%d reports of a full disk were logged", complaints, func() error {
		// Nodes delete files as they go, and that room is taken from them too.
		return t.holdDoing(func() error { return each(victims, (*testbed.Node).FillDisk) })
	})
	return errors.Join(err, each(victims, (*testbed.Node).FreeDisk))
}

// cutPower mostly strikes all members, since one that survives covers up what
// the others had not synced.
func (t *turn) cutPower(ctx context.Context) error {
	const allOdds = 0.75
	victims := t.targets(ctx)
	if t.rand.Float64() >= allOdds {
		victims = victims[:t.majority()]
	}
	t.describe("cut the power of %s", t.names(victims...))
	outage, err := t.bed.CutPower(victims...)
	if err != nil {
		return err
	}
	if outage.Killed > 0 {
		t.witness("%v", outage)
	}
	t.hold()
	return each(victims, (*testbed.Node).Start)
}
