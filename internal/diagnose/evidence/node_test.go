package evidence_test

import (
	"encoding/json"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/utils/clock"

	"github.com/plegkit/plegkit/internal/diagnose/blame"
	"github.com/plegkit/plegkit/internal/diagnose/evidence"
	"github.com/plegkit/plegkit/internal/view"
	"github.com/plegkit/plegkit/pleg"
	"github.com/plegkit/plegkit/test/proctest"
)

const (
	sandboxID   = "5a4db00000000000000000000000000000000000000000000000000000000001"
	containerID = "c0ffee0000000000000000000000000000000000000000000000000000000002"
	unlistedID  = "beef000000000000000000000000000000000000000000000000000000000003"
	inContainer = "/kubepods/poduid-1/" + containerID
	secret      = "hunter2"

	runtimePID = 2
	hold       = 2 * time.Second
	old        = 40 * time.Second
)

type process = proctest.Process

var (
	database   = pleg.PodRef{UID: "uid-1", Namespace: "shop", Name: "db-0"}
	containers = []blame.Container{
		{Pod: database, Ref: pleg.ContainerRef{ID: sandboxID, Sandbox: true}},
		{Pod: database, Ref: pleg.ContainerRef{ID: containerID, Name: "postgres"}},
	}
	stuckStatus = pleg.Problem{Reason: pleg.ReasonStatusStuck, Pod: database, Container: containers[1].Ref, Err: pleg.ErrStuck}
)

// node is a made-up host, on which containerd runs.
type node struct {
	*evidence.Host
	t *testing.T
}

func newNode(t *testing.T) node {
	n := node{Host: &evidence.Host{Proc: proctest.New(t), Cgroups: t.TempDir(), Clock: clock.RealClock{}}, t: t}
	n.add(runtimePID, process{Name: "containerd", Age: 10 * time.Minute})
	return n
}

// onNode runs a test in fake time.
func onNode(t *testing.T, test func(t *testing.T, n node)) {
	synctest.Test(t, func(t *testing.T) { test(t, newNode(t)) })
}

func (n node) add(pid int, p process) { proctest.Add(n.t, n.Proc, pid, p) }

// midway changes the host between two looks.
func (n node) midway(change func()) { time.AfterFunc(hold/2+time.Millisecond, change) }

// examine also checks that no environment or argument comes out.
func (n node) examine(problems ...pleg.Problem) *blame.Findings {
	examination := n.Begin(n.t.Context(), hold)
	examination.FollowForHold(n.t.Context())
	findings := examination.Conclude(n.t.Context(), hold, evidence.Known{Containers: containers, Problems: problems})

	encoded, err := json.Marshal(findings)
	require.NoError(n.t, err)
	assert.NotContains(n.t, string(encoded)+strings.Join(faults(findings), ""), secret)
	return findings
}

// evidence returns that for a status of the database that hangs, and the advice.
func (n node) evidence() (*pleg.Evidence, string) {
	problem := stuckStatus
	problem.Evidence = n.examine(problem).Pods[containerID]
	assert.False(n.t, problem.Evidence.Incomplete)
	return problem.Evidence, view.Advice([]pleg.Problem{problem})[0]
}

func faults(findings *blame.Findings) (lines []string) {
	for _, fault := range findings.NodeFaults {
		lines = append(lines, view.Summary(fault))
	}
	for _, fault := range findings.PodFaults {
		lines = append(lines, view.PodName(fault.Pod)+": "+view.Summary(fault))
	}
	return lines
}

func words(file, text string) map[string]string {
	return map[string]string{file: strings.ReplaceAll(text, " ", "\x00") + "\x00"}
}
