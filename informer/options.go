package informer

import (
	"cmp"
	"context"
	"time"

	"k8s.io/utils/clock"

	"github.com/plegkit/plegkit/internal/options/validate"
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
	// once for each container. The start waits up to 2s for that, and a later answer is an update.
	Processes ProcessReader

	// Cgroups, if set, serves [Informer.ByCgroupID]. Package kernelids has one.
	Cgroups CgroupIndex

	// ResyncPeriod is how often the generator reads each running container's status again, as
	// nothing else shows a resize. The default is 1m, and a negative one means never. The
	// reads go one at a time, so on a slow runtime a round takes longer.
	ResyncPeriod time.Duration

	// Clock is the real one by default.
	Clock clock.Clock
}

const defaultResyncPeriod = time.Minute

// resyncPeriod is zero for never.
func (o Options) resyncPeriod() time.Duration {
	return max(0, cmp.Or(o.ResyncPeriod, defaultResyncPeriod))
}

func (o Options) check() error {
	const holdsNil = "it holds a nil pointer"
	switch {
	case validate.NilPointer(o.Processes):
		return &pleg.OptionError{Option: "Processes", Problem: holdsNil}
	case validate.NilPointer(o.Cgroups):
		return &pleg.OptionError{Option: "Cgroups", Problem: holdsNil}
	default:
		return validate.Duration("ResyncPeriod", o.resyncPeriod())
	}
}

// CgroupIndex knows the kernel's cgroups, and those that it has just removed.
type CgroupIndex interface {
	// Path returns the path of the cgroup with this id. It must not block.
	Path(cgroupID uint64) (path string, found bool)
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
	// PID, or a resize. An update is merged into that container's call if one still waits.
	OnUpdate func(old, container *Container)
	// OnDelete gives the last state of a container that the runtime no longer has.
	OnDelete func(container *Container)
}

func (o Options) filter() (selector.Pods, error) {
	labels, err := selector.Parse(o.LabelSelector)
	if err != nil {
		return selector.Pods{}, &pleg.OptionError{Option: "LabelSelector", Problem: err.Error()}
	}
	return selector.Pods{Namespace: o.Namespace, Name: o.PodName, Labels: labels}, nil
}
