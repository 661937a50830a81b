// Package share makes equal parts of CRI replies one and the same in memory. A node
// repeats itself: replicas have the same annotations, image and resources, and a
// pod's containers the same mounts.
//
// Each function replaces a field with an equal value. Call it only on a message that
// nobody else has seen yet, and change neither the field nor its value afterwards.
package share

import (
	"hash/maphash"
	"maps"
	"sync"
	"weak"

	"google.golang.org/protobuf/proto"
)

// A value displaces whichever had its slot, which can only cost a copy.
const (
	stringSlots  = 512
	mapSlots     = 512
	messageSlots = 1024
)

// longestString bounds what the pool keeps alive, at 128 KiB.
const longestString = 128

// Pool remembers values that are in use. Its size is fixed, so it needs no eviction, and
// it keeps no map or message alive. It is safe for concurrent use.
type Pool struct {
	seed maphash.Seed

	mu sync.Mutex
	// A slot has room for two, or two common keys that met there would never be shared.
	strings  [stringSlots][2]string
	maps     [mapSlots]weak.Pointer[map[string]string]
	messages [messageSlots]any // each a weak.Pointer to a message
}

// NewPool returns an empty pool.
func NewPool() *Pool { return &Pool{seed: maphash.MakeSeed()} }

// Strings shares each string.
func (p *Pool) Strings(fields ...*string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, field := range fields {
		*field = p.string(*field)
	}
}

func (p *Pool) string(s string) string {
	if s == "" || len(s) > longestString {
		return s
	}
	slot := &p.strings[maphash.String(p.seed, s)%stringSlots]
	if slot[1] == s {
		s = slot[1]
	}
	if slot[0] != s {
		slot[0], slot[1] = s, slot[0]
	}
	return slot[0]
}

// Entries shares the keys and values of a map that is unlikely to have an equal.
// It looks for each value under the same key in a related map first, which may be nil.
func (p *Pool) Entries(field *map[string]string, related map[string]string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.entries(field, related)
}

func (p *Pool) entries(field *map[string]string, related map[string]string) {
	if len(*field) == 0 {
		return
	}
	shared := make(map[string]string, len(*field))
	for key, value := range *field {
		if known := related[key]; known == value {
			shared[p.string(key)] = known
		} else {
			shared[p.string(key)] = p.string(value)
		}
	}
	*field = shared
}

// Map shares a whole map or, failing that, its entries.
func (p *Pool) Map(field *map[string]string) {
	if len(*field) == 0 {
		return
	}
	var hash uint64
	for key, value := range *field {
		hash += maphash.Comparable(p.seed, [2]string{key, value})
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	slot := &p.maps[hash%mapSlots]
	if known := slot.Value(); known != nil && maps.Equal(*known, *field) {
		*field = *known
		return
	}
	p.entries(field, nil)
	// Nothing can point weakly to a map, so the slot lasts as long as the field's message.
	*slot = weak.Make(field)
}

// Message shares a message, which may be nil. Unknown fields count in the comparison.
func Message[T any, M interface {
	*T
	proto.Message
}](p *Pool, field *M) {
	if *field == nil {
		return
	}
	encoded, err := proto.MarshalOptions{Deterministic: true}.Marshal(*field)
	if err != nil {
		return
	}
	// The type counts, as all empty messages are encoded alike.
	hash := maphash.Bytes(p.seed, encoded) + maphash.String(p.seed, string(proto.MessageName(*field)))
	p.mu.Lock()
	defer p.mu.Unlock()
	slot := &p.messages[hash%messageSlots]
	pointer, _ := (*slot).(weak.Pointer[T])
	if known := M(pointer.Value()); known != nil && proto.Equal(known, *field) {
		*field = known
		return
	}
	*slot = weak.Make((*T)(*field))
}
