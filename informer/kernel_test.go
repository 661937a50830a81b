package informer_test

import (
	"context"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/informer"
	"github.com/plegkit/plegkit/pleg"
)

type cgroupTable map[uint64]string

func (c cgroupTable) Path(id uint64) (string, bool) {
	path, found := c[id]
	return path, found
}

// withNamespaces gives each process a mount namespace of its PID, and a PID namespace of twice that.
func withNamespaces(runtime *fake.Runtime) informer.ProcessReader {
	return readerFunc(func(ctx context.Context, id string) (pleg.Process, error) {
		process, err := runtime.ContainerProcess(ctx, id)
		process.MountNamespace = uint64(process.PID)
		process.PIDNamespace = 2 * uint64(process.PID)
		return process, err
	})
}

func idOf(c *informer.Container, found bool) string {
	if !found {
		return ""
	}
	return c.ID
}

func TestARemovedContainerIsFoundByTheKernelsNamesForAMinute(t *testing.T) {
	inBothModes(t, func(t *testing.T, n *node) {
		pod := n.AddPod(fake.PodSpec{IPs: []string{"10.0.0.7", "fd00::7"}})
		app := pod.RunContainer(fake.ContainerSpec{})
		app.SetProcess(pleg.Process{PID: 50})
		scope := "/kubepods.slice/cri-containerd-" + app.ID() + ".scope"
		cgroups := cgroupTable{1: "/system.slice", 2: scope, 3: scope + "/child"}
		a := n.start(pleg.Options{}, informer.Options{Processes: withNamespaces(n.Runtime), Cgroups: cgroups})
		pass(noticed)
		whileItRan := time.Now()
		lookUp := func() []string {
			return []string{
				idOf(a.ByCgroup(scope)), idOf(a.ByCgroupID(2)), idOf(a.ByCgroupID(3)),
				idOf(a.ByMountNamespace(50, whileItRan)), idOf(a.ByPIDNamespace(100, whileItRan)),
				idOf(a.ByIP(netip.MustParseAddr("::ffff:10.0.0.7"), whileItRan)), idOf(a.ByIP(netip.MustParseAddr("fd00::7"), whileItRan)),
			}
		}
		want := lookUp()
		for _, id := range want {
			require.Equal(t, app.ID(), id)
		}
		assert.Empty(t, idOf(a.ByCgroupID(1))+idOf(a.ByCgroupID(9))+idOf(a.ByPIDNamespace(0, whileItRan)))

		pass(noticed)
		pod.Remove()
		pass(50 * time.Second)
		assert.Equal(t, want, lookUp())
		removed, _ := a.ByCgroupID(2)
		assert.True(t, removed.Removed)
		assert.Empty(t, idOf(a.Get(app.ID())))
		assert.Empty(t, a.List())

		n.Inject(listCalls, fake.Fault{Hang: true})
		pass(15 * time.Second)
		assert.Equal(t, make([]string, len(want)), lookUp(), "though no list has come")
		assert.Zero(t, a.Held())
	})
}

func TestANumberOrAnAddressThatIsGivenOutAgainNamesItsOwnerOfTheTime(t *testing.T) {
	inBothModes(t, func(t *testing.T, n *node) {
		ip := netip.MustParseAddr("10.0.0.7")
		a := n.start(pleg.Options{}, informer.Options{Processes: withNamespaces(n.Runtime)})
		owners := func(at time.Time) []string { return []string{idOf(a.ByMountNamespace(50, at)), idOf(a.ByIP(ip, at))} }
		run := func() (*fake.Pod, string) {
			pod := n.AddPod(fake.PodSpec{IPs: []string{ip.String()}})
			app := pod.RunContainer(fake.ContainerSpec{})
			app.SetProcess(pleg.Process{PID: 50})
			pass(noticed)
			return pod, app.ID()
		}
		before := time.Now()
		pass(noticed)
		pod, first := run()
		inFirst := time.Now()
		pass(noticed)
		pod.Container("app").Exit(1)
		pass(noticed)
		assert.Equal(t, []string{"", first}, owners(time.Time{}), "a pod that crashes keeps its address")
		pod.Stop()
		pass(noticed)
		between := time.Now()
		pass(noticed)
		_, second := run()

		assert.Equal(t, []string{"", ""}, owners(before))
		assert.Equal(t, []string{first, first}, owners(inFirst))
		assert.Equal(t, []string{"", ""}, owners(between))
		assert.Equal(t, []string{second, second}, owners(time.Time{}))
	})
}

func TestNoLookupAllocates(t *testing.T) {
	table := syncedTable(t, 3)
	for _, lookup := range lookupsOf(table) {
		c := table.List()[0]
		assert.Zero(t, testing.AllocsPerRun(10, func() {
			if !lookup.found(c) {
				t.Error("not found by", lookup.name)
			}
		}), lookup.name)
	}
}
