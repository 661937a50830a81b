package wire

import "hash/maphash"

const (
	internSlots     = 2048
	longestInterned = 128
)

// interner lets items share the strings that a node repeats: label keys, image
// digests, namespaces. A string displaces whichever had its slot, so the table
// needs no eviction and holds 256 KiB at most.
type interner struct {
	seed  maphash.Seed
	slots [internSlots]string
}

func (in *interner) string(s string) string {
	if s == "" || len(s) > longestInterned {
		return s
	}
	slot := &in.slots[maphash.String(in.seed, s)%internSlots]
	if *slot != s {
		*slot = s
	}
	return *slot
}

func (in *interner) strings(fields ...*string) {
	for _, field := range fields {
		*field = in.string(*field)
	}
}

func (in *interner) maps(fields ...*map[string]string) {
	for _, field := range fields {
		if len(*field) == 0 {
			continue
		}
		shared := make(map[string]string, len(*field))
		for key, value := range *field {
			shared[in.string(key)] = in.string(value)
		}
		*field = shared
	}
}
