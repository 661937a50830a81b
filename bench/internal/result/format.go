package result

import (
	"math"
	"strconv"
	"strings"
)

// Format writes a number to three significant digits, with its unit.
func Format(number float64, unit Unit) string {
	divisor, suffix := Scale(number, unit)
	return Digits(number/divisor) + suffix
}

// Scale returns the multiple of the unit in which a number reads best.
func Scale(number float64, unit Unit) (divisor float64, suffix string) {
	size := math.Abs(number)
	switch {
	case unit == Seconds && size >= 1:
		return 1, " s"
	case unit == Seconds:
		return 1e-3, " ms"
	case unit == Bytes && size >= 1e6:
		return 1e6, " MB"
	case unit == Bytes:
		return 1e3, " kB"
	case unit == Times:
		return 1, "×"
	default:
		return 1, ""
	}
}

// Digits writes a number to three significant digits, and a large one in full.
func Digits(number float64) string {
	size := math.Abs(number)
	if size >= 100 || size == 0 {
		return FormatCount(int(math.Round(number)))
	}
	decimals := min(3, 2-int(math.Floor(math.Log10(size))))
	return strings.TrimSuffix(strings.TrimRight(strconv.FormatFloat(number, 'f', decimals, 64), "0"), ".")
}

// FormatCount writes a whole number with commas between the thousands.
func FormatCount(count int) string {
	if count < 0 {
		return "-" + FormatCount(-count)
	}
	text := strconv.Itoa(count)
	for i := len(text) - 3; i > 0; i -= 3 {
		text = text[:i] + "," + text[i:]
	}
	return text
}
