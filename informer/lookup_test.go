package informer_test

import (
	"context"
	"fmt"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/informer"
	"github.com/plegkit/plegkit/pleg"
	"github.com/plegkit/plegkit/relist"
)

func TestLookups(t *testing.T) {
	inBothModes(t, func(t *testing.T, n *node) {
		pod := n.AddPod(fake.PodSpec{Name: "web"})
		first := pod.RunContainer(fake.ContainerSpec{})
		second := first.Restart()
		namesake := n.AddPod(fake.PodSpec{Name: "web"}).RunContainer(fake.ContainerSpec{Name: "sidecar"})
		n.AddPod(fake.PodSpec{Name: "web", Namespace: "other"}).RunContainer(fake.ContainerSpec{})
		a := n.startPlain()

		for _, id := range []string{second.ID(), second.ID()[:13], "containerd://" + second.ID()} {
			c, found := a.Get(id)
			require.True(t, found, id)
			assert.EqualValues(t, 1, c.Attempt)
		}
		_, found := a.Get(pod.Sandbox().ID())
		assert.False(t, found)
		assert.Equal(t, []string{first.ID(), second.ID()}, ids(a.ByPodUID(pod.UID())))
		assert.Equal(t, []string{first.ID(), second.ID(), namesake.ID()}, ids(a.ByPodName("default", "web")))
		assert.Empty(t, a.ByPodUID("none"))
		_, found = a.ByPID(0)
		assert.False(t, found)
	})
}

func TestByCgroup(t *testing.T) {
	inBubble(t, false, func(t *testing.T, n *node) {
		app, other := n.addContainer(), n.addContainer()
		a := n.startPlain()
		for path, want := range map[string]bool{
			"/kubepods/burstable/pod12-34/ID":                                           true,
			"/kubepods.slice/kubepods-pod12_34.slice/cri-containerd-ID.scope":           true,
			"kubepods-pod12_34.slice:cri-containerd:ID":                                 true,
			"/system.slice/containerd.service/kubepods-pod1.slice:cri-containerd:ID":    true,
			"/sys/fs/cgroup/kubepods.slice/kubepods-pod1.slice/crio-ID.scope/container": true,
			"0::/../../kubepods-pod1.slice/docker-ID.scope\n":                           true,
			"/kubepods/pod1/ID/" + other.ID():                                           true,
			"/kubepods.slice/kubepods-pod1.slice/crio-conmon-ID.scope":                  false,
			"/kubepods/pod1/" + app.Sandbox().ID():                                      false,
			"/kubepods/pod1":                                                            false,
			"":                                                                          false,
		} {
			c, found := a.ByCgroup(strings.ReplaceAll(path, "ID", app.ID()))
			if assert.Equal(t, want, found, path) && found {
				assert.Equal(t, app.ID(), c.ID, path)
			}
		}
	})
}

func TestPodsThatShareAUIDNeverLendEachOtherANameOrAnIP(t *testing.T) {
	inBothModes(t, func(t *testing.T, n *node) {
		want := map[*fake.Container]string{}
		for _, name := range []string{"one", "two"} {
			pod := n.AddPod(fake.PodSpec{Name: name, Unlabelled: true, Labels: map[string]string{"app": name}})
			want[pod.RunContainer(fake.ContainerSpec{Unlabelled: true})] = name
		}
		n.watched = withoutUIDs{n.Runtime}
		a := n.startPlain()
		for container, name := range want {
			c := a.get(container)
			assert.Equal(t, name, c.Pod.Name)
			assert.Equal(t, name, c.PodLabels["app"])
			assert.Empty(t, c.IPs)
		}
	})
}

// withoutUIDs lists sandboxes as crictl makes them from a config that has no UID.
type withoutUIDs struct{ *fake.Runtime }

func (r withoutUIDs) ListPodSandbox(ctx context.Context, filter *runtimeapi.PodSandboxFilter) ([]*runtimeapi.PodSandbox, error) {
	sandboxes, err := r.Runtime.ListPodSandbox(ctx, filter)
	for i := range sandboxes {
		sandboxes[i] = proto.CloneOf(sandboxes[i])
		sandboxes[i].Metadata.Uid = ""
	}
	return sandboxes, err
}

// revivable shows its exited containers as running again, as after "docker restart".
type revivable struct {
	*fake.Runtime
	revived atomic.Bool
}

func (r *revivable) ListContainers(ctx context.Context, filter *runtimeapi.ContainerFilter) ([]*runtimeapi.Container, error) {
	containers, err := r.Runtime.ListContainers(ctx, filter)
	for i := 0; r.revived.Load() && i < len(containers); i++ {
		containers[i] = proto.CloneOf(containers[i])
		containers[i].State = runtimeapi.ContainerState_CONTAINER_RUNNING
	}
	return containers, err
}

