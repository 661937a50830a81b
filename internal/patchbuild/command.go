package patchbuild

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"
)

// interruptGrace is how long an interrupted program has before it is killed.
const interruptGrace = 10 * time.Second

// Command returns the standard output of a program, even one that fails.
func Command(ctx context.Context, dir, name string, args ...string) ([]byte, error) {
	return commandWithEnv(ctx, dir, nil, name, args...)
}

func commandWithEnv(ctx context.Context, dir string, env []string, name string, args ...string) ([]byte, error) {
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Dir = dir
	// An interrupt lets go remove its temporary files.
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	cmd.WaitDelay = interruptGrace
	// Inside some other repository, git apply would skip the patch without a word.
	cmd.Env = append(cmd.Environ(), "GOWORK=off", "GIT_DIR="+os.DevNull)
	cmd.Env = append(cmd.Env, env...)
	var stderr strings.Builder
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		return stdout, fmt.Errorf("%s %s: %w\n%s", name, args[0], err, strings.TrimSpace(stderr.String()))
	}
	return stdout, nil
}
