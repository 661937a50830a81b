package printable_test

import (
	"encoding/json"
	"strconv"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/plegkit/plegkit/internal/view/printable"
)

var samples = map[string]struct{ in, text, ascii string }{
	"plain":           {"web-0", "web-0", "web-0"},
	"escape sequence": {"\x1b[2Jweb", `\x1b[2Jweb`, `\x1b[2Jweb`},
	"line breaks":     {"a\r\nb\tc\u2028", `a\r\nb\tc\u2028`, `a\r\nb\tc\u2028`},
	"C1 and DEL":      {"\u009b1m\x7f", `\u009b1m\x7f`, `\u009b1m\x7f`},
	"bidi":            {"a\u202eb\u2066", `a\u202eb\u2066`, `a\u202eb\u2066`},
	"invisible":       {"a\u200bb\U000e0041", `a\u200bb\U000e0041`, `a\u200bb\U000e0041`},
	"invalid UTF-8":   {"a\xff\xc3", `a\xff\xc3`, `a\xff\xc3`},
	"other scripts":   {"café 名", "café 名", `caf\u00e9 \u540d`},
	"quotes":          {`"C:\run"`, `"C:\run"`, `"C:\run"`},
}

func TestTextAndASCII(t *testing.T) {
	for name, sample := range samples {
		assert.Equal(t, sample.text, printable.Text(sample.in), name)
		assert.Equal(t, sample.ascii, printable.ASCII(sample.in), name)
	}
}

func TestTruncate(t *testing.T) {
	assert.Equal(t, "abcdef", printable.Truncate("abcdef", 6))
	assert.Equal(t, "ab...", printable.Truncate("abcdef", 5))
	assert.Equal(t, "a...", printable.Truncate("a名名", 6), "a character is never split")
	assert.Equal(t, "ab", printable.Truncate("abcdef", 2))
	assert.Empty(t, printable.Truncate("abcdef", -1))
}

func TestShortID(t *testing.T) {
	assert.Equal(t, "0123456789abc", printable.ShortID("0123456789abcdef"))
	assert.Equal(t, `a\x1b`, printable.ShortID("a\x1b"))
}

func FuzzOnlyVisibleCharactersComeOut(f *testing.F) {
	for _, sample := range samples {
		f.Add(sample.in)
	}
	f.Fuzz(func(t *testing.T, in string) {
		text := printable.Text(in)
		assert.Equal(t, text, printable.Text(text))

		encoded, err := json.Marshal(in)
		require.NoError(t, err)
		safe := printable.JSON(encoded)
		var want, got string
		require.NoError(t, json.Unmarshal(encoded, &want))
		require.NoError(t, json.Unmarshal(safe, &got))
		assert.Equal(t, want, got)

		for _, out := range []string{text, printable.ASCII(in), string(safe)} {
			assert.True(t, utf8.ValidString(out))
			for _, r := range out {
				assert.True(t, strconv.IsPrint(r), "%q in %q", r, out)
			}
		}
	})
}
