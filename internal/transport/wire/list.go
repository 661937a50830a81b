package wire

import (
	"fmt"

	"google.golang.org/grpc/mem"
)

// maxEmptyReplies ends a stream that sends nothing forever. CRI allows no empty
// batch at all, but a few do no harm.
const maxEmptyReplies = 1000

// Limits bounds one list, over all its replies.
type Limits struct {
	Items int
	Bytes int
}

// Unit is what a limit counts.
type Unit string

// The units of a [LimitError].
const (
	UnitItems        Unit = "items"
	UnitBytes        Unit = "bytes"
	UnitEmptyReplies Unit = "empty batches"
)

// LimitError says that a list went past a limit.
type LimitError struct {
	Unit Unit
	// Reached is the count at which reading stopped.
	Reached, Limit int
}

func (e *LimitError) Error() string {
	return fmt.Sprintf("the list reached %d %s, and the limit is %d", e.Reached, e.Unit, e.Limit)
}

// List gathers the replies of one list call, and is that call's codec. It fills
// in the generated reply types, so interceptors see what they always do.
type List[T Item] struct {
	Codec
	cache  *Cache[T]
	limits Limits
	whole  bool
	number uint64

	frames       frameReader
	expected     int // capacity for the next reply's items
	items        []T
	decoded      []*entry[T]
	bytes        int
	emptyReplies int
	err          error
}

// NewList begins a list. A whole one is one without a filter.
func (c *Cache[T]) NewList(limits Limits, whole bool) *List[T] {
	list := &List[T]{cache: c, limits: limits, whole: whole}
	list.number, list.expected = c.begin()
	if !whole {
		list.expected = 0
	}
	return list
}

// Unmarshal decodes one reply, unary or streamed.
func (l *List[T]) Unmarshal(data mem.BufferSlice, reply any) error {
	items := itemsOf[T](reply)
	if items == nil {
		return l.Codec.Unmarshal(data, reply)
	}
	*items, l.err = l.readReply(data)
	return l.err
}

// Err is why Unmarshal last failed. gRPC passes on only the text.
func (l *List[T]) Err() error { return l.err }

// Add takes the items out of a received reply, which can then be used again.
func (l *List[T]) Add(reply any) error {
	field := itemsOf[T](reply)
	batch := *field
	*field = nil
	if len(batch) == 0 {
		l.emptyReplies++
		return checkLimit(UnitEmptyReplies, l.emptyReplies, maxEmptyReplies)
	}
	if l.items == nil {
		l.items = batch
	} else {
		l.items = append(l.items, batch...)
	}
	// Checked again for a connection that does not use the codec.
	return checkLimit(UnitItems, len(l.items), l.limits.Items)
}

// Finish returns the items of a list that is complete. A list that is dropped
// without it adds nothing to the cache and evicts nothing.
func (l *List[T]) Finish() []T {
	l.cache.commit(l.number, l.decoded, l.whole)
	return l.items
}

func (l *List[T]) readReply(data mem.BufferSlice) ([]T, error) {
	l.bytes += data.Len()
	if err := checkLimit(UnitBytes, l.bytes, l.limits.Bytes); err != nil {
		return nil, err
	}
	batch := make([]T, 0, l.expected)
	l.expected = 0
	for l.frames.reset(data); l.frames.left > 0; {
		number, encoded, err := l.frames.next()
		if err != nil {
			return nil, err
		}
		if number != itemsField || encoded == nil {
			continue
		}
		count := len(l.items) + len(batch) + 1
		if err := checkLimit(UnitItems, count, l.limits.Items); err != nil {
			return nil, err
		}
		item, err := l.readItem(encoded)
		if err != nil {
			return nil, fmt.Errorf("item %d: %w", count, err)
		}
		batch = append(batch, item)
	}
	return batch, nil
}

func (l *List[T]) readItem(encoded []byte) (T, error) {
	kind := &l.cache.kind
	summary, wellFormed := kind.layout.summarize(l.cache.seed, encoded)
	if wellFormed {
		if item := l.cache.unchanged(summary); item != nil {
			return item, nil
		}
	}
	item := kind.newItem()
	if err := decode(encoded, item); err != nil {
		return nil, err
	}
	kind.share(l.cache.pool, item)
	// Where a key repeats, the last entry wins, and the fingerprint cannot tell
	// which that is. Such an item is decoded every time.
	if wellFormed && kind.mapKeys(item) == summary.mapEntries {
		l.decoded = append(l.decoded, &entry[T]{item: item, fingerprint: summary.fingerprint})
	}
	return item, nil
}

func checkLimit(unit Unit, reached, limit int) error {
	if reached > limit {
		return &LimitError{Unit: unit, Reached: reached, Limit: limit}
	}
	return nil
}
