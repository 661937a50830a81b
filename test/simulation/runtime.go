package simulation

import (
	"context"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/internal/engine"
	"github.com/plegkit/plegkit/internal/engine/lists"
	"github.com/plegkit/plegkit/internal/engine/step"
	"github.com/plegkit/plegkit/internal/runtimes"
	"github.com/plegkit/plegkit/internal/times"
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
	// version is nil for a Runtime that cannot be asked.
	version *runtimeapi.VersionResponse
	traits  runtimes.Traits
	// calls holds each until the engine is told of its end.
	calls map[step.CallID]*call

	downUntil         time.Time
	blockedUntil      time.Time
	statusesHangUntil time.Time
	verboseHangsUntil time.Time
	// Until slowUntil, a call takes up to slowest.
	slowUntil time.Time
	slowest   time.Duration
	// statusesTake is added to each status.
	statusesTake time.Duration
	// nodeListTakes is nil unless lists of the node are slow.
	nodeListTakes func() time.Duration
	// callFailed is set once the engine may be backing off.
	callFailed bool
}

type call struct {
	id   step.CallID
	kind step.CallKind
	sent moment
	// item is set for a status that may make an event.
	item *item
	// podUID is set for a list of one pod.
	podUID  string
	verbose bool

	// deaf calls ignore their cancellation.
	deaf      bool
	cancelled bool
	returned  bool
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
	switch {
	case call.Kind == step.List:
		s.startList(call.ID, call.Pod.UID)
	case call.Kind == step.Inspect && !call.NoHook:
		s.startInspection(call)
	case call.Kind == step.Watch:
		s.startWatch(call)
	case call.Kind == step.OpenStream:
		s.openStream(call.ID)
	case call.Kind != step.Cancel:
		s.startExtra(call)
	case call.ID == s.stream.call:
		s.breakStream(context.Canceled)
	case s.kernel.watches[call.ID] != nil:
		s.cancelWatch(call.ID)
	default:
		s.cancel(call.ID)
	}
}

func (s *sim) startList(id step.CallID, podUID string) {
	list := &call{id: id, kind: step.List, sent: s.moment(), podUID: podUID, deaf: s.chance(0.2)}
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
		s.inputs.SandboxLists = append(s.inputs.SandboxLists, engine.SandboxList{ID: id, Sandboxes: result.Sandboxes})
		s.poke()
		heldUntil := s.runtime.blockedUntil
		if podUID == "" && s.runtime.nodeListTakes != nil {
			heldUntil = s.now.Add(s.runtime.nodeListTakes())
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

func (s *sim) startInspection(request step.Call) {
	item := s.node.byID[request.Container.ID]
	inspection := &call{id: request.ID, kind: step.Inspect, sent: s.moment(), item: item, verbose: request.Verbose}
	s.checkInspectionMayStart(inspection)
	s.runtime.calls[request.ID] = inspection
	item.uncancelled = inspection
	s.expectStuckError(inspection)
	s.expectCancelled(inspection)
	s.log(item.pod.uid, "call %d inspects %s (verbose %t)", request.ID, item.id, request.Verbose)

	answer := step.Answer{ID: request.ID}
	var heldUntil time.Time
	heldUntil, answer.Err = s.itemFault(item, inspection)
	if !item.sandbox {
		heldUntil = times.Later(heldUntil, s.runtime.statusesHangUntil)
	}
	if request.Verbose {
		s.tally["verbose statuses"]++
		heldUntil = times.Later(heldUntil, s.runtime.verboseHangsUntil)
	}
	heldUntil = heldUntil.Add(s.runtime.statusesTake)
	s.serve(inspection, heldUntil, func() { s.readStatus(inspection, &answer) }, func() { s.endInspection(inspection, answer) })
}

// itemFault says until when the item's own fault, or the weather, holds a call about it,
// and how that then fails.
func (s *sim) itemFault(item *item, held *call) (until time.Time, err error) {
	switch fault := item.fault; {
	case fault != nil && fault.until.After(s.now) && fault.fails:
		return s.now, errBroken
	case fault != nil && fault.until.After(s.now):
		held.deaf = fault.deaf
		return fault.until, nil
	case s.storm != nil:
		return s.storm.hold(s, item)
	default:
		return s.now, nil
	}
}

// readStatus makes no two statuses equal, so that the oracle can tell which one is cached.
func (s *sim) readStatus(inspection *call, answer *step.Answer) {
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
		if inspection.verbose {
			answer.Process = item.process()
		}
		s.oracle.origins[answer.Container] = origin
	}
}

func (s *sim) endInspection(inspection *call, answer step.Answer) {
	item := inspection.item
	inspection.returned = true
	if answer.Err != nil && status.Code(answer.Err) != codes.NotFound {
		item.lastFailure = s.now
		s.runtime.callFailed = true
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
		s.oracle.cancelledAt = s.now
	}
	if call.item != nil && call.item.uncancelled == call {
		call.item.uncancelled = nil
	}
	s.tally["cancelled calls"]++
	if call.kind == step.ReadProcess {
		s.runtime.callFailed = true
	}
	if call.deaf {
		return
	}
	s.after(s.upTo(usualLatency), func() {
		switch {
		case call.returned:
		case call.kind == step.List:
			s.endList(call, lists.Result{ID: id, Err: context.Canceled})
		case call.item == nil:
			s.endExtra(call, step.Answer{ID: id, Err: context.Canceled})
		default:
			s.endInspection(call, step.Answer{ID: id, Err: context.Canceled})
		}
	})
}
