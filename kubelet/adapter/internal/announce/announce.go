// Package announce turns a generator's problems into Kubernetes events on the
// pod at fault and on its node, or on the node alone if the fault is its own. It imports nothing of k8s.io/kubernetes, so it
// fits any release.
package announce

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/record"
	"k8s.io/utils/clock"

	"github.com/plegkit/plegkit/internal/diagnose/blame"
	"github.com/plegkit/plegkit/internal/view"
	"github.com/plegkit/plegkit/internal/view/printable"
	"github.com/plegkit/plegkit/pleg"
)

const (
	pollEvery = time.Second
	// A problem is announced once it is this old, so that a call that is merely
	// slow makes no event.
	warnAfter = 4 * time.Second
	// One whose cause is still being looked for is announced at this age all the same.
	warnWithoutCauseAfter = 15 * time.Second
	// A busy runtime is late with exits. With nothing in the pod to blame, it gets this long.
	warnOfLostExitAfter = time.Minute
	// A fault of the node that comes and goes is not seen at every look.
	faultFadesIn = time.Minute
	// A call that such a fault has held up may take its timeout and a retry to end.
	victimsRecoverIn = 3 * time.Minute
	// The API server drops an event after an hour.
	remindEvery = 30 * time.Minute
	// A container that is free of problems for this long has recovered.
	overAfter = 5 * time.Second

	// causeBytes keeps a runtime's long error from crowding out the container's name.
	causeBytes    = 512
	evidenceBytes = 320

	reasonPrefix    = "PLEG"
	reasonRecovered = reasonPrefix + "Recovered"
)

// Options says where the events go.
type Options struct {
	Recorder record.EventRecorder
	// Node returns the node. If it is nil or returns nil, only pods get events.
	Node func() *v1.ObjectReference
	// HasPod says whether a pod is the kubelet's. Any other's name is only a label
	// that some client of the runtime chose.
	HasPod func(uid types.UID) bool
	Clock  clock.Clock
}

// Run announces the problems until ctx ends. It polls,
// since most events are due to time passing and not to a change.
func Run(ctx context.Context, health func() pleg.Report, options Options) {
	a := announcer{Options: options, episodes: map[episodeKey]*episode{}, limiter: limiter{}}
	timer := a.Clock.NewTimer(pollEvery)
	defer timer.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-timer.C():
		}
		// A generator that has stopped has no problems, but has cured none.
		if report := health(); report.State != pleg.HealthStopped {
			a.step(report)
		}
		timer.Reset(pollEvery)
	}
}

type announcer struct {
	Options
	episodes map[episodeKey]*episode
	limiter  limiter
	// nodeFaultAt is the last poll at which the node itself was at fault.
	nodeFaultAt time.Time
}

type episodeKey struct {
	object      objectKey
	containerID string
}

// objectKey leaves out the UID, which the node's reference gains late.
type objectKey struct{ kind, namespace, name string }

// episode is what one object has been told about one container, or about the node.
type episode struct {
	object   *v1.ObjectReference
	subject  string
	warnedAt map[pleg.Reason]time.Time
	seenAt   time.Time
}

func (a *announcer) step(report pleg.Report) {
	now := report.Time
	// hasProblem holds container ids, and "" for the node.
	hasProblem := map[string]bool{}
	if blame.AnyFaultOfNode(report.Problems) {
		a.nodeFaultAt = now
	}
	toldOfNode := false
	for _, problem := range report.Problems {
		id := problem.Container.ID
		// A stale list repeats the blocked one's culprit, and shows in the node's condition.
		if problem.Reason == pleg.ReasonListStale || id == "" && !isFaultOfNode(problem.Reason) {
			continue
		}
		hasProblem[id] = true
		if a.isVictim(problem, now) || id == "" && toldOfNode {
			continue
		}
		toldOfNode = toldOfNode || id == ""
		if isDue(problem, now) {
			for _, object := range a.objects(problem.Pod) {
				a.warn(object, problem, now)
			}
		}
	}
	for key, e := range a.episodes {
		if hasProblem[key.containerID] {
			e.seenAt = now
		} else if now.Sub(e.seenAt) >= overAfter {
			a.Recorder.Event(e.object, v1.EventTypeNormal, reasonRecovered, e.overMessage())
			delete(a.episodes, key)
		}
	}
	a.limiter.forget(now)
}

