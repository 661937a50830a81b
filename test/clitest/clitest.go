// Package clitest helps to test the commands and examples against real sockets,
// in real time.
package clitest

import (
	"context"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/plegkit/plegkit/fake"
)

// Eventually waits for a condition, for as long as a loaded machine may need.
func Eventually(t *testing.T, condition func() bool, msgAndArgs ...any) {
	t.Helper()
	require.Eventually(t, condition, time.Minute, 10*time.Millisecond, msgAndArgs...)
}

// SocketPath returns a free path that, unlike one in t.TempDir, is short enough
// for a Unix socket.
func SocketPath(t testing.TB) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "pleg") //nolint:usetesting // See above.
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, os.RemoveAll(dir)) })
	return filepath.Join(dir, "cri.sock")
}

// Serve serves the runtime until the test ends, and returns its endpoint.
func Serve(t testing.TB, runtime *fake.Runtime) string {
	t.Helper()
	server, err := runtime.Listen(SocketPath(t))
	require.NoError(t, err)
	t.Cleanup(server.Close)
	return server.Endpoint()
}

// Go runs a program until the test ends, and expects no error from it.
func Go(t *testing.T, run func(ctx context.Context) error) {
	t.Helper()
	done := make(chan error, 1)
	go func() { done <- run(t.Context()) }()
	t.Cleanup(func() { assert.NoError(t, <-done) })
}

// Get returns the status and the body of a page.
func Get(t *testing.T, url string) (int, string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	require.NoError(t, err)
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer func() { assert.NoError(t, response.Body.Close()) }()
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return response.StatusCode, string(body)
}

// Output is what a program has written so far. It is safe for concurrent use.
type Output struct {
	mu   sync.Mutex
	text strings.Builder
}

func (o *Output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *Output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

// Await waits for text that matches a regular expression, and returns it.
func (o *Output) Await(t *testing.T, pattern string) string {
	t.Helper()
	re := regexp.MustCompile(pattern)
	Eventually(t, func() bool { return re.MatchString(o.String()) }, "no %q in:\n%s", pattern, o)
	return re.FindString(o.String())
}
