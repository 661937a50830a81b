package printable

import "fmt"

const kibibyte, mebibyte = 1 << 10, 1 << 20

// Size rounds a number of bytes for a person to read. A whole number of MiB, as
// most limits are, has no decimal.
func Size[N int | int64](bytes N) string {
	switch {
	case bytes < mebibyte:
		return fmt.Sprintf("%.1f KiB", float64(bytes)/kibibyte)
	case bytes%mebibyte == 0:
		return fmt.Sprintf("%d MiB", bytes/mebibyte)
	default:
		return fmt.Sprintf("%.1f MiB", float64(bytes)/mebibyte)
	}
}

// ExactSize is [Size] that rounds nothing away, so that a size just past a
// limit does not read as equal to it.
func ExactSize[N int | int64](bytes N) string {
	switch {
	case bytes < mebibyte:
		return fmt.Sprintf("%d bytes", bytes)
	case bytes%mebibyte == 0:
		return Size(bytes)
	default:
		return fmt.Sprintf("%d bytes (%s)", bytes, Size(bytes))
	}
}
