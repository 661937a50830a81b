package main

import (
	"bytes"
	"strings"
)

// keepSpacing returns the source with each line that was recorded before spaced as it
// was then. gofmt would realign a struct's released fields for a longer new one, and a
// change to the baseline must show only additions.
func keepSpacing(source, recorded []byte) []byte {
	before := map[lineKey]string{}
	eachLine(recorded, func(key lineKey, line string) { before[key] = line })
	var kept bytes.Buffer
	eachLine(source, func(key lineKey, line string) {
		if old, found := before[key]; found {
			line = old
		}
		kept.WriteString(line)
	})
	return kept.Bytes()
}

// lineKey is a line's words, and the first line of the declaration that holds it.
type lineKey struct{ declaration, words string }

func eachLine(source []byte, visit func(lineKey, string)) {
	var declaration string
	for line := range strings.Lines(string(source)) {
		if !strings.HasPrefix(line, "\t") {
			declaration = line
		}
		visit(lineKey{declaration, strings.Join(strings.Fields(line), " ")}, line)
	}
}
