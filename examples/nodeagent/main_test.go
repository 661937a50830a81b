package main

import (
	"context"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/informer"
	"github.com/plegkit/plegkit/pleg"
	"github.com/plegkit/plegkit/test/clitest"
)

type agent struct {
	*clitest.Output
	url  string
	stop func()
}

// start runs the agent, and waits until it is ready.
func start(t *testing.T, endpoint, state string) agent {
	ctx, cancel := context.WithCancel(t.Context())
	out, done := new(clitest.Output), make(chan error)
	go func() { done <- run(ctx, endpoint, "127.0.0.1:0", state, out) }()
	stop := sync.OnceFunc(func() {
		cancel()
		assert.NoError(t, <-done)
	})
	t.Cleanup(stop)
	url := out.Await(t, `http://[\d.:]+`)
	clitest.Eventually(t, func() bool {
		code, _ := clitest.Get(t, url+"/readyz")
		return code == http.StatusOK
	})
	return agent{out, url, stop}
}

func TestOnTheFake(t *testing.T) {
	a := start(t, "", "")
	assert.Contains(t, a.String(), `crash: pod="default/pod-1" container="app" exitCode=2`)
	assert.Contains(t, a.String(), `OOM kill: pod="default/pod-2" container="app" exitCode=137`)

	code, _ := clitest.Get(t, a.url+"/healthz")
	assert.Equal(t, http.StatusOK, code)
	_, body := clitest.Get(t, a.url+"/metrics")
	assert.Contains(t, body, "\nkubelet_running_pods 3\n")
	_, body = clitest.Get(t, a.url+"/containers")
	assert.Regexp(t, `^pod="default/pod-3" container="app" image=".+" ips=\[[\d.]+\]\n$`, body)
}

// withAndWithoutAStream runs a test on a runtime that has a stream, and on one that must be polled.
func withAndWithoutAStream(t *testing.T, test func(t *testing.T, node *fake.Runtime, streams bool)) {
	t.Run("evented", func(t *testing.T) { test(t, fake.New(fake.Options{}), true) })
	t.Run("polling", func(t *testing.T) { test(t, fake.New(fake.Options{NoEventStream: true}), false) })
}

func TestACrashThatIsRemovedAtOnceIsReported(t *testing.T) {
	withAndWithoutAStream(t, func(t *testing.T, node *fake.Runtime, streams bool) {
		app := node.AddPods(1, 1)[0].Container("app")
		a := start(t, clitest.Serve(t, node), "")
		app.Hang()
		app.Exit(42)
		app.Remove()
		if streams {
			a.Await(t, `crash: pod="default/pod-1" container="app" exitCode=42`)
		} else {
			a.Await(t, `unknown exit: pod="default/pod-1" container="app" exitCode=-1`)
		}
	})
}

func TestALateOOMReasonIsOneReportThoughTheContainerRestarts(t *testing.T) {
	withAndWithoutAStream(t, func(t *testing.T, node *fake.Runtime, _ bool) {
		pod := node.AddPods(1, 2)[0]
		app := pod.Container("app")
		a := start(t, clitest.Serve(t, node), "")
		pod.Container("app-2").Exit(0)
		app.Exit(137)
		clitest.Eventually(t, func() bool {
			_, table := clitest.Get(t, a.url+"/containers")
			return table == ""
		})
		app.SetReason("OOMKilled")
		app.Restart()
		a.Await(t, `OOM kill: pod="default/pod-1" container="app"`)
		assert.NotContains(t, a.String(), "crash")
	})
}

func TestACreatedContainerThatIsRemovedIsNoExit(t *testing.T) {
	node := fake.New(fake.Options{NoEventStream: true})
	pod := node.AddPods(1, 1)[0]
	created := pod.CreateContainer(fake.ContainerSpec{Name: "never"})
	a := start(t, clitest.Serve(t, node), "")
	created.Remove()
	pod.Container("app").Exit(1)
	a.Await(t, `exitCode=1`)
	a.stop()
	assert.NotContains(t, a.String(), "never")
}

func TestEachCrashIsReportedOnceAcrossRestarts(t *testing.T) {
	withAndWithoutAStream(t, func(t *testing.T, node *fake.Runtime, _ bool) {
		pods, endpoint, state := node.AddPods(2, 1), clitest.Serve(t, node), filepath.Join(t.TempDir(), "new")
		first := start(t, endpoint, state)
		pods[0].Container("app").Exit(1)
		first.Await(t, `exitCode=1`)
		first.stop()

		pods[1].Container("app").Exit(2)
		second := start(t, endpoint, state)
		second.stop()
		assert.Equal(t, 1, strings.Count(second.String(), "crash"))
		assert.Contains(t, second.String(), "exitCode=2")
		assert.NotContains(t, start(t, endpoint, state).String(), "crash")
	})
}

func TestOnlyAGraverVerdictIsReportedAgain(t *testing.T) {
	var out strings.Builder
	crashes := reporter{dir: t.TempDir(), out: &out}
	unknown, crash := informer.Exit{Code: -1}, informer.Exit{Code: 137, Known: true}
	oom := informer.Exit{Code: 137, Known: true, Reason: informer.ReasonOOMKilled}
	for _, exit := range []informer.Exit{unknown, unknown, crash, unknown, oom, crash, oom} {
		crashes.report(&informer.Container{ID: "a/b", State: pleg.StateExited, Exit: exit})
	}
	assert.Regexp(t, `^unknown exit: .*\ncrash: .*\nOOM kill: .*\n$`, out.String())
}

func TestOldReportsOfContainersThatHaveGoneAreForgotten(t *testing.T) {
	node, state := fake.New(fake.Options{}), t.TempDir()
	app := node.AddPods(1, 1)[0].Container("app")
	app.Exit(1)
	// Files are pruned in the order of their names, so the stale one comes last.
	ages := map[string]time.Duration{app.ID() + ".reported": 2 * time.Hour, "notes.txt": 2 * time.Hour, "recent.reported": time.Minute, "stale.reported": 2 * time.Hour}
	for name, age := range ages {
		require.NoError(t, os.WriteFile(filepath.Join(state, name), []byte("crash"), 0o600))
		require.NoError(t, os.Chtimes(filepath.Join(state, name), time.Time{}, time.Now().Add(-age)))
	}
	start(t, clitest.Serve(t, node), state)
	clitest.Eventually(t, func() bool {
		_, err := os.Stat(filepath.Join(state, "stale.reported"))
		return os.IsNotExist(err)
	})
	left, err := os.ReadDir(state)
	require.NoError(t, err)
	assert.Len(t, left, len(ages)-1)
}
