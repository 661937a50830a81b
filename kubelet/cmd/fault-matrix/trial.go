//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/tools/cache"

	"github.com/plegkit/plegkit/kubelet/test/cluster"
	"github.com/plegkit/plegkit/test/realnode"
)

const (
	setUpPatience = 5 * time.Minute
	// settle lets the pods' syncs end before the fault, and a second start show after it.
	settle = 3 * time.Second
)

// trial is one scenario on one side's node.
type trial struct {
	scenario
	side side
	// plane is shared with all other trials, from which number sets this one apart.
	plane   *cluster.ControlPlane
	number  int
	plegctl string
	// delay is how long after the first side this one meets the fault.
	delay time.Duration

	node    *realnode.Node
	cluster *cluster.Cluster
	// proxy and mount are nil unless the fault needs them.
	proxy *realnode.Proxy
	mount *realnode.DeadMount
	// apiPods follows the API server's pods.
	apiPods cache.Store
	// cleanUps run before the node is removed.
	cleanUps []func() error

	// pods and outcomes are in the order of the scenario's cells.
	pods      []*pod
	outcomes  []outcome
	diagnosis diagnosis
	// trigger is a pod for the fault's own use, and is not judged.
	trigger *pod
}

// outcome is how one cell went on one side.
type outcome struct {
	// took runs from the activity's start, and doneAt from the fault's.
	took   time.Duration
	doneAt time.Duration
	// wrong is nil if the outcome is right.
	wrong error
}

func (t *trial) nodeName() string { return cluster.NumberedNode(t.number) }

func (t *trial) namespace() string { return t.nodeName() }

func (t *trial) setUp(ctx context.Context, kubelets cluster.Kubelets) (err error) {
	watching, stopWatching := context.WithCancel(ctx)
	t.cleanUps = append(t.cleanUps, func() error {
		stopWatching()
		return nil
	})
	ctx, cancel := context.WithTimeout(ctx, setUpPatience)
	defer cancel()
	t.node, err = realnode.Start(ctx, realnode.Options{
		PatchedContainerd: t.side.patched,
		OwnDisk:           t.fault.ownDisk || t.round.ownDisk,
		// With many nodes at once, that alone would take a core.
		NoStatsCollection: true,
	})
	if err != nil {
		return err
	}
	restoreCPU, err := t.node.YieldCPU()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, restoreCPU()) }()
	if t.fault.deadMount {
		t.mount, err = t.node.MountDeadFUSE(ctx)
		if err != nil {
			return err
		}
		t.cleanUps = append(t.cleanUps, t.mount.Close)
	}
	endpoint := t.node.Endpoint()
	if t.fault.holdsOwnUpdates {
		t.proxy, err = realnode.NewProxy(filepath.Join(t.node.Dir(), "proxy.sock"), endpoint)
		if err != nil {
			return err
		}
		endpoint = t.proxy.Endpoint()
	}
	for i, c := range t.cells() {
		t.pods = append(t.pods, newPod(t, c, fmt.Sprintf("%s-%d", c.role, i)))
	}
	t.trigger = newPod(t, cell{}, "trigger")
	if err := eachPod(append(t.pods, t.trigger), func(p *pod) error { return p.prepare(ctx) }); err != nil {
		return err
	}

	namespace := &v1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: t.namespace()}}
	if _, err := t.plane.Client.CoreV1().Namespaces().Create(ctx, namespace, metav1.CreateOptions{}); err != nil {
		return err
	}
	joined, leave, err := t.plane.Join(ctx, t.node, t.number, cluster.Options{Kubelets: kubelets, Variant: t.side.variant, Endpoint: endpoint, Config: t.round.config})
	if err != nil {
		return err
	}
	t.cluster = joined
	t.cleanUps = append(t.cleanUps, leave)
	t.watchPods(watching)
	return eachPod(append(t.runningPods(), t.trigger), func(p *pod) error { return p.create(ctx) })
}

