//go:build measure

package containerd

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/plegkit/plegkit/test/realnode"
)

func (d doctorOnNode) fill(t *testing.T, pods int) (lastContainer string) {
	ids := make([]string, pods)
	var starting errgroup.Group
	starting.SetLimit(4)
	for i := range pods {
		starting.Go(func() error {
			pod, err := d.RunPod(t.Context(), realnode.PodSpec{Name: fmt.Sprint("pod-", i), HostNetwork: true})
			if err == nil {
				ids[i], err = d.RunContainer(t.Context(), pod, realnode.ContainerSpec{Name: "app"})
			}
			return err
		})
	}
	require.NoError(t, starting.Wait())
	return ids[pods-1]
}

func (d doctorOnNode) keepBusy(t *testing.T, name string) {
	spin := realnode.ContainerSpec{Name: "spin", Command: []string{"sh", "-c", "while :; do :; done"}}
	_, err := d.RunContainer(patient(t), runPod(t, d.Pods, name), spin)
	require.NoError(t, err)
}

// comeAndGo starts a pod and deletes it again.
func (d doctorOnNode) comeAndGo(ctx context.Context, name string) error {
	pod, err := d.RunPod(ctx, realnode.PodSpec{Name: name})
	if err != nil {
		return err
	}
	if _, err := d.RunContainer(ctx, pod, realnode.ContainerSpec{Name: "init", Command: []string{"true"}}); err != nil {
		return err
	}
	if _, err := d.RunContainer(ctx, pod, realnode.ContainerSpec{Name: "app"}); err != nil {
		return err
	}
	return d.RemovePod(ctx, pod)
}

func TestLongDoctorRaisesNoFalseAlarmOnABusyNode(t *testing.T) {
	const runs, churners = 200, 6
	d := doctorOnNode{realnode.ForTest(t, realnode.Options{}), string(buildPlegctl(t))}
	d.fill(t, 30)
	d.keepBusy(t, "busy-1")
	d.keepBusy(t, "busy-2")
	var churned atomic.Int64
	var done atomic.Bool
	var churning sync.WaitGroup
	for i := range churners {
		churning.Go(func() {
			for !done.Load() && assert.NoError(t, d.comeAndGo(t.Context(), fmt.Sprint("churn-", i))) {
				churned.Add(1)
			}
		})
	}

	var ok int
	for range runs {
		output, code := d.shell(t, `exec "$@"`, d.command()...)
		if assert.Zero(t, code, output) && assert.Regexp(t, "^OK: .* nothing on the host is stuck", output) {
			ok++
		}
	}
	done.Store(true)
	churning.Wait()
	t.Logf("measured: OK in %d of %d runs, while %d pods came and went", ok, runs, churned.Load())
}

func TestLongDoctorAnswersInTimeAt250Pods(t *testing.T) {
	const problemDetectorsTimeout = 5 * time.Second
	d := doctorOnNode{realnode.ForTest(t, realnode.Options{}), string(buildPlegctl(t))}
	last := d.fill(t, 250)
	measure := func(what, verdict string) {
		var took []time.Duration
		for range 5 {
			began := time.Now()
			output, _ := d.shell(t, `exec "$@"`, d.command()...)
			took = append(took, time.Since(began))
			assert.Regexp(t, verdict, strings.SplitN(output, "\n", 2)[0], output)
		}
		assert.Less(t, slices.Max(took), problemDetectorsTimeout)
		t.Logf("measured: %s: at most %v in %d runs", what, slices.Max(took).Round(10*time.Millisecond), len(took))
	}

	measure("healthy", "^OK: .* nothing on the host is stuck")
	d.keepBusy(t, "busy-1")
	d.keepBusy(t, "busy-2")
	measure("both cores busy", "^OK: .* nothing on the host is stuck")
	release, err := d.HoldUpdate(patient(t), last)
	require.NoError(t, err)
	measure("and a resize held", "^default/pod-249: ListBlocked")
	require.NoError(t, release())
}

// The proxy stands for a runtime whose statuses are slow. The shortage is real.
func TestLongDoctorSaysWhatIsShort(t *testing.T) {
	d := doctorOnNode{realnode.ForTest(t, realnode.Options{}), string(buildPlegctl(t))}
	d.fill(t, 20)
	pod := runPod(t, d.Pods, "many")
	for i := range 283 {
		createContainer(t, d.Pods, pod, fmt.Sprint("created-", i))
	}
	for i := range 3 {
		d.keepBusy(t, fmt.Sprint("busy-", i))
	}
	proxy := d.ProxyForTest(t)
	proxy.DelayStatus(600 * time.Millisecond)

	output, code := d.shell(t, `exec "$@"`, d.plegctl, "doctor", "-r", proxy.Endpoint())

	t.Log(output)
	assert.Equal(t, 1, code)
	assert.Regexp(t, `^Overloaded: a stock kubelet would go NotReady \((19|20)\ds relist\); short of CPU\n`, output)
	assert.Regexp(t, `default/busy-\d uses 0.\d+ cores`, output)
}
