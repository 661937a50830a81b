package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/internal/view"
	"github.com/plegkit/plegkit/pleg"
	"github.com/plegkit/plegkit/test/clitest"
)

func TestDemoTellsItsStoryIn15Seconds(t *testing.T) {
	for _, mode := range []string{modeEvented, modeRelist} {
		synctest.Test(t, func(t *testing.T) {
			s := plegctlFor(t, 15*time.Second, "watch", "--demo", "--mode", mode)

			assert.Equal(t, exitOK, s.code)
			assert.Regexp(t, `(?s)^TIME +EVENT +POD`+
				`.*\[Degraded\] +shop/db-0 +postgres +\w{13} +StatusStuck`+
				`.*ContainerDied +shop/web-7d9f8 +nginx +\w{13} +exit 137 \(OOMKilled\)`+
				`.*ContainerStarted +shop/web-7d9f8`+
				`.*\[Healthy\] +shop/db-0 +postgres +\w{13} +StatusStuck ended`+
				`.*ContainerStarted +shop/db-0 +postgres`, s.stdout.String())
			assert.Regexp(t, `ContainerDied +shop/db-0 +postgres +\w{13} +exit 1`, s.stdout.String())
		})
	}
}

func TestDemoLeavesNothingBehindEachRound(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		out := plegctlFor(t, 10*time.Minute+time.Second, "watch", "--demo").stdout.String()
		assert.Equal(t, 30, strings.Count(out, "StatusStuck ended"))
		assert.Equal(t, 4, strings.Count(out, "ContainerStarted")-strings.Count(out, "ContainerRemoved"))
	})
}

func TestWatchPrintsOnlyTheChosenPods(t *testing.T) {
	for args, want := range map[string][]string{
		"--namespace shop":                           {"shop/db-0", "shop/report-1", "shop/web-7d9f8"},
		"-n bank":                                    nil,
		"--pod db-0":                                 {"shop/db-0"},
		"--pod shop/db-0 -n shop":                    {"shop/db-0"},
		"--pod bank/db-0":                            nil,
		"--selector io.kubernetes.pod.name=db-0":     {"shop/db-0"},
		"-l io.kubernetes.pod.name!=db-0 --pod db-0": nil,
		"-l io.kubernetes.pod.name!=db-0 -l io.kubernetes.pod.name!=report-1": {"shop/web-7d9f8"},
	} {
		synctest.Test(t, func(t *testing.T) {
			s := plegctlFor(t, 19*time.Second, append([]string{"watch", "--demo", "-o", "json"}, strings.Fields(args)...)...)
			require.Equal(t, exitOK, s.code, s.stderr.String())
			pods := map[string]bool{}
			for line := range strings.Lines(s.stdout.String()) {
				event := decode(t, line)
				pods[fmt.Sprint(event["namespace"], "/", event["pod"])] = true
			}
			assert.Equal(t, want, slices.Sorted(maps.Keys(pods)), args)
		})
	}
}

func TestTheTableMarksOpeningEvents(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		out := plegctlFor(t, 15*time.Second, "watch", "--demo").stdout.String()
		assert.Regexp(t, `ContainerStarted +shop/db-0 +\(sandbox\) +\w{13} +[\d.]+ \[initial\]\n`, out)
		assert.Equal(t, 4, strings.Count(out, "[initial]"), "two sandboxes and two containers")
	})
}

