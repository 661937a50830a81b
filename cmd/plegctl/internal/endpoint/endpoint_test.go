package endpoint_test

import (
	"encoding/binary"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/plegkit/plegkit/cmd/plegctl/internal/endpoint"
	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/test/clitest"
)

func writeConfig(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "crictl.yaml")
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// deadSocket returns the file that a runtime leaves behind when it is killed.
func deadSocket(t *testing.T) string {
	path := clitest.SocketPath(t)
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
	require.NoError(t, err)
	listener.SetUnlinkOnClose(false)
	require.NoError(t, listener.Close())
	return path
}

func TestPrecedence(t *testing.T) {
	live := clitest.Serve(t, fake.New(fake.Options{}))
	flag, configFlag := "/flag", writeConfig(t, "runtime-endpoint: /config-flag")
	env := map[string]string{endpoint.EndpointEnv: "/env\r", endpoint.ConfigEnv: writeConfig(t, "runtime-endpoint: /config-env")}
	finder := endpoint.Finder{
		Getenv:      func(name string) string { return env[name] },
		ConfigFiles: []string{filepath.Join(t.TempDir(), "absent"), writeConfig(t, "runtime-endpoint: /config-default")},
		Sockets:     []string{clitest.SocketPath(t), deadSocket(t), live, clitest.Serve(t, fake.New(fake.Options{}))},
	}
	for _, step := range []struct {
		want string
		drop func()
	}{
		{"/flag", func() { flag = "" }},
		{"/env", func() { delete(env, endpoint.EndpointEnv) }},
		{"/config-flag", func() { configFlag = "" }},
		{"/config-env", func() { delete(env, endpoint.ConfigEnv) }},
		{"/config-default", func() { finder.ConfigFiles[0] = writeConfig(t, `runtime-endpoint: ""`) }},
		{live, func() {}},
	} {
		found, err := finder.Find(t.Context(), flag, configFlag)
		require.NoError(t, err)
		assert.Equal(t, step.want, found.Address)
		step.drop()
	}
}

func TestConfigAsPeopleSaveIt(t *testing.T) {
	const plain = "runtime-endpoint: unix:///x.sock\ntimeout: 10\n"
	inUTF16 := func(order binary.AppendByteOrder, text string) (encoded []byte) {
		for _, unit := range utf16.Encode([]rune("\ufeff" + text)) {
			encoded = order.AppendUint16(encoded, unit)
		}
		return encoded
	}
	for name, content := range map[string]string{
		"plain":            plain,
		"CRLF":             strings.ReplaceAll(plain, "\n", "\r\n"),
		"BOM":              "\ufeff" + plain,
		"BOM and comment":  "\ufeff# mine\r\n" + plain,
		"UTF-16LE":         string(inUTF16(binary.LittleEndian, plain)),
		"UTF-16BE":         string(inUTF16(binary.BigEndian, plain)),
		"UTF-16, pasted":   string(inUTF16(binary.LittleEndian, strings.ReplaceAll(plain, " ", "\u00a0"))),
		"Latin-1 comment":  "# caf\xe9\n" + plain,
		"no-break space":   strings.ReplaceAll(plain, " ", "\u00a0"),
		"double quotes":    `runtime-endpoint: "unix:///x.sock"`,
		"single quotes":    `'runtime-endpoint': 'unix:///x.sock '`,
		"comments":         "#runtime-endpoint: /old\nruntime-endpoint: unix:///x.sock # new\n",
		"indented":         "  timeout: 2\n  runtime-endpoint:\tunix:///x.sock  \n",
		"document markers": "---\n" + plain + "---\n",
		"appended twice":   "runtime-endpoint: /old\n" + plain,
		"other keys":       "image-endpoint: /image\nfuture: [1]\n" + plain,
		"anchor":           "image-endpoint: &s unix:///x.sock\nruntime-endpoint: *s\n",
		"JSON":             `{"runtime-endpoint": "unix:///x.sock"}`,
	} {
		found, err := endpoint.Finder{}.Find(t.Context(), "", writeConfig(t, content))
		require.NoError(t, err, name)
		assert.Equal(t, "unix:///x.sock", found.Address, name)
	}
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
		assert.Regexp(t, "("+want+").*; mend it, or pass --runtime-endpoint$", err.Error())
	}
}

func TestProbingReportsTheMostTellingSocket(t *testing.T) {
	absent, dead := clitest.SocketPath(t), deadSocket(t)
	_, err := endpoint.Finder{Sockets: []string{absent}}.Find(t.Context(), "", "")
	require.ErrorContains(t, err, "no container runtime found at "+absent)

	_, err = endpoint.Finder{Sockets: []string{absent, dead}}.Find(t.Context(), "", "")
	require.ErrorContains(t, err, "no runtime answers at "+dead)
	require.ErrorAs(t, err, new(*endpoint.UnreachableError))
}
