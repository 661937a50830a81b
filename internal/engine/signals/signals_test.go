package signals

import (
	"errors"
	"io"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/plegkit/plegkit/internal/engine/step"
	"github.com/plegkit/plegkit/internal/fanout"
	"github.com/plegkit/plegkit/internal/runtimes"
	"github.com/plegkit/plegkit/pleg"
)

// opened returns signals whose stream has just opened.
func opened() *Signals {
	s := New(&step.Step{Now: time.Unix(1000, 0)}, &pleg.Options{Period: time.Second, MaxPeriod: 10 * time.Second}, true)
	s.Tend()
	s.Take(&News{Opened: true})
	return s
}

func pass(s *Signals, d time.Duration) {
	s.step.Begin(s.step.Now.Add(d))
	s.Tend()
}

func stopped(source Source) *News {
	return &News{Signals: []Signal{{Source: source, ContainerID: "c", Kinds: Stopped}}}
}

func TestShownBy(t *testing.T) {
	for state, want := range map[pleg.State][]Kinds{
		fanout.Absent:     {Created},
		pleg.StateCreated: {Created},
		pleg.StateUnknown: {Created},
		pleg.StateRunning: {Created, Started, Created | Started},
		pleg.StateExited:  {Created, Started, Created | Started, Stopped, Started | Stopped},
	} {
		var shown []Kinds
		for _, kinds := range []Kinds{Created, Started, Created | Started, Stopped, Started | Stopped, Deleted, Created | Other} {
			if kinds.ShownBy(state) {
				shown = append(shown, kinds)
			}
		}
		assert.Equal(t, want, shown, "state %q", state)
	}
}

func TestStreamState(t *testing.T) {
	broken := &News{Ended: errors.New("broken")}
	for name, test := range map[string]struct {
		then func(*Signals)
		want pleg.StreamState
		lost bool
	}{
		"an event proves it":       {func(s *Signals) { s.Take(stopped(FromStream)) }, pleg.StreamConnected, false},
		"so does silence":          {func(s *Signals) { pass(s, settlesAfter) }, pleg.StreamConnected, false},
		"the kernel does not":      {func(s *Signals) { s.Take(stopped(FromKernel)) }, pleg.StreamConnecting, false},
		"an overflow loses events": {func(s *Signals) { s.Take(&News{Overflowed: true}) }, pleg.StreamConnecting, true},
		"an early error":           {func(s *Signals) { s.Take(broken) }, pleg.StreamConnecting, false},
		"an early, clean end":      {func(s *Signals) { s.Take(&News{Ended: io.EOF}) }, pleg.StreamUnsupported, false},
		"Unimplemented": {
			func(s *Signals) { s.Take(&News{Ended: status.Error(codes.Unimplemented, "")}) }, pleg.StreamUnsupported, false,
		},
		"an end after it worked": {func(s *Signals) { pass(s, time.Second); s.Take(&News{Ended: io.EOF}) }, pleg.StreamLost, false},
		"a gap loses events": {
			func(s *Signals) { pass(s, time.Second); s.Take(broken); s.Take(stopped(FromStream)) }, pleg.StreamConnected, true,
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := opened()
			test.then(s)
			assert.Equal(t, test.lost, s.TakeGap())
			assert.Equal(t, test.want, s.Stream().State)
		})
	}
}

func TestReopeningBacksOff(t *testing.T) {
	s := opened()
	for _, milliseconds := range []int{100, 200, 400, 800, 1600, 3000, 3000} {
		s.Take(&News{Ended: errors.New("broken")})
		pass(s, time.Duration(milliseconds)*time.Millisecond-1)
		assert.Empty(t, s.step.Calls)
		pass(s, 1)
		assert.Equal(t, []step.Call{{Kind: step.OpenStream, ID: s.subscription.call}}, s.step.Calls)
	}
}

func TestPeriod(t *testing.T) {
	found := func(s *Signals) { s.ListFound("c", pleg.StateExited) }
	vouch := func(s *Signals) { s.SetTraits(runtimes.Traits{StreamAlwaysOn: true}) }
	for name, test := range map[string]struct {
		then   func(*Signals)
		period time.Duration
		missed uint64
	}{
		"no change earns nothing":    {func(*Signals) {}, time.Second, 0},
		"an announced change":        {func(s *Signals) { s.Take(stopped(FromStream)); found(s) }, 10 * time.Second, 0},
		"an event soon after":        {func(s *Signals) { found(s); pass(s, grace/2); s.Take(stopped(FromStream)) }, 10 * time.Second, 0},
		"a stream that is always on": {vouch, 10 * time.Second, 0},
		"... but misses a change":    {func(s *Signals) { vouch(s); found(s) }, time.Second, 1},
		"... but has ended":          {func(s *Signals) { vouch(s); s.Take(&News{Ended: io.EOF}) }, time.Second, 0},
		"no event":                   {found, time.Second, 1},
		"the kernel's signal":        {func(s *Signals) { s.Take(stopped(FromKernel)); found(s) }, time.Second, 1},
		"an event of another kind":   {func(s *Signals) { s.Take(stopped(FromStream)); s.ListFound("c", fanout.Absent) }, time.Second, 1},
		"an event that lists have long passed": {func(s *Signals) {
			s.Take(stopped(FromStream))
			pass(s, grace+1)
			s.NodeListed(s.step.Now)
			found(s)
		}, time.Second, 1},
		"a stream that has ended since": {func(s *Signals) {
			s.Take(stopped(FromStream))
			found(s)
			s.Take(&News{Ended: io.EOF})
		}, time.Second, 0},
	} {
		t.Run(name, func(t *testing.T) {
			s := opened()
			pass(s, settlesAfter)
			test.then(s)
			pass(s, grace)
			for range 5 {
				s.NodeListed(s.step.Now)
			}
			assert.Equal(t, test.period, s.Period())
			assert.Equal(t, test.missed, s.Stream().Missed)
		})
	}
}
