package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/test/clitest"
)

func TestEachIDIsNamed(t *testing.T) {
	node := fake.New(fake.Options{})
	app := node.AddPods(1, 1)[0].Container("app")
	root := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(root, "cgroup.controllers"), nil, 0o600))
	makeCgroup := func(name string) uint64 {
		var stat unix.Stat_t
		require.NoError(t, os.Mkdir(filepath.Join(root, name), 0o700))
		require.NoError(t, unix.Stat(filepath.Join(root, name), &stat))
		return stat.Ino
	}
	ofApp := makeCgroup("cri-containerd-" + app.ID() + ".scope")
	ofHost := makeCgroup("sshd.service")
	in := strings.NewReader(fmt.Sprintf("Attaching 1 probe...\n%d\r\n\n%d", ofApp, ofHost))
	var out strings.Builder

	require.NoError(t, run(t.Context(), options{endpoint: clitest.Serve(t, node), cgroupRoot: root}, in, &out))

	want := []string{fmt.Sprint(ofApp, ` pod="default/pod-1" container="app"`), fmt.Sprint(ofHost, " is no container's"), ""}
	assert.ElementsMatch(t, want, strings.Split(out.String(), "\n"))
}

func TestTheEndpointIsRequired(t *testing.T) {
	assert.ErrorContains(t, run(t.Context(), options{}, nil, nil), "-endpoint")
}
