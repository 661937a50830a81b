package main

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/plegkit/plegkit/health"
	"github.com/plegkit/plegkit/internal/view"
	"github.com/plegkit/plegkit/pleg"
)

var (
	databasePod   = pleg.PodRef{UID: "uid", Namespace: "shop", Name: "db-0"}
	stuckDatabase = pleg.Problem{Reason: pleg.ReasonStatusStuck, Pod: databasePod, Container: pleg.ContainerRef{ID: "c1"}, Err: pleg.ErrStuck}
)

func findingsWith(found pleg.Evidence) findings {
	found.Time = time.Unix(1000, 0)
	problem := stuckDatabase
	problem.Evidence = &found
	// Both of a pod's problems have the same evidence.
	return findings{Diagnosis: health.Diagnosis{Problems: []pleg.Problem{problem, problem}}, reached: true}
}

func TestAdviceGoesByTheEvidence(t *testing.T) {
	update := pleg.HostProcess{PID: 7, Name: "runc", Role: pleg.RoleOCIRuntime, Verb: "update", Age: 40 * time.Second}
	text := findingsText(findingsWith(pleg.Evidence{Visible: true, Processes: []pleg.HostProcess{update}}))
	assert.Contains(t, text, "On the host, for shop/db-0:\n  PID 7: runc update, 40s old, not blocked\n")
	assert.Contains(t, text, "Do not kill it")
	assert.NotContains(t, text, "kill 7")
	assert.NotContains(t, text, "Look for")

	text = findingsText(findingsWith(pleg.Evidence{Visible: true}))
	assert.Contains(t, text, "no blocked process")
	assert.Contains(t, text, "shop/db-0: nothing on the host")
	assert.NotContains(t, text, "Look for")

	assert.Regexp(t, "(?s)lacks root or the host's PIDs.*Look for", findingsText(findingsWith(pleg.Evidence{})))
	assert.Regexp(t, "(?s)there may be more.*Look for", findingsText(findingsWith(pleg.Evidence{Visible: true, Incomplete: true})))
}

func TestEvidenceStaysTextAndShort(t *testing.T) {
	process := pleg.HostProcess{PID: 7, Name: hostileName, State: pleg.ProcessDiskSleep, WaitsIn: hostileName}
	found := findingsWith(pleg.Evidence{
		Visible:   true,
		Processes: slices.Repeat([]pleg.HostProcess{process}, 50),
		Mounts:    []pleg.Mount{{Type: hostileName, Source: hostileName, Path: hostileName}},
	})
	var encoded strings.Builder
	require.NoError(t, view.WriteJSON(&encoded, newFindingsJSON(found)))

	text := findingsText(found)
	assert.Regexp(t, `^[ -~\n]*$`, text+encoded.String())
	assert.Contains(t, text, "PID 7: "+hostileShown)
	assert.Contains(t, text, "and 43 more")
	assert.Len(t, found.advice(), 1)
	assert.Equal(t, 3*50, strings.Count(encoded.String(), `"waitsIn"`), "in both problems, and once for the pod")
}
