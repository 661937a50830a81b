package simulation

import (
	"errors"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/plegkit/plegkit/internal/engine"
	"github.com/plegkit/plegkit/internal/times"
	"github.com/plegkit/plegkit/pleg"
)

// This file checks what must never happen. oracle_progress.go checks what must.

// The guarantees, by their names in the documentation.
const (
	isolation         = "Isolation"
	kubeletEvents     = "The kubelet's events"
	cacheBeforeEvent  = "Cache before event"
	honestFreshness   = "Honest freshness"
	stuckPodAnswers   = "A stuck pod answers"
	convergence       = "Convergence"
	noSilentLoss      = "No silent loss, no back-pressure"
	doNoHarm          = "Do no harm to the runtime"
	nothingLeftBehind = "Nothing left behind"
	healthRules       = "Health"
	agentRules        = "Handlers and lookups"
)

type oracle struct {
	// origins holds, for each status that the runtime made, where it came from.
	origins map[any]origin
	// nodeListedAt is the start of the last good node list that the engine was given.
	nodeListedAt time.Time
	// These are when it was last given a container's status, and a sandbox's.
	containerAnsweredAt, sandboxAnsweredAt time.Time
	// bestKnown holds the statuses that a reader was given without their being fresh.
	bestKnown  map[*pleg.PodStatus]*reader
	listStarts []time.Time
	// slowAnswerAt is when the engine was last given an answer that shows a queue.
	slowAnswerAt time.Time
	// newestStatusSentAt is when the newest status that it has been given was asked for.
	newestStatusSentAt time.Time
	// cancelledAt is when it last cancelled a status.
	cancelledAt time.Time
}

type origin struct {
	sent  moment
	stage stage
}

// shown is one item of a pod's status.
type shown struct {
	stage     stage
	inspected bool
	origin    origin
}

func (s *sim) find(status *pleg.PodStatus, item *item) (shown, bool) {
	for _, sandbox := range status.Sandboxes {
		if sandbox.ID == item.id {
			return shown{stageOf(sandbox.State), sandbox.Status != nil, s.oracle.origins[sandbox.Status]}, true
		}
	}
	for _, container := range status.Containers {
		if container.ID == item.id {
			return shown{stageOf(container.State), container.Status != nil, s.oracle.origins[container.Status]}, true
		}
	}
	return shown{}, false
}

// noteDelivered records what the engine is about to be told.
func (s *sim) noteDelivered(inputs *engine.Inputs) {
	for _, result := range inputs.Lists {
		list := s.runtime.calls[result.ID]
		delete(s.runtime.calls, result.ID)
		switch {
		case list.cancelled:
		case result.Err != nil:
			s.expectListRetried()
		case list.podUID == "":
			s.oracle.nodeListedAt = list.sent.at
		case !s.podByUID(list.podUID).unlabelled:
			s.podByUID(list.podUID).listedAt = list.sent.at
		}
	}
	for _, answer := range inputs.Answers {
		inspection := s.runtime.calls[answer.ID]
		delete(s.runtime.calls, answer.ID)
		if answer.RuntimeAnswered() && s.now.Sub(inspection.sent.at) > inspectTimeout/2 {
			s.oracle.slowAnswerAt = s.now
		}
		if inspection.cancelled || inspection.item == nil {
			continue
		}
		s.oracle.newestStatusSentAt = times.Later(s.oracle.newestStatusSentAt, inspection.sent.at)
		if inspection.item.uncancelled == inspection {
			inspection.item.uncancelled = nil
		}
		wasNotFound := inspection.item.notFound
		inspection.item.notFound = status.Code(answer.Err) == codes.NotFound || wasNotFound && answer.Err != nil
		switch {
		case answer.Err != nil && status.Code(answer.Err) != codes.NotFound:
		// Nobody waits any more for the status of what has gone.
		case inspection.item.stage == gone:
		// Only a container's first NotFound shows that the runtime answers.
		case answer.Err != nil && wasNotFound:
		case inspection.item.sandbox:
			s.oracle.sandboxAnsweredAt = s.now
		default:
			s.oracle.containerAnsweredAt = s.now
		}
	}
}

func (s *sim) checkEvent(subscriber *subscriber, event pleg.Event) {
	uid := event.Pod.UID
	if event.Type == pleg.PodSync {
		s.tally["PodSync"]++
		return
	}
	item := s.node.byID[event.Container.ID]
	before := subscriber.told[item.id]
	var after stage
	var happened bool
	switch event.Type {
	case pleg.ContainerStarted:
		after = running
		happened = item.hasBeen(running)
	case pleg.ContainerDied:
		after = exited
		happened = item.stage >= exited
	default:
		after = gone
		happened = item.stage == gone
	}
	subscriber.told[item.id] = after

	switch {
	case !happened || item.pod.uid != uid || item.sandbox != event.Container.Sandbox:
		s.fail(kubeletEvents, uid, "%s of %s is made up: it is %v", event.Type, item.id, item.stage)
	case after <= before:
		s.fail(kubeletEvents, uid, "%s of %s is repeated or out of order", event.Type, item.id)
	case after == gone && before != exited:
		s.fail(kubeletEvents, uid, "%s is removed without having died", item.id)
	case subscriber.name == "prompt" && after == exited && before != running && item.cachedRunning:
		s.fail(noSilentLoss, uid, "%s was cached as running, and its start was never sent", item.id)
	}

	cached, _ := s.cache.Get(uid)
	if shown, found := s.find(cached, item); found && (shown.stage < after || !shown.inspected) || !found && item.stage != gone {
		s.fail(cacheBeforeEvent, uid, "%s of %s arrives while the cache has it %v", event.Type, item.id, shown.stage)
	}
}