func (r *revivable) ContainerStatus(ctx context.Context, id string) (*runtimeapi.ContainerStatus, error) {
	status, err := r.Runtime.ContainerStatus(ctx, id)
	if err == nil && r.revived.Load() {
		status = proto.CloneOf(status)
		status.State, status.StartedAt = runtimeapi.ContainerState_CONTAINER_RUNNING, status.GetFinishedAt()+1
	}
	return status, err
}

func TestAContainerThatRunsAgainUnderItsIDHasANewLife(t *testing.T) {
	inBothModes(t, func(t *testing.T, n *node) {
		app, runtime := n.addContainer(), &revivable{Runtime: n.Runtime}
		n.watched = runtime
		a := n.startPlain()
		app.Exit(1)
		pass(settled)
		runtime.revived.Store(true)
		pass(settled)
		a.expect(app, "start initial", "exit 1", "delete", "start")
		assert.Equal(t, pleg.StateRunning, a.get(app).State)
	})
}

type lookup struct {
	name  string
	found func(c *informer.Container) bool
}

func lookupsOf(table *informer.Informer) []lookup {
	var now time.Time
	found := func(_ *informer.Container, ok bool) bool { return ok }
	return []lookup{
		{"id", func(c *informer.Container) bool { return found(table.Get(c.ID)) }},
		{"prefix", func(c *informer.Container) bool { return found(table.Get(c.ID[:13])) }},
		{"pid", func(c *informer.Container) bool { return found(table.ByPID(c.PID)) }},
		{"cgroup", func(c *informer.Container) bool { return found(table.ByCgroup(c.CgroupPath)) }},
		{"cgroup-id", func(c *informer.Container) bool { return found(table.ByCgroupID(uint64(c.PID))) }},
		{"mount-namespace", func(c *informer.Container) bool { return found(table.ByMountNamespace(c.MountNamespace, now)) }},
		{"pid-namespace", func(c *informer.Container) bool { return found(table.ByPIDNamespace(c.PIDNamespace, now)) }},
		{"ip", func(c *informer.Container) bool { return found(table.ByIP(netip.MustParseAddr(c.IPs[0]), now)) }},
		{"pod-uid", func(c *informer.Container) bool { return len(table.ByPodUID(c.Pod.UID)) == 2 }},
		{"pod-name", func(c *informer.Container) bool { return len(table.ByPodName(c.Pod.Namespace, c.Pod.Name)) == 2 }},
	}
}

// BenchmarkLookup goes round some of the containers of a node with two in each pod. Equal
// numbers of them show what the table's size costs, and more show what cache misses do.
func BenchmarkLookup(b *testing.B) {
	small, large := syncedTable(b, 250), syncedTable(b, 2500)
	for _, size := range []struct {
		table  *informer.Informer
		stride int
	}{{small, 1}, {large, 10}, {large, 1}} {
		table, all := size.table, size.table.List()
		var containers []*informer.Container
		for i := 0; i < len(all); i += size.stride {
			containers = append(containers, all[i])
		}
		for _, lookup := range lookupsOf(table) {
			b.Run(fmt.Sprintf("by=%s/pods=%d/containers=%d", lookup.name, len(all)/2, len(containers)), func(b *testing.B) {
				b.ReportAllocs()
				for i := 0; b.Loop(); i++ {
					if !lookup.found(containers[i%len(containers)]) {
						b.Fatal("not found")
					}
				}
			})
		}
	}
}

// syncedTable returns an informer that has synced and stopped, so that nothing else runs.
func syncedTable(b testing.TB, pods int) *informer.Informer {
	runtime, pid := fake.New(fake.Options{}), 1000
	cgroups := cgroupTable{}
	for _, pod := range runtime.AddPods(pods, 2) {
		for _, c := range pod.Containers() {
			pid++
			path := "/kubepods.slice/kubepods-pod" + pod.UID() + ".slice/cri-containerd-" + c.ID() + ".scope"
			c.SetProcess(pleg.Process{PID: pid, CgroupPath: path})
			cgroups[uint64(pid)] = path
		}
	}
	gen, err := relist.New(runtime, pleg.Options{})
	require.NoError(b, err)
	table, err := informer.New(gen, informer.Options{Processes: withNamespaces(runtime), Cgroups: cgroups})
	require.NoError(b, err)
	ctx, stop := context.WithCancel(b.Context())
	done := make(chan error)
	go func() { done <- gen.Run(ctx) }()
	go func() { done <- table.Run(ctx) }()
	require.NoError(b, table.WaitForCacheSync(ctx))
	stop()
	require.NoError(b, <-done)
	require.NoError(b, <-done)
	return table
}
