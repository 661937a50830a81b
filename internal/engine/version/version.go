// Package version owns what the runtime says that it is. Runtimes are upgraded in place, so
// it is asked again after anything that suggests a new connection.
package version

import (
	"time"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/internal/calls/limiter"
	"github.com/plegkit/plegkit/internal/engine/dispatch"
	"github.com/plegkit/plegkit/internal/engine/step"
	"github.com/plegkit/plegkit/internal/runtimes"
)

// lasts covers a runtime that restarts between two lists, with no stream to break.
const lasts = time.Minute

// Version is the runtime's last answer, and the call for the next.
type Version struct {
	step       *step.Step
	dispatcher *dispatch.Dispatcher
	// told is given the traits of each answer.
	told func(runtimes.Traits)

	// reply is nil until the runtime has answered.
	reply  *runtimeapi.VersionResponse
	traits runtimes.Traits

	queue dispatch.Pod
	// asking is set while a call waits or is out.
	asking bool
	dueAt  time.Time
}

// New returns the version of a runtime that has not been asked.
func New(s *step.Step, dispatcher *dispatch.Dispatcher, told func(runtimes.Traits)) *Version {
	return &Version{step: s, dispatcher: dispatcher, told: told, traits: runtimes.Of(nil)}
}

// Reply returns the last answer, or nil.
func (v *Version) Reply() *runtimeapi.VersionResponse { return v.reply }

// Traits returns what that answer implies.
func (v *Version) Traits() runtimes.Traits { return v.traits }

// Expire makes the next call due.
func (v *Version) Expire() { v.dueAt = time.Time{} }

// AskIfDue follows each sandbox list, by when a client behind a wrapper has been found.
func (v *Version) AskIfDue() {
	if !v.asking && v.step.Reached(v.dueAt) {
		v.asking = true
		v.dispatcher.Add(&v.queue, v, limiter.Change)
	}
}

// Sending is part of [dispatch.Caller].
func (v *Version) Sending() step.Call {
	return step.Call{Kind: step.ReadVersion}
}

// Stuck is part of [dispatch.Caller].
func (v *Version) Stuck() {}

// TimedOut is part of [dispatch.Caller].
func (v *Version) TimedOut(*step.StuckError) { v.asking = false }

// Answered is part of [dispatch.Caller]. If the call fails, the lists will say what is wrong.
func (v *Version) Answered(answer *step.Answer) {
	v.asking = false
	v.dueAt = v.step.Now.Add(lasts)
	if answer.Err == nil && answer.Version != nil {
		v.reply = answer.Version
		v.traits = runtimes.Of(answer.Version)
		v.told(v.traits)
	}
}
