package connection

import (
	"context"
	"net"
	"sync/atomic"
	"time"
)

// silenceLimit is how long a socket may carry nothing after a call has begun.
const silenceLimit = 5 * time.Second

// socket is a net.Conn that notices when calls go out and nothing comes back.
type socket struct {
	net.Conn
	// open ends when the socket is closed, and keeps the cause.
	open context.Context
	end  context.CancelCauseFunc

	// reads counts the reads that brought something.
	reads atomic.Uint64
	// waiting is true from the start of a call until the next such read.
	waiting atomic.Bool
	silence *time.Timer
}

// newSocket calls onSilence each time that the socket has waited for silenceLimit.
func newSocket(conn net.Conn, onSilence func(*socket)) *socket {
	s := &socket{Conn: conn}
	s.open, s.end = context.WithCancelCause(context.Background())
	s.silence = time.AfterFunc(silenceLimit, func() {
		if s.waiting.Load() && s.open.Err() == nil {
			onSilence(s)
			s.silence.Reset(silenceLimit)
		}
	})
	return s
}

func (s *socket) expectReply() {
	if s.waiting.CompareAndSwap(false, true) {
		s.silence.Reset(silenceLimit)
	}
}

func (s *socket) Read(p []byte) (int, error) {
	n, err := s.Conn.Read(p)
	if n > 0 {
		s.reads.Add(1)
		s.waiting.Store(false)
	}
	if err != nil && s.open.Err() != nil {
		err = context.Cause(s.open)
	}
	return n, err
}

func (s *socket) Close() error {
	s.end(net.ErrClosed)
	s.silence.Stop()
	return s.Conn.Close()
}

// closeBecause has the socket's reader get cause for its error.
func (s *socket) closeBecause(cause error) {
	s.end(cause)
	_ = s.Close() // It fails only if it is closed already.
}
