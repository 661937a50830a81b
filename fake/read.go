package fake

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"google.golang.org/grpc/status"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/internal/runtimes/extras"
	"github.com/plegkit/plegkit/pleg"
)

// Version is the CRI call.
func (r *Runtime) Version(ctx context.Context) (*runtimeapi.VersionResponse, error) {
	return serve(ctx, r, request{call: "Version"}, func() (*runtimeapi.VersionResponse, error) {
		return &runtimeapi.VersionResponse{
			Version:           "0.1.0",
			RuntimeName:       r.traits.name,
			RuntimeVersion:    r.traits.version,
			RuntimeApiVersion: "v1",
		}, nil
	})
}

// Status is the CRI call. The runtime and its network are always ready.
func (r *Runtime) Status(ctx context.Context) (*runtimeapi.RuntimeStatus, error) {
	return serve(ctx, r, request{call: pleg.CallStatus}, func() (*runtimeapi.RuntimeStatus, error) {
		return &runtimeapi.RuntimeStatus{Conditions: []*runtimeapi.RuntimeCondition{
			{Type: runtimeapi.RuntimeReady, Status: true},
			{Type: runtimeapi.NetworkReady, Status: true},
		}}, nil
	})
}

// ListPodSandbox is the CRI call. Ids in the filter may be prefixes.
func (r *Runtime) ListPodSandbox(ctx context.Context, filter *runtimeapi.PodSandboxFilter) ([]*runtimeapi.PodSandbox, error) {
	extras.Offer(ctx, r)
	return r.listSandboxes(ctx, filter, false)
}

func (r *Runtime) listSandboxes(ctx context.Context, filter *runtimeapi.PodSandboxFilter, streamed bool) ([]*runtimeapi.PodSandbox, error) {
	req := request{
		call:     pleg.CallListPodSandbox,
		streamed: streamed,
		filtered: filter.GetId() != "" || filter.GetState() != nil || len(filter.GetLabelSelector()) > 0,
	}
	return serve(ctx, r, req, func() ([]*runtimeapi.PodSandbox, error) {
		id, ok := resolveFilter(r.sandboxes, filter.GetId())
		if !ok {
			return nil, nil
		}
		items := scan(r, r.sandboxes, (*Sandbox).listed, func(s *runtimeapi.PodSandbox) bool {
			return (id == "" || s.GetId() == id) &&
				(filter.GetState() == nil || s.GetState() == filter.GetState().GetState()) &&
				hasLabels(s.GetLabels(), filter.GetLabelSelector())
		})
		if filter == nil {
			items = slices.AppendSeq(items, maps.Values(r.checkpoints))
		}
		return items, nil
	})
}

// ListContainers is the CRI call. Ids in the filter may be prefixes.
func (r *Runtime) ListContainers(ctx context.Context, filter *runtimeapi.ContainerFilter) ([]*runtimeapi.Container, error) {
	return r.listContainers(ctx, filter, false)
}

func (r *Runtime) listContainers(ctx context.Context, filter *runtimeapi.ContainerFilter, streamed bool) ([]*runtimeapi.Container, error) {
	req := request{call: pleg.CallListContainers, streamed: streamed, filtered: narrows(filter)}
	return serve(ctx, r, req, func() ([]*runtimeapi.Container, error) {
		return r.selectContainers(filter), nil
	})
}

// ListContainerStats is the CRI call, with attributes and no figures. As on
// containerd, it waits for no container's lock, but see [Sandbox.StopShim].
func (r *Runtime) ListContainerStats(ctx context.Context, filter *runtimeapi.ContainerStatsFilter) ([]*runtimeapi.ContainerStats, error) {
	var selection *runtimeapi.ContainerFilter
	if filter != nil {
		selection = &runtimeapi.ContainerFilter{Id: filter.GetId(), PodSandboxId: filter.GetPodSandboxId(), LabelSelector: filter.GetLabelSelector()}
	}
	req := request{call: pleg.CallListContainerStats, filtered: narrows(selection), statsFilter: selection}
	return serve(ctx, r, req, func() ([]*runtimeapi.ContainerStats, error) {
		var stats []*runtimeapi.ContainerStats
		for _, c := range r.selectContainers(selection) {
			stats = append(stats, &runtimeapi.ContainerStats{Attributes: &runtimeapi.ContainerAttributes{
				Id: c.GetId(), Metadata: c.GetMetadata(), Labels: c.GetLabels(), Annotations: c.GetAnnotations(),
			}})
		}
		return stats, nil
	})
}

func narrows(filter *runtimeapi.ContainerFilter) bool {
	return filter.GetId() != "" || filter.GetPodSandboxId() != "" || filter.GetState() != nil || len(filter.GetLabelSelector()) > 0
}

func (r *Runtime) selectContainers(filter *runtimeapi.ContainerFilter) []*runtimeapi.Container {
	id, idOK := resolveFilter(r.containers, filter.GetId())
	sandboxID, sandboxOK := resolveFilter(r.sandboxes, filter.GetPodSandboxId())
	if !idOK || !sandboxOK {
		return nil
	}
	return scan(r, r.containers, (*Container).listed, func(c *runtimeapi.Container) bool {
		return (id == "" || c.GetId() == id) &&
			(sandboxID == "" || c.GetPodSandboxId() == sandboxID) &&
			(filter.GetState() == nil || c.GetState() == filter.GetState().GetState()) &&
			hasLabels(c.GetLabels(), filter.GetLabelSelector())
	})
}

