package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/plegkit/plegkit/cmd/plegctl/internal/endpoint"
	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/test/clitest"
)

func assertOneLine(t *testing.T, s *session, code int, pattern string) {
	t.Helper()
	assert.Equal(t, code, s.code, pattern)
	assert.Regexp(t, "^plegctl: .*"+pattern+".*\n$", s.stderr.String())
	assert.Empty(t, s.stdout.String())
}

func TestWrongUsageGetsOneLineAndExit2(t *testing.T) {
	absent := filepath.Join(t.TempDir(), "absent")
	for pattern, args := range map[string][]string{
		`unknown command "wach".*plegctl --help`:        {"wach"},
		`unknown command "now".*doctor --help`:          {"doctor", "now"},
		`unknown flag: --mod.*watch --help`:             {"watch", "--mod", "relist"},
		`unknown flag: --\\x1b`:                         {"watch", "--\x1b"},
		`"fast".*use evented or relist`:                 {"watch", "--mode", "fast"},
		`"yaml".*use table or json`:                     {"doctor", "-o", "yaml"},
		`--selector: .*app in`:                          {"watch", "--demo", "-l", "app in (a"},
		`--pod "shop/" is neither`:                      {"watch", "--demo", "--pod", "shop/"},
		`--pod and --namespace name different`:          {"watch", "--demo", "--pod", "shop/db", "-n", "bank"},
		`needs an argument`:                             {"doctor", "-r"},
		`--listen "9464".*127.0.0.1:9464`:               {"watch", "--demo", "--listen", "9464"},
		`--listen "127.0.0.1:99999"`:                    {"watch", "--demo", "--listen", "127.0.0.1:99999"},
		`--demo uses no real runtime`:                   {"doctor", "--demo", "-r", absent},
		`--quiet prints a line`:                         {"doctor", "--demo", "-q", "-o", "json"},
		`--runtime-endpoint: .*only local sockets`:      {"doctor", "-r", "ftp:x"},
		`config file .*absent.*pass --runtime-endpoint`: {"watch", "--config", absent},
	} {
		assertOneLine(t, plegctl(t, args...), exitUsage, pattern)
	}
}

func TestNoRuntimeGetsCauseAndRemedy(t *testing.T) {
	file := clitest.SocketPath(t)
	require.NoError(t, os.WriteFile(file, nil, 0o600))

	for _, test := range []struct{ address, cause, remedy string }{
		{"", "no container runtime found", "--demo"},
		{"unix://" + clitest.SocketPath(t), "no socket at", "tart the runtime"},
		{file, "is not a socket", "--runtime-endpoint"},
		{clitest.ServeWithoutCRI(t), "does not serve CRI v1", "disabled_plugins"},
	} {
		assertOneLine(t, plegctl(t, "watch", "-r", test.address), exitProblem, test.cause+".*; .*"+test.remedy)

		doctor := plegctl(t, "doctor", "-r", test.address)
		assert.Equal(t, exitProblem, doctor.code)
		assert.Regexp(t, "^ListFailing: .{1,67}$", doctor.firstLine())
		assert.Regexp(t, "(?s)"+test.cause+".*What to try next:.*"+test.remedy, doctor.stdout.String())
		assert.Equal(t, false, decode(t, plegctl(t, "doctor", "-o", "json", "-r", test.address).stdout.String())["ok"])
	}
}

func TestFindsTheRuntimeByABarePathInTheConfig(t *testing.T) {
	socket := clitest.Serve(t, fake.New(fake.Options{}))[len("unix://"):]
	config := filepath.Join(t.TempDir(), "crictl.yaml")
	require.NoError(t, os.WriteFile(config, []byte("\ufeffruntime-endpoint: '"+socket+"' # ours\r\n"), 0o600))

	var out clitest.Output
	code := run(t.Context(), []string{"doctor"}, system{&out, &out, endpoint.Finder{ConfigFiles: []string{config}}})

	assert.Equal(t, exitOK, code, out.String())
	assert.Contains(t, out.String(), socket)
}

func TestHelp(t *testing.T) {
	for _, args := range [][]string{nil, {"--help"}, {"help", "watch"}, {"--version"}} {
		s := plegctl(t, args...)
		assert.Equal(t, exitOK, s.code, args)
		assert.Contains(t, s.stdout.String(), "plegctl")
	}
}
