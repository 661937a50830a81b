package main

import (
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/test/clitest"
)

// pinFile returns a path that stays with the file after its deletion, as a mount
// of it does. Unlike a mount, it needs no root.
func pinFile(t *testing.T, path string) string {
	file, err := os.OpenFile(path, unix.O_PATH, 0)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, file.Close()) })
	return fmt.Sprintf("/proc/self/fd/%d", file.Fd())
}

func TestTheAdviceNamesAMountOfTheSocketFile(t *testing.T) {
	t.Parallel()
	node, path := fake.New(fake.Options{}), clitest.SocketPath(t)
	first, err := node.Listen(path)
	require.NoError(t, err)
	defer first.Close()
	mounted := pinFile(t, path)
	running := startPlegctl(t, "watch", "-r", mounted)
	running.stdout.Await(t, `\[Healthy\]`)

	first.Close()
	second, err := node.Listen(path)
	require.NoError(t, err)
	defer second.Close()

	running.stderr.Await(t, "mounted as a file.*mount its directory")
	assertOneLine(t, plegctl(t, "watch", "-r", mounted), exitProblem, "is a mount of a socket file.*; mount the socket's directory")
	doctor := plegctl(t, "doctor", "-r", mounted)
	assert.Equal(t, exitProblem, doctor.code)
	assert.Contains(t, doctor.stdout.String(), "Mount the socket's directory")
	assert.NotContains(t, doctor.stdout.String(), "Start the runtime")
}
