//go:build measure && linux

package e2e

import (
	"fmt"
	"os"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/tools/cache"

	"github.com/plegkit/plegkit/test/realnode"
)

// relistPeriod is the stock kubelet's, and plegkit's shortest.
const relistPeriod = time.Second

// milestone is a point in a pod's life, as the API server shows it.
type milestone string

const (
	running   milestone = "running"
	restarted milestone = "restarted"
	succeeded milestone = "succeeded"
	gone      milestone = "gone"
)

type sighting struct {
	pod       string
	milestone milestone
}

// side is one kubelet of a comparison, with a watch on its pods.
type side struct {
	*testCluster
	// exits holds the FIFO of each pod that can be told to exit.
	exits map[string]*os.File
	// firstRelist is when the kubelet first listed the node.
	firstRelist time.Time

	mu sync.Mutex
	// seen holds when the watch first showed each milestone.
	seen       map[sighting]time.Time
	lastChange time.Time
	// changed wakes the one goroutine that waits for a milestone.
	changed chan struct{}
}

// startSide returns once a first pod has come and gone, which pays for what the
// kubelet and containerd do only once.
func startSide(t *testing.T, v variant) *side {
	s := &side{
		testCluster: startCluster(t, v, setup{node: realnode.Options{Release: realnode.Release(*containerdFlag)}, timed: true, config: fmt.Sprintf("maxPods: %d\n", max(110, *fullPods))}),
		exits:       map[string]*os.File{}, seen: map[sighting]time.Time{}, changed: make(chan struct{}, 1),
	}
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(s.Client.CoreV1().RESTClient(), "pods", metav1.NamespaceDefault, fields.Everything()),
		ObjectType:    &v1.Pod{},
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    func(pod any) { s.see(pod, false) },
			UpdateFunc: func(_, pod any) { s.see(pod, false) },
			DeleteFunc: func(pod any) { s.see(pod, true) },
		},
	})
	go informer.RunWithContext(t.Context())
	s.createExitable("warm-up", v1.RestartPolicyAlways)
	s.await(running, "warm-up")
	s.delete("warm-up")
	s.await(gone, "warm-up")
	return s
}

func (s *side) see(object any, deleted bool) {
	now := time.Now()
	pod, ok := object.(*v1.Pod)
	if !ok {
		s.t.Errorf("the watch broke and missed a deletion, so its times are wrong: %v", object)
		return
	}
	reached := map[milestone]bool{gone: deleted, succeeded: pod.Status.Phase == v1.PodSucceeded}
	for _, app := range pod.Status.ContainerStatuses {
		reached[running] = pod.Status.Phase == v1.PodRunning && app.State.Running != nil
		reached[restarted] = reached[running] && app.RestartCount > 0
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lastChange = now
	for m, yes := range reached {
		if key := (sighting{pod.Name, m}); yes && s.seen[key].IsZero() {
			s.seen[key] = now
		}
	}
	select {
	case s.changed <- struct{}{}:
	default:
	}
}

// seenBy waits for a milestone until a deadline. The time is the watch's.
func (s *side) seenBy(deadline time.Time, m milestone, pod string) (at time.Time, ok bool) {
	for {
		s.mu.Lock()
		at, ok = s.seen[sighting{pod, m}]
		s.mu.Unlock()
		if ok || time.Now().After(deadline) {
			return at, ok
		}
		select {
		case <-s.changed:
		case <-time.After(time.Until(deadline)):
		}
	}
}

// await returns when the last of the pods reached a milestone.
func (s *side) await(m milestone, pods ...string) (last time.Time) {
	for _, pod := range pods {
		at, ok := s.seenBy(time.Now().Add(patience), m, pod)
		require.True(s.t, ok, "%s: %s was never %s", s.variant, pod, m)
		if at.After(last) {
			last = at
		}
	}
	return last
}

// sinceFirstRelist is the time from the start of the first relist to that of the last.
func (s *side) sinceFirstRelist() time.Duration {
	return time.Duration(s.metric(s.t, "kubelet_pleg_relist_interval_seconds_sum") * float64(time.Second))
}

// findRelists catches a relist as it happens. From then on, one scrape tells when
// the last one began.
func (s *side) findRelists() {
	before := s.sinceFirstRelist()
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
		if since := s.sinceFirstRelist(); since != before {
			s.firstRelist = time.Now().Add(-since)
			return
		}
	}
	require.FailNow(s.t, "the kubelet does not relist", s.variant)
}

// awaitPhase returns when that share of a relist period has passed, and the node
// has been still for over a period. Any sooner, the stock kubelet's pod workers
// would still owe a relist to the step before.
func (s *side) awaitPhase(share float64) {
	s.mu.Lock()
	still := s.lastChange.Add(relistPeriod + relistPeriod/10)
	s.mu.Unlock()
	time.Sleep(time.Until(still))
	moment := s.firstRelist.Add(s.sinceFirstRelist() + time.Duration(share*float64(relistPeriod)))
	for time.Until(moment) < 0 {
		moment = moment.Add(relistPeriod)
	}
	time.Sleep(time.Until(moment))
}

// stoppable is a container "app" that exits as its script does, or at once on
// SIGTERM, so that no grace period is timed.
func stoppable(script string) v1.Container {
	c := container("app", "("+script+") & wait $!")
	c.Command[2] = "trap 'exit 0' TERM; " + c.Command[2]
	return c
}

// lastingPod runs until it is deleted, after init containers that exit at once.
func lastingPod(initContainers int) v1.PodSpec {
	spec := v1.PodSpec{Containers: []v1.Container{stoppable("sleep 100000")}}
	for i := range initContainers {
		spec.InitContainers = append(spec.InitContainers, container(fmt.Sprint("init-", i), "true"))
	}
	return spec
}

func briefJob() v1.PodSpec {
	return v1.PodSpec{RestartPolicy: v1.RestartPolicyNever, Containers: []v1.Container{container("app", "true")}}
}

// createExitable adds a pod that runs until [side.exit].
func (s *side) createExitable(pod string, policy v1.RestartPolicy) {
	path := s.path("signals", pod)
	require.NoError(s.t, syscall.Mkfifo(path, 0o600))
	// With both ends open here, neither this nor the container waits for the other.
	fifo, err := os.OpenFile(path, os.O_RDWR, 0)
	require.NoError(s.t, err)
	s.t.Cleanup(func() { _ = fifo.Close() })
	s.exits[pod] = fifo

	app := stoppable("read code </signals/$POD; exit $code")
	app.VolumeMounts = append(app.VolumeMounts, v1.VolumeMount{Name: "signals", MountPath: "/signals"})
	s.create(pod, v1.PodSpec{RestartPolicy: policy, Containers: []v1.Container{app}})
}

// exit has a pod's process exit, with no call to containerd.
func (s *side) exit(pod string, code int) {
	_, err := fmt.Fprintln(s.exits[pod], code)
	require.NoError(s.t, err)
}

func (s *side) crashItself(pod string) {
	s.exit(pod, 1)
	s.wantStarts[pod+".app"]++
}
