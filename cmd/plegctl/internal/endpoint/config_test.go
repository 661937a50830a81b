package endpoint_test

import (
	"encoding/binary"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/plegkit/plegkit/cmd/plegctl/internal/endpoint"
)

func TestConfigAsPeopleSaveIt(t *testing.T) {
	const plain = "runtime-endpoint: unix:///x.sock\ntimeout: 10\n"
	inUTF16 := func(order binary.AppendByteOrder, text string) (encoded []byte) {
		for _, unit := range utf16.Encode([]rune("\ufeff" + text)) {
			encoded = order.AppendUint16(encoded, unit)
		}
		return encoded
	}
	for name, content := range map[string]string{
		"plain":              plain,
		"CRLF":               strings.ReplaceAll(plain, "\n", "\r\n"),
		"BOM":                "\ufeff" + plain,
		"BOM and comment":    "\ufeff# mine\r\n" + plain,
		"UTF-16LE":           string(inUTF16(binary.LittleEndian, plain)),
		"UTF-16BE":           string(inUTF16(binary.BigEndian, plain)),
		"UTF-16, pasted":     string(inUTF16(binary.LittleEndian, strings.ReplaceAll(plain, " ", "\u00a0"))),
		"Latin-1 comment":    "# caf\xe9\n" + plain,
		"BOM and Latin-1":    "\ufeff# caf\xe9\n" + plain,
		"Latin-1 at the end": plain + "# caf\xe9",
		"Latin-1 value":      "image-endpoint: /caf\xe9\n" + plain,
		"Latin-1 blank line": "\xa0\r\n" + plain + "\xa0\r\n",
		"Windows-1252":       "# \x93mine\x94 \x96 \x85\r\n" + plain,
		"Shift JIS":          "# \x90\xdd\x92\xe8\n" + plain,
		"UTF-8 comment":      "# café 設定\n" + plain,
		"CR":                 strings.ReplaceAll(plain, "\n", "\r"),
		"UTF-16, CRLF":       string(inUTF16(binary.LittleEndian, "# café\r\n"+strings.ReplaceAll(plain, "\n", "\r\n"))),
		"UTF-16, cut short":  string(inUTF16(binary.LittleEndian, plain+"# a")) + "b",
		"no-break space":     strings.ReplaceAll(plain, " ", "\u00a0"),
		"double quotes":      `runtime-endpoint: "unix:///x.sock"`,
		"single quotes":      `'runtime-endpoint': 'unix:///x.sock '`,
		"comments":           "#runtime-endpoint: /old\nruntime-endpoint: unix:///x.sock # new\n",
		"indented":           "  timeout: 2\n  runtime-endpoint:\tunix:///x.sock  \n",
		"document markers":   "---\n" + plain + "---\n",
		"appended twice":     "runtime-endpoint: /old\n" + plain,
		"other keys":         "image-endpoint: /image\nfuture: [1]\n" + plain,
		"anchor":             "image-endpoint: &s unix:///x.sock\nruntime-endpoint: *s\n",
		"JSON":               `{"runtime-endpoint": "unix:///x.sock"}`,
	} {
		found, err := endpoint.Finder{}.Find(t.Context(), "", writeConfig(t, content))
		require.NoError(t, err, name)
		assert.Equal(t, "unix:///x.sock", found.Address, name)
	}
}

func TestConfigKeepsAPathThatIsNotASCII(t *testing.T) {
	const address = "/run/caf\u00e9/\ufb01le.sock"
	found, err := endpoint.Finder{}.Find(t.Context(), "", writeConfig(t, "runtime-endpoint: "+address))
	require.NoError(t, err)
	assert.Equal(t, address, found.Address)
}

func TestBadConfigsNameTheCause(t *testing.T) {
	for want, path := range map[string]string{
		"line 1: .*a space after the colon": writeConfig(t, "runtime-endpoint:unix:///x.sock"),
		"line 2: .*must be spelled":         writeConfig(t, "debug: true\nruntime_endpoint: /x"),
		`"containerRuntimeEndpoint" must`:   writeConfig(t, "containerRuntimeEndpoint: /x"),
		"line 1: expected one value":        writeConfig(t, "runtime-endpoint: [/x, /y]"),
		"not valid YAML":                    writeConfig(t, `runtime-endpoint: "/x`),
		"Markdown":                          writeConfig(t, "```yaml\nruntime-endpoint: /x\n```"),
		"over 1 MiB":                        writeConfig(t, strings.Repeat("#", 2<<20)),
		"no such file|cannot find":          filepath.Join(t.TempDir(), "absent"),
	} {
		_, err := endpoint.Finder{}.Find(t.Context(), "", path)
		require.ErrorContains(t, err, path)
		assert.Regexp(t, "("+want+").*; fix it, or pass --runtime-endpoint$", err.Error())
	}
}
