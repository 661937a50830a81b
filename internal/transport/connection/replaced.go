package connection

import (
	"context"
	"errors"
	"io"
	"time"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

const (
	probeTimeout = 5 * time.Second
	// http2Preface is what a gRPC client sends first. The server answers with its settings.
	http2Preface = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
)

var errReplaced = errors.New("the runtime is silent on this connection but greets a new one, so it may have been replaced")

// dropIfReplaced closes a silent socket if the address now leads to a runtime
// that answers. A stopped process keeps its sockets open, so gRPC would wait on
// that one for ever, and runtimes refuse frequent keepalive pings.
//
// Silence alone is not enough. A runtime that is frozen, or blocked on a lock,
// still owes the open calls their answers, and the stream its events.
func (c *Conn) dropIfReplaced(s *socket) {
	reads := s.reads.Load()
	if !c.greetsNewSocket(s.open) {
		return
	}
	ctx, cancel := context.WithTimeout(s.open, probeTimeout)
	defer cancel()
	// Only the reads matter: an error from the runtime is a sign of life too.
	_, _ = runtimeapi.NewRuntimeServiceClient(c).Version(ctx, &runtimeapi.VersionRequest{})
	if s.reads.Load() == reads {
		s.closeBecause(errReplaced)
	}
}

func (c *Conn) greetsNewSocket(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	conn, err := c.dial(ctx)
	if err != nil {
		return false
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	if _, err := io.WriteString(conn, http2Preface); err != nil {
		return false
	}
	_, err = conn.Read(make([]byte, 1))
	return err == nil
}
