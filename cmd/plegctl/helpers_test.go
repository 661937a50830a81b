package main

import (
	"context"
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/plegkit/plegkit/test/clitest"
)

const (
	hostileName  = "\x1b[2J\n\u202e<b>\t"
	hostileShown = `\x1b[2J\n\u202e<b>\t`
)

// session is one run of plegctl, in this process. Its finder is the zero one, so
// it never looks at the machine's config or sockets.
type session struct {
	stdout, stderr clitest.Output
	code           int
}

func (s *session) run(ctx context.Context, args ...string) *session {
	s.code = run(ctx, args, system{stdout: &s.stdout, stderr: &s.stderr})
	return s
}

func plegctl(t *testing.T, args ...string) *session {
	return new(session).run(t.Context(), args...)
}

// plegctlFor interrupts the command after a time.
func plegctlFor(t *testing.T, d time.Duration, args ...string) *session {
	ctx, cancel := context.WithTimeout(t.Context(), d)
	defer cancel()
	return new(session).run(ctx, args...)
}

// startPlegctl interrupts the command when the test ends.
func startPlegctl(t *testing.T, args ...string) *session {
	s := new(session)
	done := make(chan struct{})
	go func() {
		defer close(done)
		s.run(t.Context(), args...)
	}()
	t.Cleanup(func() {
		<-done
		require.Equal(t, exitOK, s.code, s.stderr.String())
	})
	return s
}

func (s *session) firstLine() string {
	line, _, _ := strings.Cut(s.stdout.String(), "\n")
	return line
}

func decode(t *testing.T, text string) (object map[string]any) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(text), &object), text)
	return object
}

type writerFunc func(p []byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }
