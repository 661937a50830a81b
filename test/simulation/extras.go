package simulation

import (
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/internal/engine/step"
	"github.com/plegkit/plegkit/internal/runtimes/reply"
	"github.com/plegkit/plegkit/internal/times"
	"github.com/plegkit/plegkit/pleg"
)

// This file answers the calls that make no event: the version, PIDs and a survey's.

var errNoMethod = status.Error(codes.Unimplemented, "the Runtime has no such method")

func (s *sim) startExtra(request step.Call) {
	extra := &call{id: request.ID, kind: request.Kind, sent: s.moment()}
	s.checkBudget()
	s.runtime.calls[request.ID] = extra
	s.log("", "call %d of kind %d about %q", request.ID, request.Kind, request.Container.ID)

	answer := step.Answer{ID: request.ID}
	heldUntil := s.now
	read := func() {}
	item := s.node.byID[request.Container.ID]
	switch {
	case request.Kind == step.ReadVersion && s.runtime.version == nil:
		// That call never reaches the runtime.
		answer.Err = errNoMethod
	case request.Kind == step.ReadVersion:
		heldUntil = s.versionHeldUntil()
		answer.Version = s.runtime.version
	case request.Kind == step.ReadStats:
		s.checkSurveyMayAsk()
		read = func() { answer.Stats = statsOf(item.pod) }
	case request.Kind == step.Inspect || item.sandbox:
		s.checkSurveyMayAsk()
		heldUntil, answer.Err = s.itemFault(item, extra)
	default:
		s.checkPIDMayBeAsked(item, request.Reader)
		heldUntil, answer.Err = s.itemFault(item, extra)
		heldUntil = times.Later(heldUntil, s.runtime.verboseHangsUntil)
		read = func() { answer.Process = item.process() }
	}
	s.serve(extra, heldUntil, read, func() {
		if answer.Err == nil && s.down() {
			answer.Err = errUnavailable
		}
		s.endExtra(extra, answer)
	})
}

func (s *sim) versionHeldUntil() time.Time {
	if s.storm == nil || s.storm.weather != wholeQueue || !s.now.Before(s.storm.ends) {
		return s.now
	}
	return s.storm.enqueue(s)
}

func (s *sim) endExtra(extra *call, answer step.Answer) {
	extra.returned = true
	if extra.kind == step.ReadProcess && answer.Err != nil {
		s.runtime.callFailed = true
	}
	s.inputs.Answers = append(s.inputs.Answers, answer)
	s.poke()
}

func statsOf(pod *pod) (stats []*runtimeapi.ContainerStats) {
	for _, item := range pod.live() {
		if !item.sandbox {
			attributes := &runtimeapi.ContainerAttributes{Id: item.id, Labels: map[string]string{reply.PodUIDLabel: pod.uid}}
			stats = append(stats, &runtimeapi.ContainerStats{Attributes: attributes})
		}
	}
	return stats
}

// process is what a verbose status says.
func (i *item) process() *pleg.Process {
	if i.stage != running {
		return &pleg.Process{}
	}
	return &pleg.Process{PID: i.pid}
}
