package main

import "context"

// etcdCallers share one clientv3.
const etcdCallers = 256

// throughEtcdAPI is rangestore's server with etcd's client.
type throughEtcdAPI struct{ rangestore }

func (throughEtcdAPI) routes() []route                       { return etcd{}.routes() }
func (throughEtcdAPI) dial(endpoints []string) (conn, error) { return etcd{}.dial(endpoints) }

// etcdClient writes and reads both servers through clientv3, as a program would
// that has changed nothing but its endpoints.
func etcdClient(ctx context.Context, b *bench, r *report) (err error) {
	d := b.standardData()
	c := &contest{bench: b}
	if c.ours, err = b.newContestant(ctx, throughEtcdAPI{b.ours()}, d, leasedRanges); err != nil {
		return err
	}
	if c.etcd, err = b.newContestant(ctx, etcd{}, d, leasedRanges); err != nil {
		return err
	}
	workloads := []workload{b.randomWrites(d, etcdCallers), b.randomReads(d, etcdCallers)}
	outcomes, err := c.play(ctx, r, workloads...)
	if err != nil {
		return err
	}
	for i, w := range workloads {
		r.note("%s: against rangestore it did best with %s.", w.name, c.ours.best(w).route)
		r.timesEtcd(outcomes[i].rate, 1.5)
	}
	return nil
}
