package survey

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/plegkit/plegkit/internal/engine/records"
	"github.com/plegkit/plegkit/internal/engine/step"
	"github.com/plegkit/plegkit/pleg"
)

func newSurvey() *Survey { return New(&step.Step{Now: time.Unix(1000, 0)}, records.New()) }

// tendAfter returns the calls of a step that comes after d.
func (s *Survey) tendAfter(d time.Duration, blocked bool) []step.Call {
	s.step.Begin(s.step.Now.Add(d))
	s.Tend(blocked)
	return s.step.Calls
}

func (s *Survey) find(id step.CallID) {
	s.Take(Result{ID: id, Problems: []pleg.Problem{{Container: pleg.ContainerRef{ID: "culprit"}, Since: s.step.Now}}})
}

func TestSurveysAreFewAndAProblemKeepsItsAge(t *testing.T) {
	s := newSurvey()
	began := s.step.Now
	require.Empty(t, s.tendAfter(0, false))
	first := s.tendAfter(0, true)[0]
	s.find(first.ID)
	require.Empty(t, s.tendAfter(pause-1, true))
	second := s.tendAfter(1, true)[0]
	require.Empty(t, s.tendAfter(time.Hour, true), "one is out")
	s.find(second.ID)

	require.Len(t, s.Problems(), 1)
	assert.Equal(t, began, s.Problems()[0].Since)
}

func TestAListEndsTheSurveyAndItsProblems(t *testing.T) {
	s := newSurvey()
	s.find(s.tendAfter(0, true)[0].ID)
	out := s.tendAfter(pause, true)[0]

	assert.Equal(t, []step.Call{{Kind: step.Cancel, ID: out.ID}}, s.tendAfter(0, false))
	assert.True(t, s.step.ProblemsChanged)
	s.find(out.ID)
	assert.Empty(t, s.Problems())
}
