// Package printable keeps names and messages from a runtime from being anything
// but text. Whoever can name a pod can put an escape sequence, a line break or
// a change of writing direction in front of an operator.
package printable

import (
	"fmt"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// Text returns s as one line of visible characters. Control, format and
// separator characters and invalid UTF-8 become Go escapes such as \x1b.
// Backslashes stay, so quoted errors and Windows paths read as they did, and
// applying Text twice changes nothing.
func Text(s string) string {
	return escape(s, strconv.IsPrint)
}

// ASCII is [Text] that also escapes everything outside ASCII, for readers that
// cut at a number of bytes.
func ASCII(s string) string {
	return escape(s, func(r rune) bool { return ' ' <= r && r <= '~' })
}

func escape(s string, keep func(rune) bool) string {
	var out strings.Builder
	out.Grow(len(s))
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		if invalid := r == utf8.RuneError && size == 1; !invalid && keep(r) {
			out.WriteString(s[:size])
		} else {
			quoted := strconv.QuoteToASCII(s[:size])
			out.WriteString(quoted[1 : len(quoted)-1])
		}
		s = s[size:]
	}
	return out.String()
}

// Truncate cuts s to at most limit bytes, between characters, and ends it with
// "..." if anything was cut and there is room.
func Truncate(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	mark := "..."
	if limit < len(mark) {
		mark = ""
	}
	end := max(limit-len(mark), 0)
	for end > 0 && !utf8.RuneStart(s[end]) {
		end--
	}
	return s[:end] + mark
}

// ShortID returns the start of a container's id, as crictl shows it.
func ShortID(id string) string {
	const length = 13
	return Text(id[:min(len(id), length)])
}

// JSON rewrites the output of encoding/json so that it is safe on a terminal
// and decodes to the same value. That package lets DEL, the C1 controls and the
// bidi characters through.
func JSON(encoded []byte) []byte {
	out := make([]byte, 0, len(encoded))
	for _, r := range string(encoded) {
		if r <= '~' || strconv.IsPrint(r) {
			out = utf8.AppendRune(out, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			out = fmt.Appendf(out, `\u%04x`, unit)
		}
	}
	return out
}