func TestWatchJSON(t *testing.T) {
	for _, mode := range []string{modeEvented, modeRelist} {
		t.Run(mode, func(t *testing.T) {
			node := fake.New(fake.Options{})
			pod := node.AddPod(fake.PodSpec{UID: "u", Name: hostileName, IPs: []string{"10.0.0.7"}, Containers: []fake.ContainerSpec{{Image: "web:1"}}})
			app := pod.Container("app")
			// No process can have this PID, so the process watcher finds none.
			app.SetProcess(pleg.Process{PID: math.MaxInt32})
			s := startPlegctl(t, "watch", "-o", "json", "--mode", mode, "-r", clitest.Serve(t, node))
			expect := func(pattern string, want map[string]any) {
				got := decode(t, s.stdout.Await(t, ".*"+pattern+".*\n"))
				_, err := time.Parse(time.RFC3339Nano, got["time"].(string))
				require.NoError(t, err)
				want["time"], want["podUID"], want["namespace"], want["pod"] = got["time"], "u", "default", hostileName
				want["podIPs"] = []any{"10.0.0.7"}
				want["initial"] = want["type"] == "ContainerStarted"
				if want["sandbox"] == false {
					want["image"], want["attempt"] = "web:1", 0.0
					// A line waits only a second for its PID, which a loaded machine can miss.
					if got["pid"] != nil || want["type"] == "ContainerRemoved" {
						want["pid"] = float64(math.MaxInt32)
					}
				}
				assert.Equal(t, want, got)
			}

			expect(`"sandbox":true`, map[string]any{"type": "ContainerStarted", "containerID": pod.Sandbox().ID(), "container": "", "sandbox": true})
			expect(`"sandbox":false`, map[string]any{"type": "ContainerStarted", "containerID": app.ID(), "container": "app", "sandbox": false})
			app.Exit(0)
			expect("Died", map[string]any{"type": "ContainerDied", "containerID": app.ID(), "container": "app", "sandbox": false, "exitCode": 0.0, "reason": "Completed"})
			app.Remove()
			expect("Removed", map[string]any{"type": "ContainerRemoved", "containerID": app.ID(), "container": "app", "sandbox": false})

			assert.Regexp(t, `^(\{[ -~]*\}\n)*$`, s.stdout.String())
			if mode == modeRelist {
				assert.Zero(t, node.Calls(pleg.CallGetContainerEvents).Total)
			}
		})
	}
}

func TestWatchTableKeepsNamesTextAndServes(t *testing.T) {
	t.Parallel()
	node := fake.New(fake.Options{})
	pod := node.AddPod(fake.PodSpec{Name: hostileName, Containers: []fake.ContainerSpec{{Name: hostileName}, {}}})
	pod.Container(hostileName).ExitWith(fake.Exit{Reason: hostileName})
	node.Inject(fake.Match{ID: pod.Container("app").ID()}, fake.Fault{Err: errors.New(hostileName)})
	s := startPlegctl(t, "watch", "--debug", "--listen", "127.0.0.1:0", "-r", clitest.Serve(t, node))

	assert.Equal(t, 3, strings.Count(s.stdout.Await(t, "ContainerDied.*"), hostileShown), "pod, container and reason")
	assert.Equal(t, 2, strings.Count(s.stdout.Await(t, `\[Degraded\].*StatusFailing.*`), hostileShown), "pod and error")
	s.stderr.Await(t, "StatusFailing")
	assert.Regexp(t, `^[ -~\nµ]*$`, s.stdout.String()+s.stderr.String())

	url := s.stderr.Await(t, `http://[\d.:]+`)
	clitest.Eventually(t, func() bool {
		code, _ := clitest.Get(t, url+"/readyz")
		return code == http.StatusOK
	}, "a failing status does not hold readiness up")
	for path, want := range map[string]string{
		"/healthz":    "Degraded\n",
		"/readyz":     "ok\n",
		"/metrics":    `plegkit_problems{reason="StatusFailing"} 1`,
		"/debug/pleg": `"containerID": "` + pod.Container("app").ID(),
	} {
		code, body := clitest.Get(t, url+path)
		assert.Equal(t, http.StatusOK, code)
		assert.Contains(t, body, want)
	}

	taken := plegctl(t, "watch", "--demo", "--listen", strings.TrimPrefix(url, "http://"))
	assertOneLine(t, taken, exitProblem, "give --listen a free port")
}

func TestWatchGoesOnWithARuntimeThatOnlyHangs(t *testing.T) {
	t.Parallel()
	node := fake.New(fake.Options{})
	lift := node.Inject(fake.Match{}, fake.Fault{Hang: true})
	s := startPlegctl(t, "watch", "--listen", "127.0.0.1:0", "-r", clitest.Serve(t, node))

	url := s.stderr.Await(t, `http://[\d.:]+`)
	code, _ := clitest.Get(t, url+"/healthz")
	assert.Equal(t, http.StatusServiceUnavailable, code)
	code, body := clitest.Get(t, url+"/readyz")
	assert.Equal(t, http.StatusServiceUnavailable, code)
	assert.Contains(t, body, "has not synced")
	lift()
	s.stdout.Await(t, `\[Healthy\]`)
}

