// Package announce turns a generator's problems into Kubernetes events on the
// pod at fault and on its node. It imports nothing of k8s.io/kubernetes, so it
// fits any release.
package announce

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/record"
	"k8s.io/utils/clock"

	"github.com/plegkit/plegkit/internal/view"
	"github.com/plegkit/plegkit/internal/view/printable"
	"github.com/plegkit/plegkit/pleg"
)

const (
	pollEvery = time.Second
	// A problem is announced once it is this old, so that a call that is merely
	// slow makes no event.
	warnAfter = 4 * time.Second
	// The API server drops an event after an hour.
	remindEvery = 30 * time.Minute
	// A container that is free of problems for this long has recovered.
	overAfter = 5 * time.Second

	// causeBytes keeps a runtime's long error from crowding out the container's name.
	causeBytes = 512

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

// Run announces the problems that name a container until ctx ends. It polls,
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
}

type episodeKey struct {
	object      objectKey
	containerID string
}

// objectKey leaves out the UID, which the node's reference gains late.
type objectKey struct{ kind, namespace, name string }

// episode is what one object has been told about one container.
type episode struct {
	object   *v1.ObjectReference
	subject  string
	warnedAt map[pleg.Reason]time.Time
	seenAt   time.Time
}

func (a *announcer) step(report pleg.Report) {
	now := report.Time
	hasProblem := map[string]bool{}
	for _, problem := range report.Problems {
		// A stale list repeats the blocked one's culprit, and shows in the node's condition.
		if problem.Container.ID == "" || problem.Reason == pleg.ReasonListStale {
			continue
		}
		hasProblem[problem.Container.ID] = true
		if now.Sub(problem.Since) >= warnAfter {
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
	if e != nil && now.Sub(e.warnedAt[problem.Reason]) < remindEvery || !a.limiter.allow(key.object, now) {
		return
	}
	if e == nil {
		e = &episode{subject: subject(problem), warnedAt: map[pleg.Reason]time.Time{}}
		a.episodes[key] = e
	}
	e.object = object
	e.warnedAt[problem.Reason] = now
	message := printable.Truncate(view.Summary(problem), causeBytes) + " " + e.subject
	a.Recorder.Event(object, v1.EventTypeWarning, reasonPrefix+string(problem.Reason), message)
}

func subject(problem pleg.Problem) string {
	return fmt.Sprintf("(pod %s, container %s, id %s)",
		view.PodName(problem.Pod), view.ContainerName(problem.Container), printable.Text(problem.Container.ID))
}

func (e *episode) overMessage() string {
	var reasons []string
	for _, reason := range slices.Sorted(maps.Keys(e.warnedAt)) {
		reasons = append(reasons, string(reason))
	}
	return strings.Join(reasons, ", ") + " is over " + e.subject
}
