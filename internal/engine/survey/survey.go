// Package survey names the culprit when containerd's container list is blocked from the
// start, so that no container is known. A sandbox's statistics take no container's lock, and
// they name its containers. The one whose status then hangs holds the lock.
//
// A survey only names problems: it makes no record and no event.
package survey

import (
	"time"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/internal/calls/limiter"
	"github.com/plegkit/plegkit/internal/engine/dispatch"
	"github.com/plegkit/plegkit/internal/engine/step"
	"github.com/plegkit/plegkit/internal/runtimes/reply"
	"github.com/plegkit/plegkit/pleg"
)

// pause is from one round's start to the next. It is long, as statistics are costly.
const pause = 30 * time.Second

// Survey is the probes of one stall.
type Survey struct {
	step       *step.Step
	dispatcher *dispatch.Dispatcher

	// sandboxes is from the latest list, while none has been good.
	sandboxes []*runtimeapi.PodSandbox
	nextAt    time.Time
	// otherHandlers holds the ids of those that may be a VM's or gVisor's, whose shims are slow by right.
	otherHandlers map[string]bool
	// probes holds those of this stall, in the order made, and byQuestion the same.
	probes     []*probe
	byQuestion map[question]*probe
}

type question struct {
	kind      step.CallKind
	container pleg.ContainerRef
}

// probe asks one question, once in each round. It is a [dispatch.Caller].
type probe struct {
	question
	survey *Survey
	pod    pleg.PodRef
	queue  dispatch.Pod
	// call is the latest one.
	call *dispatch.Call
	// problem is set from a call that is stuck until one answers.
	problem *pleg.Problem
}

// New returns a survey that has found nothing.
func New(s *step.Step, dispatcher *dispatch.Dispatcher) *Survey {
	return &Survey{step: s, dispatcher: dispatcher, byQuestion: map[question]*probe{}}
}

// SetSandboxes gives the sandboxes to ask. With none, nothing is asked.
func (s *Survey) SetSandboxes(sandboxes []*runtimeapi.PodSandbox) { s.sandboxes = sandboxes }

// Tend surveys while the list is blocked, and forgets all once it is not.
func (s *Survey) Tend(blocked bool) {
	if !blocked {
		s.end()
		return
	}
	if s.step.Reached(s.nextAt) {
		s.nextAt = s.step.Now.Add(pause)
		s.beginRound()
	}
	s.step.WakeAt(s.nextAt)
}

func (s *Survey) beginRound() {
	s.otherHandlers = map[string]bool{}
	for _, sandbox := range s.sandboxes {
		s.otherHandlers[sandbox.GetId()] = sandbox.GetRuntimeHandler() != ""
		if sandbox.GetId() != "" && reply.SandboxState(sandbox.GetState()) == pleg.StateRunning {
			s.ask(step.ReadStats, reply.PodOfSandbox(sandbox), pleg.ContainerRef{ID: sandbox.GetId(), Sandbox: true})
		}
	}
}

func (s *Survey) end() {
	for _, p := range s.probes {
		s.dispatcher.Cancel(p.call)
		p.endProblem()
	}
	s.probes = nil
	clear(s.byQuestion)
}

func (s *Survey) ask(kind step.CallKind, pod pleg.PodRef, container pleg.ContainerRef) {
	asked := question{kind: kind, container: container}
	p := s.byQuestion[asked]
	if p == nil {
		p = &probe{question: asked, survey: s, pod: pod}
		s.byQuestion[asked] = p
		s.probes = append(s.probes, p)
	}
	// A call that ignores its cancellation is not joined by another.
	if p.call == nil || p.call.State == limiter.Ended {
		p.call = s.dispatcher.Add(&p.queue, p, limiter.Routine)
	}
}

// Problems returns what the survey has found.
func (s *Survey) Problems() (problems []pleg.Problem) {
	for _, p := range s.probes {
		if p.problem != nil {
			problems = append(problems, *p.problem)
		}
	}
	return problems
}

func (p *probe) Sending() step.Call {
	return step.Call{Kind: p.kind, Pod: p.pod, Container: p.container, NoHook: true}
}

func (p *probe) Stuck() {
	switch p.kind {
	case step.ReadStats:
		// An empty sandbox's statistics wait for every shim. Its verbose status waits only for its own.
		p.survey.ask(step.ReadProcess, p.pod, p.container)
	case step.ReadProcess:
		p.beginProblem(pleg.ReasonShimStuck, pleg.CallListContainerStats)
	default:
		p.beginProblem(pleg.ReasonStatusStuck, pleg.CallContainerStatus)
	}
}

func (p *probe) TimedOut(*step.StuckError) {}

func (p *probe) Answered(answer *step.Answer) {
	if p.kind == step.ReadProcess && answer.Err != nil && p.survey.dispatcher.WasSlow(p.call) {
		// containerd itself gives up on a stuck shim.
		p.beginProblem(pleg.ReasonShimStuck, pleg.CallListContainerStats)
		return
	}
	p.endProblem()
	if shim := p.survey.byQuestion[question{kind: step.ReadProcess, container: p.container}]; shim != nil {
		shim.endProblem()
	}
	for _, stats := range answer.Stats {
		if pod, container := reply.SubjectOfStats(stats, p.pod); container.ID != "" {
			p.survey.ask(step.Inspect, pod, container)
		}
	}
}

func (p *probe) beginProblem(reason pleg.Reason, call pleg.Call) {
	if p.problem != nil || p.survey.otherHandlers[p.container.ID] {
		return
	}
	s := p.survey.step
	err := &pleg.InspectError{Pod: p.pod, Container: p.container, Call: call, Age: s.Now.Sub(p.call.SentAt), Err: pleg.ErrStuck}
	p.problem = &pleg.Problem{Reason: reason, Since: p.call.SentAt, Pod: p.pod, Container: p.container, Call: call, Err: err}
	s.ProblemsChanged = true
	s.Log(step.Log{Err: err, Message: "The shims show a problem", Keys: []any{"reason", reason, "containerID", p.container.ID}})
}

func (p *probe) endProblem() {
	if p.problem != nil {
		p.problem = nil
		p.survey.step.ProblemsChanged = true
	}
}