// checkCached follows each write of the pod to the cache.
func (s *sim) checkCached(pod *pod) {
	cached, err := s.cache.Get(pod.uid)
	s.checkError(pod, err)
	for _, item := range pod.items {
		shown, found := s.find(cached, item)
		switch {
		case !found && item.cached != unborn && item.stage != gone:
			s.fail(kubeletEvents, pod.uid, "%s is dropped from the cache while it is %v", item.id, item.stage)
		case !found && item.cached != unborn:
			item.cached = gone
		case !found:
		case !item.hasBeen(shown.stage) || shown.inspected && shown.stage != shown.origin.stage:
			s.fail(kubeletEvents, pod.uid, "the cache makes up that %s is %v", item.id, shown.stage)
		case shown.stage < item.cached || !shown.inspected && item.cached != unborn:
			s.fail(kubeletEvents, pod.uid, "the cache rolls %s back from %v to %v", item.id, item.cached, shown.stage)
		case shown.inspected:
			item.cached = shown.stage
			item.furthestCached = shown.stage
			item.cachedRunning = item.cachedRunning || shown.stage == running
		}
	}
}

func (s *sim) checkRead(r *reader, got *pleg.PodStatus, err error) {
	pod := r.pod
	if err != nil {
		s.tally["reads with an error"]++
		s.checkError(pod, err)
		return
	}
	if !s.oracle.nodeListedAt.After(r.t) && !pod.listedAt.After(r.t) {
		s.fail(honestFreshness, pod.uid, "a reader returns though no list of the pod began after %v", r.t.Sub(s.start))
	}
	var reinspection moment
	for _, requested := range pod.reinspections {
		if requested.at.Before(r.t) {
			reinspection = requested
		}
	}
	for _, item := range pod.items {
		shown, found := s.find(got, item)
		then := item.stageAt(r.t)
		switch {
		case !found && then != unborn && item.stage != gone:
			s.fail(honestFreshness, pod.uid, "a fresh status lacks %s, which was %v by then", item.id, then)
		case !found:
		case !shown.inspected:
			s.fail(honestFreshness, pod.uid, "a fresh status has %s uninspected", item.id)
		case shown.stage < then:
			s.fail(honestFreshness, pod.uid, "a fresh status has %s %v, which was %v by then", item.id, shown.stage, then)
		case shown.origin.sent.tick < reinspection.tick:
			s.fail(honestFreshness, pod.uid, "a fresh status has %s from before a reinspection was requested", item.id)
		}
	}
}

// checkError holds a reader's error to naming an item that did hang or fail.
func (s *sim) checkError(pod *pod, err error) {
	if err == nil {
		return
	}
	var inspectErr *pleg.InspectError
	if !errors.As(err, &inspectErr) {
		s.fail(stuckPodAnswers, pod.uid, "the error is not typed: %v", err)
		return
	}
	item := s.node.byID[inspectErr.Container.ID]
	switch code := status.Code(err); {
	case item.pod != pod || inspectErr.Pod.UID != pod.uid:
		s.fail(isolation, pod.uid, "the pod has another pod's error: %v", err)
	case errors.Is(err, pleg.ErrStuck):
		if !item.wasStuck || inspectErr.Age < inspectTimeout {
			s.fail(stuckPodAnswers, pod.uid, "%s is called stuck too soon: %v", item.id, err)
		}
	case item.lastFailure.IsZero() || code != codes.Internal && code != codes.Unavailable:
		s.fail(stuckPodAnswers, pod.uid, "the error has no cause, or has lost it: %v", err)
	}
}

func (s *sim) checkBacklogs() {
	var report pleg.EventReport
	s.hub.Describe(s.now, &report)
	for _, subscriber := range report.Subscribers {
		// One pod is unfolded at a time, into at most two events an item and a PodSync.
		if subscriber.Pending > s.config.SubscriberBuffer+2*len(s.node.items) || subscriber.FoldedPods > len(s.node.pods) {
			s.fail(noSilentLoss, "", "a backlog has outgrown the node: %+v", subscriber)
		}
	}
}

func (s *sim) checkHealth() {
	state, err := s.machine.Verdict(s.now)
	if s.storm != nil {
		s.checkStormHealth(state, err)
	}
	listedAt := s.oracle.nodeListedAt
	threshold := s.config.HealthThreshold
	stale := s.now.Sub(listedAt) >= threshold
	switch {
	case listedAt.IsZero() != (state == pleg.HealthStarting):
		s.fail(healthRules, "", "the state is %s, and the last good list began at %v", state, listedAt)
	case listedAt.IsZero():
	case stale && state != pleg.HealthUnhealthy:
		s.fail(healthRules, "", "the state is %s, with no good list for the threshold", state)
	case state == pleg.HealthUnhealthy:
		s.tally["unhealthy steps"]++
		if !stale && s.now.Sub(s.oracle.containerAnsweredAt) < threshold && s.now.Sub(s.oracle.sandboxAnsweredAt) < threshold {
			s.fail(healthRules, "", "a runtime that answers is called unhealthy: %v", err)
		}
	case state == pleg.HealthHealthy:
		for _, call := range s.runtime.calls {
			if call.item != nil && call.item.uncancelled == call && call.item.stage != gone && s.now.Sub(call.sent.at) >= inspectTimeout {
				s.fail(healthRules, "", "the node is called healthy while a status is stuck")
			}
		}
	}
}
