package conformance

import (
	"context"
	"fmt"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/health"
	"github.com/plegkit/plegkit/pleg"
)

func (n *node) endsLogged() []string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(n.log), func(line string) bool { return !strings.Contains(line, "PLEG problem ended") })
}

func TestAStallThatHasEndedIsRemembered(t *testing.T) {
	onEachContainerd(t, func(t *testing.T, n *node) {
		app := n.AddPods(3, 1)[1].Container("app")
		n.settle()
		began := time.Now()
		release := app.HoldLock()
		n.pass(5 * time.Minute)
		require.Empty(t, n.gen.Health().Incidents)
		release()
		n.pass(time.Hour)

		report := n.gen.Health()
		require.Empty(t, report.Problems)
		var reasons []pleg.Reason
		for _, incident := range report.Incidents {
			reasons = append(reasons, incident.Reason)
			assert.Equal(t, app.ID(), incident.Container.ID, incident.Reason)
			assert.Equal(t, "pod-2", incident.Pod.Name)
			assert.NotEmpty(t, incident.Call)
			assert.WithinDuration(t, began.Add(5*time.Minute), incident.Since.Add(incident.Duration), 2*period)
		}
		assert.ElementsMatch(t, []pleg.Reason{pleg.ReasonListStale, pleg.ReasonListBlocked, pleg.ReasonStatusStuck}, reasons)
		require.Len(t, n.endsLogged(), 3)
		for _, line := range n.endsLogged() {
			assert.Regexp(t, `"duration"=.*default/pod-2.*`+app.ID()+`.*"call"=`, line)
		}
	})
}

func TestARestartThatCuresAStallDoesNotEraseIt(t *testing.T) {
	onContainerd(t, func(t *testing.T, n *node) {
		app := n.AddPods(3, 1)[0].Container("app")
		n.settle()
		lift := app.Hang()
		app.Exit(1)
		n.pass(time.Hour)
		up := n.Down()
		lift()
		n.pass(30 * time.Second)
		up()
		n.pass(time.Minute)

		incidents := n.gen.Health().Incidents
		stall := slices.IndexFunc(incidents, func(incident pleg.Incident) bool { return incident.Container.ID == app.ID() })
		require.GreaterOrEqual(t, stall, 0)
		assert.Greater(t, incidents[stall].Duration, time.Hour)
		assert.Empty(t, incidents[stall].Cause)
	})
}

func TestHiccupsDoNotPushOutALongIncident(t *testing.T) {
	onContainerd(t, func(t *testing.T, n *node) {
		pod := n.AddPods(2, 1)[0]
		n.settle()
		stall := func(d time.Duration) {
			n.inject(fake.Match{ID: pod.Container("app").ID()}, fake.Fault{Delay: d, Times: 1})
			n.gen.RequestReinspect(pod.UID())
			n.pass(d + period)
		}
		stall(time.Minute)
		for range 100 {
			stall(3 * time.Second)
		}
		incidents := n.gen.Health().Incidents
		assert.Len(t, incidents, 64)
		assert.Equal(t, time.Minute, incidents[0].Duration)
	})
}

func TestStatusesThatAnOutageFindsOutAreItsVictims(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		pods := n.AddPods(10, 1)
		n.settle()
		n.inject(statusCalls, fake.Fault{Delay: 3 * time.Second, Times: 20})
		for _, pod := range pods {
			n.gen.RequestReinspect(pod.UID())
		}
		n.pass(2500 * time.Millisecond)
		n.Down()
		n.pass(n.nextList() + time.Minute)

		problems := n.gen.Health().Problems
		require.Equal(t, pleg.ReasonListFailing, problems[0].Reason)
		require.Greater(t, len(problems), len(pods))
		for _, problem := range problems {
			assert.True(t, problem.Container.ID == "" || problem.Cause == pleg.ReasonListFailing, problem)
		}
	})
}

func TestNoContainerIsBlamedForAListThatItsLockCannotBlock(t *testing.T) {
	onOtherProfiles(t, func(t *testing.T, n *node) {
		pods := n.AddPods(3, 1)
		n.settle()
		hangAndExit(pods[0])
		n.pass(n.nextList() + inspectTimeout)
		n.inject(containerList, hang)
		n.pass(2 * time.Minute)

		problems := n.gen.Health().Problems
		require.Equal(t, pleg.ReasonListBlocked, problems[0].Reason)
		require.Equal(t, pleg.ReasonStatusStuck, problems[1].Reason)
		assert.Zero(t, problems[0].Container)
	}, fake.CRIO, fake.CRIDockerd)
}

func TestOneNotFoundDoesNotHideThatEveryStatusFails(t *testing.T) {
	notFound := fake.Fault{Err: status.Error(codes.NotFound, "none")}
	onBothForEach(t, map[string]fake.Fault{"the others fail": {Err: errBroken}, "none is found": notFound}, func(t *testing.T, n *node, others fake.Fault) {
		pods := n.AddPods(6, 1)
		n.settle()
		for i, pod := range pods {
			fault := others
			if i == 0 {
				fault = notFound
			}
			n.inject(fake.Match{ID: pod.Container("app").ID()}, fault)
			pod.Container("app").Exit(1)
		}
		n.pass(threshold + n.nextList() + 5*period)

		healthy, _ := n.gen.Healthy()
		assert.Equal(t, status.Code(others.Err) == codes.NotFound, healthy, "the kubelet takes NotFound for an answer")
	})
}

func TestLongErrorsAreCutShort(t *testing.T) {
	onContainerd(t, func(t *testing.T, n *node) {
		n.AddPods(10, 1)
		n.inject(only(pleg.CallContainerStatus), fake.Fault{Err: status.Error(codes.Internal, strings.Repeat("x", 1<<20))})
		n.start(pleg.Options{})
		n.pass(threshold + time.Minute)

		checker := health.New(n.gen)
		healthz := httptest.NewRecorder()
		checker.HealthzHandler().ServeHTTP(healthz, httptest.NewRequestWithContext(t.Context(), "GET", "/", nil))
		assert.Less(t, healthz.Body.Len(), 16<<10)
		assert.Less(t, len(fmt.Sprint(n.log)), 64<<10)
		_, err := checker.Healthy()
		assert.Equal(t, codes.Internal, status.Code(err))
	})
}

// forgetful is a wrapper that does not pass its context on.
type forgetful struct{ pleg.EventRuntime }

func (f forgetful) ListPodSandbox(_ context.Context, filter *runtimeapi.PodSandboxFilter) ([]*runtimeapi.PodSandbox, error) {
	return f.EventRuntime.ListPodSandbox(context.Background(), filter)
}

func TestTheClientOptionReachesPastAWrapper(t *testing.T) {
	onContainerdForEach(t, map[string]bool{"with": true, "without": false}, func(t *testing.T, n *node, given bool) {
		n.watched = forgetful{n.Runtime}
		var options pleg.Options
		if given {
			options.Client = n.Runtime
		}
		n.settleWith(options)
		assert.Equal(t, given, n.gen.Health().RuntimeName == "containerd")

		_, err := n.newGenerator(n.watched, pleg.Options{Client: (*fake.Runtime)(nil)})
		assert.ErrorAs(t, err, new(*pleg.OptionError))
	})
}