// isVictim also counts a container's problem that a fault of the node has left behind.
func (a *announcer) isVictim(problem pleg.Problem, now time.Time) bool {
	leftBehind := problem.Since.Sub(a.nodeFaultAt) < faultFadesIn && now.Sub(a.nodeFaultAt) < victimsRecoverIn
	return problem.Cause != "" || problem.Container.ID != "" && leftBehind
}

// isFaultOfNode leaves out what only makes events late.
func isFaultOfNode(reason pleg.Reason) bool {
	return reason != pleg.ReasonBacklog && reason != pleg.ReasonStreamLost
}

// isDue waits for the evidence, which may show that the pod is only a victim, and for the
// search for a blocked list's culprit.
func isDue(problem pleg.Problem, now time.Time) bool {
	age := now.Sub(problem.Since)
	evidenceIsComing := problem.Evidence != nil && !view.Gathered(problem.Evidence)
	culpritMayBeFound := problem.Reason == pleg.ReasonListBlocked && problem.Container.ID == ""
	if problem.Reason == pleg.ReasonProcessGone && !blame.ShowsCause(problem.Evidence) {
		return age >= warnOfLostExitAfter
	}
	if evidenceIsComing || culpritMayBeFound {
		return age >= warnWithoutCauseAfter
	}
	return age >= warnAfter
}

func (a *announcer) objects(pod pleg.PodRef) (objects []*v1.ObjectReference) {
	if uid := types.UID(pod.UID); uid != "" && a.HasPod(uid) {
		objects = append(objects, &v1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: uid})
	}
	if a.Node != nil {
		if node := a.Node(); node != nil {
			objects = append(objects, node)
		}
	}
	return objects
}

// warn sends a warning if one is due. One that the limiter refuses stays due.
func (a *announcer) warn(object *v1.ObjectReference, problem pleg.Problem, now time.Time) {
	key := episodeKey{objectKey{object.Kind, object.Namespace, object.Name}, problem.Container.ID}
	e := a.episodes[key]
	if e != nil && e.covers(problem, now) || !a.limiter.allow(key.object, now) {
		return
	}
	if e == nil {
		e = &episode{warnedAt: map[pleg.Reason]time.Time{}}
		a.episodes[key] = e
	}
	e.object = object
	e.warnedAt[problem.Reason] = now
	if problem.Container.ID != "" {
		e.subject = " " + view.Subject(problem)
	}
	message := printable.Truncate(view.Summary(problem), causeBytes) + e.subject
	if clues := view.Clues(problem.Evidence); len(clues) > 0 {
		message += ". On the host: " + printable.Truncate(strings.Join(clues, "; "), evidenceBytes)
	}
	a.Recorder.Event(object, v1.EventTypeWarning, reasonPrefix+string(problem.Reason), message)
}

// covers reports whether a recent warning has told of the problem. A fault of the node takes
// many forms, and is told once, unless the host later shows its cause.
func (e *episode) covers(problem pleg.Problem, now time.Time) bool {
	for reason, at := range e.warnedAt {
		saysAsMuch := problem.Container.ID == "" && (blame.IsHostFault(reason) || !blame.IsHostFault(problem.Reason))
		if (reason == problem.Reason || saysAsMuch) && now.Sub(at) < remindEvery {
			return true
		}
	}
	return false
}

func (e *episode) overMessage() string {
	var reasons []string
	for _, reason := range slices.Sorted(maps.Keys(e.warnedAt)) {
		reasons = append(reasons, string(reason))
	}
	return strings.Join(reasons, ", ") + " is over" + e.subject
}
