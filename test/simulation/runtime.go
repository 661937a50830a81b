package simulation

import (
	"context"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/internal/engine/inspections"
	"github.com/plegkit/plegkit/internal/engine/lists"
	"github.com/plegkit/plegkit/internal/engine/step"
	"github.com/plegkit/plegkit/pleg"
)

const usualLatency = 4 * time.Millisecond

var (
	errUnavailable = status.Error(codes.Unavailable, "the runtime is down")
	errNotFound    = status.Error(codes.NotFound, "no such id")
	errBroken      = status.Error(codes.Internal, "the status is broken")
)

// runtime answers the engine's calls from the node, as late and as badly as the
// faults say.
type runtime struct {
	calls map[step.CallID]*call

	downUntil, blockedUntil, statusesHangUntil, slowUntil time.Time
	slowest                                               time.Duration
	nodeListsTake                                         time.Duration
	statusFailed                                          bool
}

type call struct {
	id   step.CallID
	sent moment
	// item is nil for a list, and podUID empty for a list of the node.
	item   *item
	podUID string

	deaf, cancelled, returned bool
}

func (s *sim) latency() time.Duration {
	if left := s.runtime.slowUntil.Sub(s.now); left > 0 {
		return s.upTo(min(s.runtime.slowest, left) + usualLatency)
	}
	return s.upTo(usualLatency)
}

// serve reads the node at some moment within the call and replies at its end, so
// that an answer can be stale by the time it arrives.
func (s *sim) serve(call *call, heldUntil time.Time, read, reply func()) {
	took := max(0, heldUntil.Sub(s.now)) + s.latency()
	s.after(pick(s, []time.Duration{0, took / 2, took}), read)
	s.after(took, func() {
		if !call.returned {
			reply()
		}
	})
}

func (s *sim) down() bool { return s.runtime.downUntil.After(s.now) }

func (s *sim) do(call step.Call) {
	switch call.Kind {
	case step.List:
		s.startList(call.ID, call.Pod.UID)
	case step.Inspect:
		s.startInspection(call.ID, call.Container)
	case step.Cancel:
		if !s.cancelWatch(call.ID) {
			s.cancel(call.ID)
		}
	case step.Watch:
		s.startWatch(call.ID, call.Container)
	case step.Survey:
		s.fail(doNoHarm, "", "the shims of a runtime that gave no version are asked")
	case step.OpenStream:
		s.openStream()
	}
}

func (s *sim) startList(id step.CallID, podUID string) {
	list := &call{id: id, sent: s.moment(), podUID: podUID, deaf: s.chance(0.2)}
	s.checkListMayStart(list)
	s.runtime.calls[id] = list
	if podUID != "" {
		s.tally["pod lists"]++
	}
	s.log(podUID, "list %d starts", id)

	result := lists.Result{ID: id}
	read := func(sandboxes bool) func() {
		return func() {
			if s.down() {
				result.Err = errUnavailable
			}
			items := s.node.items
			if podUID != "" {
				items = s.podByUID(podUID).items
			}
			for _, item := range items {
				hidden := podUID != "" && sandboxes && item.pod.unlabelled
				switch {
				case hidden || item.stage == gone || item.sandbox != sandboxes:
				case sandboxes:
					result.Sandboxes = append(result.Sandboxes, item.listedSandbox)
				default:
					result.Containers = append(result.Containers, item.listedContainer)
				}
			}
		}
	}
	s.serve(list, s.now, read(true), func() {
		if result.Err != nil {
			s.endList(list, lists.Result{ID: id, Err: result.Err})
			return
		}
		s.inputs.SandboxesListed = append(s.inputs.SandboxesListed, id)
		s.poke()
		heldUntil := s.runtime.blockedUntil
		if podUID == "" && s.runtime.nodeListsTake > 0 {
			heldUntil = s.now.Add(s.runtime.nodeListsTake)
		}
		s.serve(list, heldUntil, read(false), func() { s.endList(list, result) })
	})
}

