package clitest

import (
	"fmt"
	"testing"
)

// ForEachNodeSize runs a benchmark on a small node, a large one, and one far larger than any real one.
func ForEachNodeSize(b *testing.B, benchmark func(b *testing.B, pods int)) {
	for _, pods := range []int{13, 330, 3300} {
		b.Run(fmt.Sprint("pods=", pods), func(b *testing.B) {
			b.ReportAllocs()
			benchmark(b, pods)
		})
	}
}
