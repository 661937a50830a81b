package connection

import (
	"context"
	"errors"
	"io"
	"time"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

const (
	probes        = 5
	greetTimeout  = 5 * time.Second
	answerTimeout = time.Second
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
	// A runtime that is starved of CPU may greet and then stand still. It would not greet
	// again and again, and never get to the older socket.
	for range probes {
		if !c.greetsNewSocket(s.open) {
			return
		}
		c.askVersion(s.open)
		if s.reads.Load() != reads {
			return
		}
	}
	s.closeBecause(errReplaced)
}

// askVersion is for the reads alone: an error from the runtime is a sign of life too.
func (c *Conn) askVersion(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	_, _ = runtimeapi.NewRuntimeServiceClient(c).Version(ctx, &runtimeapi.VersionRequest{})
}

func (c *Conn) greetsNewSocket(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, greetTimeout)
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