func (t *trial) watchPods(ctx context.Context) {
	var controller cache.Controller
	t.apiPods, controller = cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(t.cluster.Client.CoreV1().RESTClient(), "pods", t.namespace(), fields.Everything()),
		ObjectType:    &v1.Pod{},
		Handler:       cache.ResourceEventHandlerFuncs{},
	})
	go controller.RunWithContext(ctx)
}

func eachPod(pods []*pod, step func(*pod) error) error {
	errs := make([]error, len(pods))
	var wg sync.WaitGroup
	for i, p := range pods {
		wg.Go(func() {
			if err := step(p); err != nil {
				errs[i] = fmt.Errorf("%s: %w", p.name, err)
			}
		})
	}
	wg.Wait()
	return errors.Join(errs...)
}

// runningPods returns the cells' pods that run before the fault.
func (t *trial) runningPods() []*pod {
	return slices.DeleteFunc(slices.Clone(t.pods), func(p *pod) bool { return p.activity.createsPod })
}

func (t *trial) runningCulprits() []*pod {
	return slices.DeleteFunc(t.runningPods(), func(p *pod) bool { return p.role != culprit })
}

// run fills in the outcomes. Its error says that the trial itself broke down.
func (t *trial) run(ctx context.Context) error {
	sleep(ctx, settle+t.round.warmUp+t.delay)
	if err := eachPod(t.pods, func(p *pod) error { return p.activity.beforeFault.call(ctx, p) }); err != nil {
		return err
	}
	mend, err := t.fault.begin(ctx, t)
	if mend != nil {
		t.cleanUps = append(t.cleanUps, mend)
	}
	if err != nil {
		return fmt.Errorf("make the fault: %w", err)
	}
	began := time.Now()
	acting, cancel := context.WithDeadline(ctx, began.Add(t.patience()))
	defer cancel()

	var wg sync.WaitGroup
	var mendErr, restartErr error
	wg.Go(func() {
		sleep(ctx, t.lasts)
		mendErr = mend()
	})
	if t.round.restart != nil {
		wg.Go(func() {
			sleep(ctx, t.restartAfter())
			restartErr = t.round.restart(ctx, t)
		})
	}
	if t.asksDoctor() {
		wg.Go(func() {
			sleep(ctx, askDoctorAfter)
			t.askDoctor(ctx)
		})
	}
	t.outcomes = make([]outcome, len(t.pods))
	for i, p := range t.pods {
		wg.Go(func() { t.outcomes[i] = t.act(acting, p, began) })
	}
	wg.Wait()

	sleep(ctx, settle)
	for i, p := range t.pods {
		if t.outcomes[i].wrong == nil {
			t.outcomes[i].wrong = p.verify()
		}
	}
	return errors.Join(mendErr, restartErr, t.checkEvents(ctx), ctx.Err())
}

func (t *trial) act(ctx context.Context, p *pod, faultBegan time.Time) outcome {
	// A culprit's own update is what runs into the fault.
	if p.activity.resize == "" || p.role != culprit {
		sleep(ctx, t.actAfter())
	}
	began := time.Now()
	err := p.activity.act(ctx, p)
	return outcome{took: time.Since(began), doneAt: time.Since(faultBegan), wrong: err}
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}

func (t *trial) saveLogs(folder string) error {
	if t.node == nil {
		return nil
	}
	return os.CopyFS(filepath.Join(folder, t.side.name), os.DirFS(t.node.LogDir()))
}

func (t *trial) close() (err error) {
	for _, cleanUp := range t.cleanUps {
		err = errors.Join(err, cleanUp())
	}
	if t.proxy != nil {
		t.proxy.Close()
	}
	for _, p := range t.pods {
		if p.server != nil {
			p.server.Stop()
		}
	}
	if t.node != nil {
		err = errors.Join(err, t.node.Close())
	}
	return err
}
