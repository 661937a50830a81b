package informer_test

import (
	"context"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/informer"
	"github.com/plegkit/plegkit/pleg"
)

// betweenLists runs a function once, after a list of sandboxes has been made.
type betweenLists struct {
	*fake.Runtime
	next atomic.Pointer[func()]
}

func (r *betweenLists) ListPodSandbox(ctx context.Context, filter *runtimeapi.PodSandboxFilter) ([]*runtimeapi.PodSandbox, error) {
	sandboxes, err := r.Runtime.ListPodSandbox(ctx, filter)
	if change := r.next.Swap(nil); change != nil {
		(*change)()
	}
	return sandboxes, err
}

func TestAPodThatIsMadeBetweenTheTwoListCallsHasItsLabelsAndIPs(t *testing.T) {
	for name, test := range map[string]struct {
		inFirstList, exits bool
		want               string
	}{
		"running":           {want: "start"},
		"exited":            {exits: true, want: "exit 1"},
		"in the first list": {inFirstList: true, want: "start initial"},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, false, func(t *testing.T, n *node) {
				runtime := &betweenLists{Runtime: n.Runtime}
				n.watched = runtime
				makePod := func() {
					app := n.AddPod(fake.PodSpec{Labels: map[string]string{"app": "web"}}).RunContainer(fake.ContainerSpec{})
					if test.exits {
						app.Exit(1)
					}
				}
				if test.inFirstList {
					runtime.next.Store(&makePod)
				}
				a := n.startPlain()
				if !test.inFirstList {
					runtime.next.Store(&makePod)
				}
				pass(2 * noticed)

				app := n.Pods()[0].Container("app")
				a.expect(app, test.want)
				assert.Equal(t, "web", a.told(app).PodLabels["app"])
				assert.NotEmpty(t, a.told(app).IPs)
			})
		})
	}
}

func TestAContainerWithoutLabelsIsInItsSandboxsPod(t *testing.T) {
	inBothModes(t, func(t *testing.T, n *node) {
		web := n.AddPod(fake.PodSpec{Name: "web", Labels: map[string]string{"app": "web"}})
		db := n.AddPod(fake.PodSpec{Name: "db"})
		early := web.RunContainer(fake.ContainerSpec{Unlabelled: true})
		other := db.RunContainer(fake.ContainerSpec{Unlabelled: true})
		a := n.startPlain()
		filtered := n.start(pleg.Options{}, informer.Options{LabelSelector: "app=web"})
		late := web.RunContainer(fake.ContainerSpec{Unlabelled: true})
		pass(settled)

		a.expect(early, "start initial")
		a.expect(late, "start")
		assert.Equal(t, db.Ref(), a.told(other).Pod)
		require.Len(t, a.ByPodUID(web.UID()), 2)
		assert.Equal(t, ids(a.ByPodUID(web.UID())), ids(filtered.List()))

		web.Sandbox().SetIPs("10.9.9.9")
		a.gen.RequestReinspect(web.UID())
		pass(noticed)
		assert.Equal(t, []string{"10.9.9.9"}, a.told(early).IPs)

		web.Remove()
		pass(settled)
		assert.Equal(t, web.Ref(), a.told(late).Pod)
	})
}
