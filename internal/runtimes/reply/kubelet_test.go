package reply_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/internal/runtimes/reply"
	"github.com/plegkit/plegkit/pleg"
)

func TestPodNames(t *testing.T) {
	want := pleg.PodRef{UID: "uid", Namespace: "shop", Name: "db-0"}
	assert.Equal(t, want, reply.PodOfLabels(map[string]string{
		"io.kubernetes.pod.uid": "uid", "io.kubernetes.pod.namespace": "shop", "io.kubernetes.pod.name": "db-0",
	}))
	assert.Equal(t, want, reply.PodOfSandbox(&runtimeapi.PodSandbox{
		Metadata: &runtimeapi.PodSandboxMetadata{Uid: "uid", Namespace: "shop", Name: "db-0"},
	}))
	assert.Zero(t, reply.PodOfLabels(nil))
	assert.Zero(t, reply.PodOfSandbox(nil))
}

func TestStatic(t *testing.T) {
	for source, want := range map[string]bool{"file": true, "http": true, "api": false, "": false} {
		sandbox := &runtimeapi.PodSandbox{Annotations: map[string]string{"kubernetes.io/config.source": source}}
		assert.Equal(t, want, reply.Static(sandbox), source)
	}
	assert.False(t, reply.Static(nil))
}

func TestContainerState(t *testing.T) {
	for state, want := range map[runtimeapi.ContainerState]pleg.State{
		runtimeapi.ContainerState_CONTAINER_CREATED: pleg.StateCreated,
		runtimeapi.ContainerState_CONTAINER_RUNNING: pleg.StateRunning,
		runtimeapi.ContainerState_CONTAINER_EXITED:  pleg.StateExited,
		runtimeapi.ContainerState_CONTAINER_UNKNOWN: pleg.StateUnknown,
		runtimeapi.ContainerState(99):               pleg.StateUnknown,
	} {
		assert.Equal(t, want, reply.ContainerState(state), state)
	}
}

func TestSandboxState(t *testing.T) {
	for state, want := range map[runtimeapi.PodSandboxState]pleg.State{
		runtimeapi.PodSandboxState_SANDBOX_READY:    pleg.StateRunning,
		runtimeapi.PodSandboxState_SANDBOX_NOTREADY: pleg.StateExited,
		runtimeapi.PodSandboxState(99):              pleg.StateUnknown,
	} {
		assert.Equal(t, want, reply.SandboxState(state), state)
	}
}

func TestSandboxIPs(t *testing.T) {
	ready := func(primary string, additional ...string) *runtimeapi.PodSandboxStatus {
		network := &runtimeapi.PodSandboxNetworkStatus{Ip: primary}
		for _, ip := range additional {
			network.AdditionalIps = append(network.AdditionalIps, &runtimeapi.PodIP{Ip: ip})
		}
		return &runtimeapi.PodSandboxStatus{State: runtimeapi.PodSandboxState_SANDBOX_READY, Network: network}
	}
	stopped := ready("10.0.0.1")
	stopped.State = runtimeapi.PodSandboxState_SANDBOX_NOTREADY

	for name, test := range map[string]struct {
		status *runtimeapi.PodSandboxStatus
		want   []string
	}{
		"one":             {ready("10.0.0.1"), []string{"10.0.0.1"}},
		"dual stack":      {ready("10.0.0.1", "fd00::1"), []string{"10.0.0.1", "fd00::1"}},
		"only additional": {ready("", "fd00::1"), []string{"fd00::1"}},
		"leading zeros":   {ready("010.0.0.1"), []string{"010.0.0.1"}},
		"bad primary":     {ready("pending", "fd00::1"), nil},
		"bad additional":  {ready("10.0.0.1", ""), nil},
		"host network":    {ready(""), nil},
		"not ready":       {stopped, nil},
		"no status":       {nil, nil},
	} {
		assert.Equal(t, test.want, reply.SandboxIPs(test.status), name)
	}
}
