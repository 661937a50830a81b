package health_test

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/health"
	"github.com/plegkit/plegkit/internal/view"
	"github.com/plegkit/plegkit/pleg"
	"github.com/plegkit/plegkit/test/fakenode"
)

const browserAccept = "text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8"

// fixedReport is a third-party generator whose report never changes.
type fixedReport struct {
	pleg.Generator
	report pleg.Report
}

func (g fixedReport) Health() pleg.Report { return g.report }

func fullReport() pleg.Report {
	now := time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)
	ago := func(seconds int) time.Time { return now.Add(-time.Duration(seconds) * time.Second) }
	pod := pleg.PodRef{UID: "uid", Namespace: "shop", Name: "db-0"}
	container := pleg.ContainerRef{ID: strings.Repeat("0123456789abcdef", 4), Name: "postgres"}
	call := pleg.InspectTiming{Pod: pod, Container: container, Call: pleg.CallContainerStatus, Start: ago(9), Duration: 9 * time.Second, Err: pleg.ErrStuck}
	status := &pleg.PodStatus{PodRef: pod, IPs: []string{"10.0.0.1"}}
	mount := pleg.Mount{Type: "nfs4", Source: "10.0.0.5:/export", Path: "/data"}
	return pleg.Report{
		Time: now, State: pleg.HealthUnhealthy, Err: errBroken,
		Problems: []pleg.Problem{
			{Reason: pleg.ReasonListFailing, Since: ago(30), Call: pleg.CallListContainers, Err: errBroken},
			{Reason: pleg.ReasonStatusStuck, Since: ago(9), Pod: pod, Container: container, Call: pleg.CallContainerStatus, Err: pleg.ErrStuck},
		},
		Incidents: []pleg.Incident{{Duration: time.Minute, Problem: pleg.Problem{
			Reason: pleg.ReasonListBlocked, Since: ago(500), Pod: pod, Container: container, Call: pleg.CallListContainers, Err: pleg.ErrStuck,
			Cause: pleg.ReasonDiskStuck,
			Evidence: &pleg.Evidence{
				Time: ago(495), Visible: true, Mounts: []pleg.Mount{mount},
				Processes: []pleg.HostProcess{{
					PID: 7, Name: "runc", Role: pleg.RoleOCIRuntime, Verb: "update", Age: 5 * time.Second,
					State: pleg.ProcessDiskSleep, WaitsIn: "io_schedule", WaitsOn: mount, WaitsFor: "<hook>", WaitsForPID: 8,
				}},
				Shortage: &pleg.Shortage{Resource: pleg.ResourceCPU, Stalled: 0.5, LimitedBy: "/sys/fs/cgroup/a", TopPods: []pleg.PodUsage{{Pod: pod, Amount: 2}}},
			},
		}}},
		RuntimeName: "containerd", RuntimeVersion: "v2.4.2",
		Processes: pleg.ProcessReport{Enabled: true, Watched: 3, Unwatched: []pleg.UnwatchedReport{{Reason: pleg.UnwatchedDenied, Count: 1, Err: errBroken}}},
		Census:    pleg.Census{Pods: 1, RunningPods: 2, CreatedContainers: 3, RunningContainers: 4, ExitedContainers: 5, UnknownContainers: 6},
		Lists: pleg.ListReport{
			Period: time.Second, LastGood: ago(200), RunningSince: ago(4), RunningCall: pleg.CallListContainers,
			Recent: []pleg.ListTiming{{Start: ago(200), Duration: time.Second}, {Start: ago(30), Duration: 2 * time.Second, Err: errBroken}},
		},
		Inspections: pleg.InspectReport{Backlog: 1, InFlight: 2, Abandoned: 3, Window: 4, Timeouts: 5, Slowest: []pleg.InspectTiming{call}},
		Stream:      pleg.StreamReport{State: pleg.StreamLost, Since: ago(30), Err: errBroken, Connections: 1, Failures: 2, Missed: 3},
		Events: pleg.EventReport{
			Folded: 1, Vanished: 2, Subscribers: []pleg.SubscriberReport{{Pending: 3, FoldedPods: 4, Lag: 5 * time.Second}},
			Recent: []pleg.Event{
				{Type: pleg.PodSync, Time: ago(2), Pod: status},
				{Type: pleg.ContainerDied, Time: ago(1), Pod: status, Container: container,
					Status: &runtimeapi.ContainerStatus{State: runtimeapi.ContainerState_CONTAINER_EXITED, Reason: "Completed"}},
			},
		},
	}
}

// The keys are public. The file may gain keys, but must lose none.
func TestDebugJSONKeys(t *testing.T) {
	want, err := os.ReadFile("testdata/report.json")
	require.NoError(t, err)
	response := get(health.New(fixedReport{report: fullReport()}).DebugHandler(), "/debug/pleg", "")
	assert.Equal(t, 200, response.Code)
	assert.JSONEq(t, string(want), response.Body.String())
}

