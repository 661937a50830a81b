package printable_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/plegkit/plegkit/internal/view/printable"
)

func TestSizes(t *testing.T) {
	for _, test := range []struct {
		bytes          int64
		rounded, exact string
	}{
		{0, "0.0 KiB", "0 bytes"},
		{1536, "1.5 KiB", "1536 bytes"},
		{1 << 20, "1 MiB", "1 MiB"},
		{3 << 19, "1.5 MiB", "1572864 bytes (1.5 MiB)"},
		{16<<20 + 1, "16.0 MiB", "16777217 bytes (16.0 MiB)"},
		{4 << 30, "4096 MiB", "4096 MiB"},
	} {
		assert.Equal(t, test.rounded, printable.Size(test.bytes))
		assert.Equal(t, test.exact, printable.ExactSize(test.bytes))
	}
}