func TestWatchEndsWhenItsOutputFails(t *testing.T) {
	for failure, want := range map[error]int{syscall.EPIPE: exitOK, syscall.ENOSPC: exitProblem} {
		for _, format := range []string{"table", outputJSON} {
			synctest.Test(t, func(t *testing.T) {
				var stderr clitest.Output
				stdout := writerFunc(func([]byte) (int, error) { return 0, failure })
				assert.Equal(t, want, run(t.Context(), []string{"watch", "--demo", "-o", format}, system{stdout: stdout, stderr: &stderr}))
				assert.Equal(t, want != exitOK, strings.Contains(stderr.String(), "cannot write the output"))
			})
		}
	}
}

func TestWatchIsNotHeldByABlockedStream(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		blocked := writerFunc(func([]byte) (int, error) {
			<-t.Context().Done()
			return 0, syscall.EPIPE
		})
		watch := func(sys system) {
			ctx, cancel := context.WithTimeout(t.Context(), 10*time.Minute)
			defer cancel()
			start := time.Now()
			assert.Equal(t, exitOK, run(ctx, []string{"watch", "--demo", "--debug"}, sys))
			assert.Less(t, time.Since(start), 10*time.Minute+time.Second)
		}
		var stdout clitest.Output
		watch(system{stdout: blocked, stderr: blocked})
		watch(system{stdout: &stdout, stderr: blocked})
		assert.Equal(t, 30, strings.Count(stdout.String(), "StatusStuck ended"), "a blocked log must not stall the generator")
	})
}

func TestHealthRows(t *testing.T) {
	blocked := pleg.Problem{Reason: pleg.ReasonListBlocked, Call: pleg.CallListContainers, Err: pleg.ErrStuck}
	named := blocked
	named.Pod, named.Container = pleg.PodRef{Namespace: "a", Name: "b"}, pleg.ContainerRef{ID: "1", Name: "c"}
	degraded := func(problems ...pleg.Problem) pleg.Report {
		return pleg.Report{State: pleg.HealthDegraded, Problems: problems}
	}
	rows := func(before, now pleg.Report) []string {
		return view.Map(healthRows(before, now), func(r row) string { return strings.Join(r[1:], "|") })
	}

	assert.Equal(t, []string{"[Degraded]|a/b|c|1|ListBlocked: ListContainers: no answer from the runtime"}, rows(degraded(blocked), degraded(named)))
	assert.Empty(t, rows(degraded(named), degraded(named)))
	assert.Equal(t, []string{"[Starting]|-|-|-|ListBlocked: ListContainers: no answer from the runtime"},
		rows(pleg.Report{State: pleg.HealthStarting}, pleg.Report{State: pleg.HealthStarting, Problems: []pleg.Problem{blocked}}))
	assert.Equal(t, []string{"[Healthy]|a/b|c|1|ListBlocked ended after 0s"}, rows(degraded(named), pleg.Report{State: pleg.HealthHealthy}))

	for _, reason := range []pleg.Reason{
		pleg.ReasonStatusStuck, pleg.ReasonStatusFailing, pleg.ReasonUpdateCut, pleg.ReasonProcessGone, pleg.ReasonShimStuck,
	} {
		ends := named
		ends.Reason = reason
		stays := ends
		stays.Container.ID = "2"
		assert.Equal(t, []string{"[Degraded]|a/b|c|1|" + string(reason) + " ended after 0s"}, rows(degraded(ends, stays), degraded(stays)))
	}

	someShim := pleg.Problem{Reason: pleg.ReasonShimStuck, Err: pleg.ErrStuck}
	thisShim := someShim
	thisShim.Pod = named.Pod
	thisShim.Container = pleg.ContainerRef{ID: "1", Sandbox: true}
	assert.NotContains(t, strings.Join(rows(degraded(someShim), degraded(thisShim)), "\n"), "ended")
}
