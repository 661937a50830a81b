package informer

import "hash/maphash"

// maxTombstones is how many deleted containers are remembered, so that a stream
// that repeats an exit cannot bring one back.
const maxTombstones = 16384

// tombstones is a set of the latest ids. It holds their hashes, as the ids would
// take more memory than a full node's table.
type tombstones struct {
	seed   maphash.Seed
	hashes map[uint64]struct{}
	order  []uint64
}

func newTombstones() tombstones {
	return tombstones{seed: maphash.MakeSeed(), hashes: map[uint64]struct{}{}}
}

func (t *tombstones) has(id string) bool {
	_, found := t.hashes[maphash.String(t.seed, id)]
	return found
}

func (t *tombstones) add(id string) {
	if t.has(id) {
		return
	}
	hash := maphash.String(t.seed, id)
	t.hashes[hash] = struct{}{}
	t.order = append(t.order, hash)
	if len(t.order) > maxTombstones {
		delete(t.hashes, t.order[0])
		t.order = t.order[1:]
	}
}
