package main

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/plegkit/plegkit/health"
	"github.com/plegkit/plegkit/internal/diagnose/evidence"
	"github.com/plegkit/plegkit/internal/view"
	"github.com/plegkit/plegkit/pleg"
)

var (
	databasePod   = pleg.PodRef{UID: "uid", Namespace: "shop", Name: "db-0"}
	stuckDatabase = pleg.Problem{Reason: pleg.ReasonStatusStuck, Pod: databasePod, Container: pleg.ContainerRef{ID: "c1"}, Err: pleg.ErrStuck}
)

func withEvidence(found evidence.Findings) findings {
	found.Pod = databasePod
	return findings{Diagnosis: health.Diagnosis{Problems: []pleg.Problem{stuckDatabase}}, reached: true, evidence: []evidence.Findings{found}}
}

func TestEachPodIsOneCulprit(t *testing.T) {
	sandbox := pleg.ContainerRef{ID: "s1", Sandbox: true}
	culprits := culpritsOf(health.Diagnosis{
		Problems: []pleg.Problem{
			{Reason: pleg.ReasonBacklog}, stuckDatabase,
			{Reason: pleg.ReasonShimStuck, Pod: databasePod, Container: sandbox},
			{Reason: pleg.ReasonStatusStuck, Container: pleg.ContainerRef{ID: "bare"}},
		},
		Inspections: []pleg.InspectTiming{{Pod: databasePod, Container: sandbox}, {Container: pleg.ContainerRef{ID: "another"}}},
	})
	assert.Equal(t, []evidence.Culprit{{Pod: databasePod, IDs: []string{"c1", "s1"}, ShimSuspected: true}, {IDs: []string{"bare"}}}, culprits)
}

func TestAdviceGoesByTheEvidence(t *testing.T) {
	update := evidence.Process{PID: 7, Name: "runc", Role: evidence.RoleOCIRuntime, Verb: "update", Age: 40 * time.Second}
	text := findingsText(withEvidence(evidence.Findings{Visible: true, Processes: []evidence.Process{update}}))
	assert.Contains(t, text, "On the host, for shop/db-0:\n  PID 7: runc update, 40s old, not blocked\n")
	assert.Contains(t, text, "Do not kill it")
	assert.NotContains(t, text, "kill 7")
	assert.NotContains(t, text, "Look for")

	text = findingsText(withEvidence(evidence.Findings{Visible: true}))
	assert.Contains(t, text, "no blocked process")
	assert.Contains(t, text, "shop/db-0: nothing on the host")
	assert.NotContains(t, text, "Look for")

	assert.Regexp(t, "(?s)lacks root or the host's PIDs.*Look for", findingsText(withEvidence(evidence.Findings{})))
	assert.Regexp(t, "(?s)there may be more.*Look for", findingsText(withEvidence(evidence.Findings{Visible: true, Incomplete: true})))
}

func TestEvidenceStaysTextAndShort(t *testing.T) {
	process := evidence.Process{PID: 7, Name: hostileName, State: evidence.StateDiskSleep, WaitsIn: hostileName}
	found := withEvidence(evidence.Findings{
		Visible:   true,
		Processes: slices.Repeat([]evidence.Process{process}, 50),
		Mounts:    []evidence.Mount{{Type: hostileName, Source: hostileName, Path: hostileName}},
	})
	var encoded strings.Builder
	require.NoError(t, view.WriteJSON(&encoded, newFindingsJSON(found)))

	text := findingsText(found)
	assert.Regexp(t, `^[ -~\n]*$`, text+encoded.String())
	assert.Contains(t, text, "PID 7: "+hostileShown)
	assert.Contains(t, text, "and 45 more")
	assert.Len(t, found.advice(), 1)
	assert.Equal(t, 50, strings.Count(encoded.String(), `"waitsIn"`))
}
