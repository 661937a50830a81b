package parity

import (
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/testing/protocmp"
	"k8s.io/apimachinery/pkg/types"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
	kubecontainer "k8s.io/kubernetes/pkg/kubelet/container"
	kubepleg "k8s.io/kubernetes/pkg/kubelet/pleg"

	"github.com/plegkit/plegkit/kubelet/test/stock"
)

// perContainer groups events by pod and container. Neither PLEG promises an
// order between containers.
func perContainer(events []kubepleg.PodLifecycleEvent) map[string][]kubepleg.PodLifeCycleEventType {
	grouped := map[string][]kubepleg.PodLifeCycleEventType{}
	for _, event := range events {
		key := fmt.Sprintf("%s/%#v", event.ID, event.Data)
		// The kubelet handles the two alike: TestAReinspectionAlwaysWakesThePod.
		if event.Type == stock.PodSync {
			event.Type = kubepleg.PodSync
		}
		grouped[key] = append(grouped[key], event.Type)
	}
	return grouped
}

func compareEvents(want, got []kubepleg.PodLifecycleEvent) error {
	return difference("events", perContainer(want), perContainer(got))
}

func difference[T any](what string, want, got T) error {
	// DeepEqual is far quicker, but can see into the private state of a message.
	if reflect.DeepEqual(want, got) {
		return nil
	}
	if diff := cmp.Diff(want, got, protocmp.Transform()); diff != "" {
		return fmt.Errorf("%s differ (-kubelet +ours):\n%s", what, diff)
	}
	return nil
}

// expectation is what the adapter must hold, given the kubelet's cache. It is
// that cache exactly, nil slices included, but for the time stamp and the listed
// differences that are named below.
type expectation struct {
	statuses map[types.UID]kubecontainer.PodStatus
	lastIPs  map[types.UID][]string
	// unlabelled holds the pods that have had a sandbox without labels.
	unlabelled map[types.UID]bool
}

func newExpectation(unlabelled map[types.UID]bool) *expectation {
	return &expectation{statuses: map[types.UID]kubecontainer.PodStatus{}, lastIPs: map[types.UID][]string{}, unlabelled: unlabelled}
}

func (e *expectation) update(kubelets *kubecontainer.PodStatus) {
	want := *kubelets
	switch {
	case len(want.IPs) > 0:
		e.lastIPs[want.ID] = want.IPs
	case want.TimeStamp.IsZero():
		delete(e.lastIPs, want.ID)
	default:
		want.IPs = nil // TestNoIPsAreAlwaysNil
	}
	e.statuses[want.ID] = want
}

func (e *expectation) compare(uid types.UID, ours *kubecontainer.PodStatus) error {
	want := e.statuses[uid]
	if stock.ListsByLabel {
		ours = e.withoutUnlabelled(*ours, want.IPs) // TestWhatHasNoLabelsIsInTheStatus
	}
	ready := slices.ContainsFunc(want.SandboxStatuses, func(s *runtimeapi.PodSandboxStatus) bool {
		return s.GetState() == runtimeapi.PodSandboxState_SANDBOX_READY
	})
	if want.IPs == nil && !ready && ours.IPs != nil {
		want.IPs = e.lastIPs[uid] // TestLastIPsSurviveAGap
	}
	// Each PLEG makes its own lists. Ours came no earlier than the kubelet's.
	if !want.TimeStamp.IsZero() && !ours.TimeStamp.Before(want.TimeStamp) && !ours.TimeStamp.After(time.Now()) {
		want.TimeStamp = ours.TimeStamp
	}
	return difference(fmt.Sprintf("statuses of pod %q", uid), &want, ours)
}

// withoutUnlabelled takes out what a PLEG that lists by label cannot see.
func (e *expectation) withoutUnlabelled(ours kubecontainer.PodStatus, kubeletsIPs []string) *kubecontainer.PodStatus {
	if ours.ID == "" {
		ours.ContainerStatuses = ours.ContainerStatuses[:0]
	}
	if len(ours.SandboxStatuses) > 0 && len(ours.SandboxStatuses[0].GetLabels()) == 0 {
		ours.SandboxStatuses, ours.ActiveContainerStatuses = ours.SandboxStatuses[:0], ours.ActiveContainerStatuses[:0]
	}
	// Such a sandbox's IPs outlast it.
	if e.unlabelled[ours.ID] {
		ours.IPs = kubeletsIPs
	}
	return &ours
}