// scan converts every record before it filters, so that a list of one pod costs
// a pass over the node, as it does on real runtimes.
func scan[R any, I interface{ GetCreatedAt() int64 }](r *Runtime, records map[string]R, convert func(R) I, wanted func(I) bool) []I {
	items := make([]I, 0, len(records))
	for _, record := range records {
		if item := convert(record); wanted(item) {
			items = append(items, item)
		}
	}
	if r.traits.newestFirst {
		slices.SortFunc(items, func(a, b I) int { return cmp.Compare(b.GetCreatedAt(), a.GetCreatedAt()) })
	}
	return items
}

func hasLabels(labels, selector map[string]string) bool {
	for key, want := range selector {
		if got, ok := labels[key]; !ok || got != want {
			return false
		}
	}
	return true
}

// PodSandboxStatus is the CRI call. The id may be a prefix.
func (r *Runtime) PodSandboxStatus(ctx context.Context, sandboxID string) (*runtimeapi.PodSandboxStatus, error) {
	response, err := r.sandboxStatus(ctx, sandboxID, false)
	return response.GetStatus(), err
}

// SandboxProcess is a verbose sandbox status. It tells no PID, but on containerd
// it waits for the sandbox's shim.
func (r *Runtime) SandboxProcess(ctx context.Context, sandboxID string) (pleg.Process, error) {
	_, err := r.sandboxStatus(ctx, sandboxID, true)
	return pleg.Process{}, err
}

func (r *Runtime) sandboxStatus(ctx context.Context, id string, verbose bool) (*runtimeapi.PodSandboxStatusResponse, error) {
	return serve(ctx, r, request{call: pleg.CallPodSandboxStatus, id: id, verbose: verbose}, func() (*runtimeapi.PodSandboxStatusResponse, error) {
		sandbox, err := r.findSandbox(id)
		if err != nil {
			return nil, err
		}
		response := &runtimeapi.PodSandboxStatusResponse{Status: sandbox.status()}
		if r.traits.embedsStatuses {
			response.ContainersStatuses = containerStatuses(sandbox.containers)
			response.Timestamp = r.wallClock().UnixNano()
		}
		return response, nil
	})
}

// ContainerStatus is the CRI call. The id may be a prefix.
func (r *Runtime) ContainerStatus(ctx context.Context, containerID string) (*runtimeapi.ContainerStatus, error) {
	verbose := extras.VerboseFor(ctx, containerID)
	response, err := r.containerStatus(ctx, containerID, verbose != nil)
	if err == nil && verbose != nil {
		verbose.Take(response.GetInfo())
	}
	return response.GetStatus(), err
}

func (r *Runtime) containerStatus(ctx context.Context, id string, verbose bool) (*runtimeapi.ContainerStatusResponse, error) {
	req := request{call: pleg.CallContainerStatus, id: id, verbose: verbose}
	return serve(ctx, r, req, func() (*runtimeapi.ContainerStatusResponse, error) {
		container, err := r.findContainer(id)
		if err != nil {
			return nil, err
		}
		response := &runtimeapi.ContainerStatusResponse{Status: container.status()}
		if verbose {
			response.Info, err = container.info()
		}
		return response, err
	})
}

func (r *Runtime) findSandbox(id string) (*Sandbox, error) {
	whole, matches := resolve(r.sandboxes, id)
	return r.sandboxes[whole], r.lookupError("sandbox", id, matches)
}

func (r *Runtime) findContainer(id string) (*Container, error) {
	whole, matches := resolve(r.containers, id)
	return r.containers[whole], r.lookupError("container", id, matches)
}

func (r *Runtime) lookupError(kind, id string, matches int) error {
	switch {
	case matches == 1:
		return nil
	case id == "":
		return status.Errorf(r.traits.badIDCode, "the %s id is empty", kind)
	case matches == 0:
		return status.Errorf(r.traits.missingIDCode, "%s %q not found", kind, id)
	default:
		return status.Errorf(r.traits.badIDCode, "more than one %s id begins with %q", kind, id)
	}
}

// resolve counts the ids that begin with prefix, and returns the id if there is just one.
func resolve[R any](records map[string]R, prefix string) (whole string, matches int) {
	if _, ok := records[prefix]; ok {
		return prefix, 1
	}
	if prefix == "" || len(prefix) >= idLength {
		return "", 0
	}
	for id := range records {
		if strings.HasPrefix(id, prefix) {
			whole = id
			matches++
		}
	}
	if matches != 1 {
		return "", matches
	}
	return whole, 1
}

// resolveFilter is resolve for a filter, in which an empty id selects everything.
func resolveFilter[R any](records map[string]R, prefix string) (whole string, ok bool) {
	whole, matches := resolve(records, prefix)
	return whole, prefix == "" || matches == 1
}
