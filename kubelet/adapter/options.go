package adapter

import (
	"fmt"
	"os"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
	kubecontainer "k8s.io/kubernetes/pkg/kubelet/container"
	kubetypes "k8s.io/kubernetes/pkg/kubelet/types"

	"github.com/plegkit/plegkit/pleg"
)

// Mode says which PLEG a kubelet runs.
type Mode string

// The modes.
const (
	// ModeRelist is plegkit's relisting PLEG, and the default.
	ModeRelist Mode = "relist"
	// ModeEvented is plegkit's evented PLEG.
	ModeEvented Mode = "evented"
	// ModeOff tells a patched kubelet to keep its own PLEG. There is no Adapter
	// in this mode.
	ModeOff Mode = "off"
)

const modeEnv = "PLEGKIT_MODE"

// ModeFromEnv reads the mode from the environment variable PLEGKIT_MODE.
func ModeFromEnv() (Mode, error) {
	switch mode := Mode(os.Getenv(modeEnv)); mode {
	case "":
		return ModeRelist, nil
	case ModeRelist, ModeEvented, ModeOff:
		return mode, nil
	default:
		return "", fmt.Errorf("%s is %q: want %q, %q or %q", modeEnv, mode, ModeRelist, ModeEvented, ModeOff)
	}
}

// Converter is the part of the kubelet's runtime manager that turns CRI
// statuses into the kubelet's.
type Converter interface {
	// Type is the runtime's name, as in "containerd://".
	Type() string
	GeneratePodStatus(event *runtimeapi.ContainerEventResponse) *kubecontainer.PodStatus
}

// PodGetter is the part of the kubelet's pod manager that knows a pod's spec.
type PodGetter interface {
	GetPodByUID(uid types.UID) (*v1.Pod, bool)
}

// Options configures an [Adapter]. The zero value of every field is its default.
type Options struct {
	// Mode is [ModeRelist] or [ModeEvented].
	Mode Mode
	// Pods, if set, has the pods that the kubelet calls critical inspected first
	// under a backlog, beside those that PLEG.Critical marks.
	Pods PodGetter
	// PLEG tunes the generator. Its StatusHook belongs to the adapter and must be
	// nil. Its CallTimeout is also how long a pod worker waits for a stuck pod.
	PLEG pleg.Options
}

func (o Options) critical(status *pleg.PodStatus) bool {
	if o.PLEG.Critical != nil && o.PLEG.Critical(status) {
		return true
	}
	if o.Pods == nil {
		return false
	}
	pod, ok := o.Pods.GetPodByUID(types.UID(status.UID))
	return ok && kubetypes.IsCriticalPod(pod)
}
