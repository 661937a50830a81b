package wire

import (
	"hash/maphash"
	"maps"
	"sync"

	"github.com/plegkit/plegkit/internal/transport/share"
)

// maxUnlisted is how far filtered lists may grow a cache beyond the last whole
// list. Only a whole list evicts, and a caller need never make one.
const maxUnlisted = 4096

// Cache holds the items last listed, by id. It is safe for concurrent lists. An
// entry is a pure function of the bytes that it came from, so their order, or a
// restart of the runtime, can cost a decoding but cannot make a reply wrong.
type Cache[T Item] struct {
	kind kind[T]
	seed maphash.Seed
	pool *share.Pool

	mu      sync.Mutex
	entries map[string]*entry[T]
	lists   uint64 // how many lists have begun
	listed  int    // entries after the last whole list
	peak    int    // the most entries that this map has held
}

type entry[T Item] struct {
	item        T
	fingerprint uint64
	seen        uint64 // the value of Cache.lists when a reply last held the item
}

func newCache[T Item](pool *share.Pool, kind kind[T]) *Cache[T] {
	return &Cache[T]{kind: kind, seed: maphash.MakeSeed(), pool: pool, entries: map[string]*entry[T]{}}
}

// Get returns the item last listed with this id, or nil.
func (c *Cache[T]) Get(id string) T {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e := c.entries[id]; e != nil {
		return e.item
	}
	return nil
}

// unchanged returns the item with this summary, or nil.
func (c *Cache[T]) unchanged(s summary) T {
	c.mu.Lock()
	defer c.mu.Unlock()
	e := c.entries[string(s.id)]
	if e == nil || e.fingerprint != s.fingerprint {
		return nil
	}
	e.seen = c.lists
	return e.item
}

// begin numbers a list, and guesses how many items a whole one has.
func (c *Cache[T]) begin() (number uint64, expected int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lists++
	return c.lists, len(c.entries)
}

// commit stores what a finished list decoded. A whole list also evicts the items
// that no reply has held since it began.
func (c *Cache[T]) commit(number uint64, decoded []*entry[T], whole bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, e := range decoded {
		id := e.item.GetId()
		if whole || len(c.entries) < c.listed+maxUnlisted || c.entries[id] != nil {
			e.seen = c.lists
			c.entries[id] = e
		}
	}
	if !whole {
		return
	}
	c.peak = max(c.peak, len(c.entries))
	maps.DeleteFunc(c.entries, func(_ string, e *entry[T]) bool { return e.seen < number })
	c.listed = len(c.entries)
	if c.listed < c.peak/4 {
		// A Go map never gives its buckets back, and maps.Clone keeps them too.
		c.entries = maps.Collect(maps.All(c.entries))
		c.peak = c.listed
	}
}
