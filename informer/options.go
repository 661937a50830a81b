package informer

import (
	"context"

	"k8s.io/utils/clock"

	"github.com/plegkit/plegkit/internal/selector"
	"github.com/plegkit/plegkit/pleg"
)

// Options configures an informer. The zero value gives a table of every container.
type Options struct {
	Handler Handler

	// Namespace, PodName and LabelSelector narrow lookups and the handler to the
	// containers of some pods. The selector is written as for kubectl, such as
	// "app=web,tier in (a,b)", and is matched against [Container.PodLabels].
	Namespace     string
	PodName       string
	LabelSelector string

	// Processes, if set, gives each running container's PID and cgroup. If it is the
	// generator's own client, they come with the statuses. Otherwise the generator asks it
	// once for each container. The start waits up to the generator's InspectTimeout for the
	// answer to that call, and a later one is an update.
	Processes ProcessReader

	// Clock is the real one by default.
	Clock clock.Clock
}

// ProcessReader tells where a container runs. The clients of packages cri and criservice
// are one, and so is the fake.
type ProcessReader interface {
	ContainerProcess(ctx context.Context, containerID string) (pleg.Process, error)
}

// Handler is told of changes. Any field may be nil. The functions run one at a time, on
// the goroutine of [Informer.Run]. They may block, and may call the lookups.
//
// isInInitialList marks an opening call: the container was already running, or had
// already exited, when the informer first saw the node.
type Handler struct {
	OnStart func(container *Container, isInInitialList bool)
	OnExit  func(container *Container, isInInitialList bool)
	// OnUpdate tells of any other change, such as a late exit code, OOM reason, IP or
	// PID. An update is merged into that container's call if one still waits.
	OnUpdate func(old, container *Container)
	// OnDelete gives the last state of a container that the runtime no longer has.
	OnDelete func(container *Container)
}

type filter struct {
	namespace, podName string
	labels             selector.Selector
}

func newFilter(options Options) (filter, error) {
	labels, err := selector.Parse(options.LabelSelector)
	if err != nil {
		return filter{}, &pleg.OptionError{Option: "LabelSelector", Problem: err.Error()}
	}
	return filter{namespace: options.Namespace, podName: options.PodName, labels: labels}, nil
}

// matches is false while the labels are unknown, or "app!=web" would select a web pod.
func (f filter) matches(r *record) bool {
	return (f.namespace == "" || f.namespace == r.pod.Namespace) &&
		(f.podName == "" || f.podName == r.pod.Name) &&
		(len(f.labels) == 0 || r.sandbox != nil && f.labels.Matches(r.sandbox.GetLabels()))
}
