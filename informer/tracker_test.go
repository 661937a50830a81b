package informer

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTombstonesKeepOnlyTheLatest(t *testing.T) {
	set := newTombstones()
	for i := range maxTombstones + 1 {
		set.add(strconv.Itoa(i))
		set.add(strconv.Itoa(i))
	}
	assert.False(t, set.has("0"))
	assert.True(t, set.has("1"))
	assert.Len(t, set.hashes, maxTombstones)
	assert.Len(t, set.order, maxTombstones)
}

func TestAPrefixMustBeUnique(t *testing.T) {
	i := &Informer{store: newStore()}
	for _, id := range []string{"abcd12", "abcd123", "abcd34", "ab"} {
		i.store.set(nil, &Container{ID: id})
	}
	for prefix, want := range map[string]string{
		"abcd3": "abcd34", "abcd12": "abcd12", "ab": "ab", "abcd": "", "abcd1": "", "abcd5": "", "abc": "", "": "", "x://": "",
	} {
		c, found := i.Get(prefix)
		if assert.Equal(t, want != "", found, prefix) && found {
			assert.Equal(t, want, c.ID)
		}
	}
}
