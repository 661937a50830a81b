package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/pleg"
	"github.com/plegkit/plegkit/test/realnode"
)

// state is somebody's view of the node's sandboxes and containers, by id.
type state map[string]item

type item struct {
	podUID   string
	state    pleg.State
	exitCode int32
	sandbox  bool
}

// oracle reads the runtime with the generated client, so that it shares no code
// with what it judges.
type oracle struct{ conn *grpc.ClientConn }

func newOracle(endpoint string) (*oracle, error) {
	conn, err := realnode.Connect(endpoint)
	return &oracle{conn}, err
}

func (o *oracle) close() error { return o.conn.Close() }

func (o *oracle) read(ctx context.Context) (state, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	service, truth := runtimeapi.NewRuntimeServiceClient(o.conn), state{}

	sandboxes, err := service.ListPodSandbox(ctx, &runtimeapi.ListPodSandboxRequest{})
	if err != nil {
		return nil, err
	}
	for _, sandbox := range sandboxes.Items {
		// On containerd a status can be ahead of the list, and the status wins.
		reply, err := service.PodSandboxStatus(ctx, &runtimeapi.PodSandboxStatusRequest{PodSandboxId: sandbox.Id})
		if err != nil {
			return nil, err
		}
		found := item{podUID: sandbox.GetMetadata().GetUid(), state: pleg.StateExited, sandbox: true}
		if reply.GetStatus().GetState() == runtimeapi.PodSandboxState_SANDBOX_READY {
			found.state = pleg.StateRunning
		}
		truth[sandbox.Id] = found
	}

	containers, err := service.ListContainers(ctx, &runtimeapi.ListContainersRequest{})
	if err != nil {
		return nil, err
	}
	for _, container := range containers.Containers {
		reply, err := service.ContainerStatus(ctx, &runtimeapi.ContainerStatusRequest{ContainerId: container.Id})
		if err != nil {
			return nil, err
		}
		truth[container.Id] = item{
			podUID:   container.Labels["io.kubernetes.pod.uid"],
			state:    pleg.State(strings.ToLower(strings.TrimPrefix(reply.GetStatus().GetState().String(), "CONTAINER_"))),
			exitCode: reply.GetStatus().GetExitCode(),
		}
	}
	return truth, nil
}

// compareHeard compares a view that is made of starts and deaths. Two states have
// neither, and an unknown container may have been in any state.
func compareHeard(viewer string, heard, truth state) error {
	view := maps.Clone(heard)
	for id, want := range truth {
		if _, known := view[id]; want.state == pleg.StateUnknown || want.state == pleg.StateCreated && !known {
			view[id] = want
		}
	}
	return compare(viewer, view, truth)
}

// compare names the first few ways in which a view differs from the truth.
func compare(viewer string, view, truth state) error {
	var differences []string
	for id, want := range truth {
		if got, known := view[id]; !known {
			differences = append(differences, fmt.Sprintf("lacks %s, which is %+v", id, want))
		} else if got != want {
			differences = append(differences, fmt.Sprintf("has %s as %+v, not %+v", id, got, want))
		}
	}
	for id, got := range view {
		if _, exists := truth[id]; !exists {
			differences = append(differences, fmt.Sprintf("has %s as %+v, but it is gone", id, got))
		}
	}
	if len(differences) == 0 {
		return nil
	}
	slices.Sort(differences)
	return fmt.Errorf("the %s differs from the runtime in %d items: it %s",
		viewer, len(differences), strings.Join(differences[:min(3, len(differences))], "; it "))
}