func TestDebugPage(t *testing.T) {
	page := get(health.New(fixedReport{report: fullReport()}).DebugHandler(), "/debug/pleg", browserAccept).Body.String()
	assert.Contains(t, page, "<h1>PLEG: Unhealthy</h1>")
	assert.Regexp(t, `StatusStuck.*shop/db-0.*postgres.*(0123456789abcdef){4}`, page)
	assert.Regexp(t, `(?s)"good".*height="20".*"failed".*height="40".*"running".*height="80"`, page)
	assert.Regexp(t, `(?s)ContainerDied.*exit 0 \(Completed\).*PodSync`, page)
	assert.Regexp(t, `(?s)Incidents.*ListBlocked.*1m0s.*PID 7: runc update.*at /data.*&lt;hook&gt;`, page)
	assert.Contains(t, page, "<dt>Runtime<dd>containerd v2.4.2\n")
	assert.Contains(t, page, "<dd>3 watched through the kernel; 1 not (Denied: "+errBroken.Error()+")\n")
	assert.NotRegexp(t, `<script|<link|src=|url\(|https?:`, page, "it must load nothing")
}

func TestVerboseHealthz(t *testing.T) {
	handler := health.New(fixedReport{report: fullReport()}).HealthzHandler()
	details := fmt.Sprintf("\nRuntime: containerd v2.4.2\nEvent stream: Lost (%[1]v)\nProcesses: 3 watched; 1 not (Denied: %[1]v)\n", errBroken)
	assert.Equal(t, get(handler, "/healthz", "").Body.String()+details, get(handler, "/healthz?verbose", "").Body.String())
}

func TestEveryReasonButListStaleHasAdvice(t *testing.T) {
	for _, reason := range append(view.Reasons(), health.ReasonStarved) {
		assert.Equal(t, reason == pleg.ReasonListStale, len(view.Advice([]pleg.Problem{{Reason: reason}})) == 0, reason)
	}
}

func TestDebugChoosesTheFormat(t *testing.T) {
	onBothPLEGs(t, fake.Options{}, func(t *testing.T, n *node) {
		for _, test := range []struct{ target, accept, want string }{
			{"/", "", "application/json"},
			{"/", "*/*", "application/json"},
			{"/", ";;=,", "application/json"},
			{"/", "application/json, text/html;q=0.5", "application/json"},
			{"/", "text/html;q=0", "application/json"},
			{"/", "text/*", "application/json"},
			{"/", "text/html, application/json", "application/json"},
			{"/", "application/json;q=0.1,\tText/HTML; Q=0.2", "text/html; charset=utf-8"},
			{"/?format=json", browserAccept, "application/json"},
			{"/", browserAccept, "text/html; charset=utf-8"},
		} {
			response := get(n.checker.DebugHandler(), test.target, test.accept)
			assert.Equal(t, test.want, response.Header().Get("Content-Type"), test)
			assert.Contains(t, response.Body.String(), "Starting")
			assert.NotRegexp(t, `null|0001-01-01|2562047h`, response.Body.String())
		}
	})
}

func TestNamesStayText(t *testing.T) {
	onBothPLEGs(t, fake.Options{}, func(t *testing.T, n *node) {
		pod := n.AddPod(fake.PodSpec{Name: hostileName, IPs: []string{hostileName}, Containers: []fake.ContainerSpec{{Name: hostileName}, {}}})
		pod.Container("app").ExitWith(fake.Exit{Reason: hostileName})
		n.Inject(fake.Match{ID: pod.Container(hostileName).ID()}, fake.Fault{Err: hostileError{}})
		n.start()
		fakenode.Pass(notice)

		page := get(n.checker.DebugHandler(), "/", browserAccept).Body.String()
		assert.Contains(t, page, `default/\x1b[2J\n\u202e&lt;script&gt;`)
		assert.NotContains(t, page, "<script")

		body := get(n.checker.DebugHandler(), "/", "").Body
		var report struct{ Problems []struct{ Pod string } }
		require.NoError(t, json.Unmarshal(body.Bytes(), &report))
		assert.Equal(t, strings.ToValidUTF8(hostileName, "\ufffd"), report.Problems[0].Pod)

		healthz := get(n.checker.HealthzHandler(), "/", "").Body.String()
		assert.Equal(t, 2, strings.Count(healthz, "\n"))
		assert.Regexp(t, `^[ -~\n\x{fffd}]*$`, page+body.String()+healthz)
	})
}

type hostileError struct{}

func (hostileError) Error() string { return hostileName }

func TestManyProblemsAreCounted(t *testing.T) {
	onBothPLEGs(t, fake.Options{}, func(t *testing.T, n *node) {
		for _, pod := range n.startWith(70)[:60] {
			stick(pod)
		}
		fakenode.Pass(time.Minute)
		assert.Contains(t, get(n.checker.HealthzHandler(), "/", "").Body.String(), "\nand 50 more\n")
		assert.Contains(t, get(n.checker.DebugHandler(), "/", browserAccept).Body.String(), "And 10 more")
	})
}