func (s *sim) endList(list *call, result lists.Result) {
	list.returned = true
	s.log(list.podUID, "list %d ends: %d sandboxes, %d containers, error %v", list.id, len(result.Sandboxes), len(result.Containers), result.Err)
	s.inputs.Lists = append(s.inputs.Lists, result)
	s.poke()
}

func (s *sim) startInspection(id step.CallID, container pleg.ContainerRef) {
	item := s.node.byID[container.ID]
	inspection := &call{id: id, sent: s.moment(), item: item}
	s.checkInspectionMayStart(inspection)
	s.runtime.calls[id], item.uncancelled = inspection, inspection
	s.expectStuckError(inspection)
	s.log(item.pod.uid, "call %d inspects %s", id, item.id)

	answer := inspections.Answer{ID: id}
	heldUntil := s.now
	if !item.sandbox {
		heldUntil = s.runtime.statusesHangUntil
	}
	if s.storm != nil {
		var fails bool
		if heldUntil, fails = s.storm.hold(s, item); fails {
			answer.Err = errBroken
		}
	}
	if fault := item.fault; fault != nil && fault.until.After(s.now) {
		if fault.fails {
			answer.Err = errBroken
		} else {
			heldUntil, inspection.deaf = fault.until, fault.deaf
		}
	}
	s.serve(inspection, heldUntil, func() { s.readStatus(inspection, &answer) }, func() { s.endInspection(inspection, answer) })
}

// readStatus makes no two statuses equal, so that the oracle can tell which one is cached.
func (s *sim) readStatus(inspection *call, answer *inspections.Answer) {
	item := inspection.item
	origin := origin{sent: inspection.sent, stage: item.stage}
	switch {
	case answer.Err != nil:
	case s.down():
		answer.Err = errUnavailable
	case item.stage == gone:
		s.tally["not found"]++
		answer.Err = errNotFound
	case item.sandbox:
		answer.Sandbox = &runtimeapi.PodSandboxStatus{Id: item.id, State: item.sandboxState(), CreatedAt: int64(inspection.id)}
		if s.storm != nil || s.chance(0.98) {
			answer.Sandbox.Network = &runtimeapi.PodSandboxNetworkStatus{Ip: "10.0.0.1"}
		}
		s.oracle.origins[answer.Sandbox] = origin
	default:
		answer.Container = &runtimeapi.ContainerStatus{Id: item.id, State: item.containerState(), CreatedAt: int64(inspection.id)}
		// Storms count calls, so they have nothing to recheck.
		if s.storm == nil {
			answer.Container.ExitCode = pick(s, []int32{0, 0, 0, 137})
		} else if item.stage == exited {
			answer.Container.FinishedAt = s.start.UnixNano()
		}
		s.oracle.origins[answer.Container] = origin
	}
}

func (s *sim) endInspection(inspection *call, answer inspections.Answer) {
	item := inspection.item
	inspection.returned = true
	if answer.Err != nil && status.Code(answer.Err) != codes.NotFound {
		item.lastFailure, s.runtime.statusFailed = s.now, true
	}
	if s.now.Sub(inspection.sent.at) > inspectTimeout && answer.Err == nil {
		s.tally["late answers"]++
	}
	s.log(item.pod.uid, "call %d of %s ends: error %v", inspection.id, item.id, answer.Err)
	s.inputs.Answers = append(s.inputs.Answers, answer)
	s.poke()
}

func (s *sim) cancel(id step.CallID) {
	call := s.runtime.calls[id]
	call.cancelled = true
	if call.item != nil {
		call.item.uncancelled = nil
	}
	s.tally["cancelled calls"]++
	if call.deaf {
		return
	}
	s.after(s.upTo(usualLatency), func() {
		switch {
		case call.returned:
		case call.item == nil:
			s.endList(call, lists.Result{ID: id, Err: context.Canceled})
		default:
			s.endInspection(call, inspections.Answer{ID: id, Err: context.Canceled})
		}
	})
}
