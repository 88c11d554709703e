package nodedir

import "maps"

// Forget drops a peer from the table, if it is there.
func (d *Dir) Forget(id string) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	next := *d.current.Load()
	if _, known := next.Peers[id]; !known {
		return nil
	}
	next.Peers = maps.Clone(next.Peers)
	delete(next.Peers, id)
	return d.save(&next)
}
