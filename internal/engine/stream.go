package engine

import (
	"fmt"
	"time"

	"github.com/plegkit/plegkit/internal/reply"
	"github.com/plegkit/plegkit/pleg"
)

const (
	minStreamBackoff = 100 * time.Millisecond
	maxStreamBackoff = 3 * time.Second
	// No runtime acknowledges a subscription. One that has no stream says so
	// sooner than this, so silence for this long means that it works.
	streamSettlesAfter = 500 * time.Millisecond
)

// stream is the connection to the runtime's event stream, retried forever.
type stream struct {
	pleg.StreamReport
	// requested is set from OpenStream until that stream has ended.
	requested bool
	openedAt  time.Time
	reopenAt  time.Time
	backoff   time.Duration
}

func (m *Machine) tendStream() {
	s := &m.stream
	if !m.config.Evented {
		return
	}
	if s.Since.IsZero() {
		s.Since = m.now
	}
	switch {
	case !s.requested && m.due(s.reopenAt):
		s.requested = true
		m.out.Calls.OpenStream()
	case !s.openedAt.IsZero() && s.State != pleg.StreamConnected && m.due(s.openedAt.Add(streamSettlesAfter)):
		m.streamConnected()
	}
}

func (m *Machine) takeStreamNews(news StreamNews) {
	if news.Opened {
		m.stream.openedAt = m.now
	}
	if len(news.Hints) > 0 && m.stream.State != pleg.StreamConnected {
		m.streamConnected()
	}
	for _, hint := range news.Hints {
		m.takeHint(hint)
	}
	if news.Overflowed {
		m.relistNode()
	}
	if news.Ended != nil {
		m.streamEnded(news.Ended)
	}
}

func (m *Machine) streamConnected() {
	s := &m.stream
	if s.State == pleg.StreamLost {
		m.relistNode()
	} else {
		m.logger.V(2).Info("The event stream is connected")
	}
	s.State, s.Since, s.Err = pleg.StreamConnected, m.now, nil
	s.Connections++
	notify(m.out.Observer.StreamChanged, s.StreamReport)
}

func (m *Machine) streamEnded(err error) {
	s := &m.stream
	worked := s.State == pleg.StreamConnected
	// A stream that breaks right after each event must back off too.
	if worked && m.now.Sub(s.openedAt) >= maxStreamBackoff {
		s.backoff = 0
	}
	s.backoff = min(max(2*s.backoff, minStreamBackoff), maxStreamBackoff)
	s.requested, s.openedAt, s.reopenAt = false, time.Time{}, m.now.Add(s.backoff)
	s.Err = fmt.Errorf("%s: %w", pleg.CallGetContainerEvents, err)
	m.resetPeriod()

	switch {
	case !reply.StreamUnsupported(err, worked):
		s.Failures++
		if worked {
			s.State, s.Since = pleg.StreamLost, m.now
		}
	case s.State != pleg.StreamUnsupported:
		s.State, s.Since = pleg.StreamUnsupported, m.now
		m.logger.Info("The runtime has no event stream; polling instead", "period", m.config.Period, "cause", err)
	}
	notify(m.out.Observer.StreamChanged, s.StreamReport)
}
