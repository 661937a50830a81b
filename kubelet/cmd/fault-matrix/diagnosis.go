//go:build linux

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plegkit/plegkit/kubelet/test/cluster"
)

const (
	// By then every activity has run into the fault, and its helpers are old enough to be blamed.
	askDoctorAfter = 50 * time.Second
	// doctorsTime is node-problem-detector's default timeout.
	doctorsTime = 5 * time.Second
	// lateExitTimeout is the one that doctor asks for on a busy host.
	lateExitTimeout = "20s"

	aCulprit = `\S+/` + string(culprit) + `-\d+: `
)

// diagnosis is what doctor and the kubelet's events made of a fault on one side.
type diagnosis struct {
	// verdict is doctor's first line, and empty if it was not asked.
	verdict string
	// nodeWarnings holds the reason of each warning that names no pod.
	nodeWarnings []string
	wrong        []string
}

func (s scenario) asksDoctor() bool { return s.round.meetsEveryFault && s.lasts > askDoctorAfter }

// isOfNode reports whether the fault is no pod's, not even that of one which it is aimed at.
func (f fault) isOfNode() bool { return !strings.HasPrefix(f.verdict, aCulprit) }

func (t *trial) isInnocent(pod string) bool {
	return t.fault.isOfNode() || !strings.HasPrefix(pod, string(culprit))
}

func (t *trial) misdiagnosed(format string, args ...any) {
	t.diagnosis.wrong = append(t.diagnosis.wrong, fmt.Sprintf(format, args...))
}

// doctorsReport is what the matrix reads of doctor's JSON.
type doctorsReport struct {
	Verdict  string
	Time     time.Time
	Problems []struct{ Pod, Reason, Cause, Error string }
}

func (t *trial) runDoctor(ctx context.Context, file string, flags ...string) (report doctorsReport, err error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	command := append([]string{t.plegctl, "doctor", "-r", t.node.Endpoint(), "-o", "json"}, flags...)
	output, _, err := t.node.Output(ctx, `exec "$@"`, command...)
	if err != nil {
		return report, err
	}
	err = errors.Join(os.WriteFile(filepath.Join(t.node.LogDir(), file), []byte(output), 0o600), json.Unmarshal([]byte(output), &report))
	return report, err
}

// askDoctor asks once, with the default time. The nodes can keep the host so busy that doctor
// leaves an exit undecided and asks for more time, which it then gets.
func (t *trial) askDoctor(ctx context.Context) {
	report, err := t.runDoctor(ctx, "doctor.json")
	if took := time.Since(report.Time); err == nil && took > doctorsTime {
		t.misdiagnosed("doctor took %v", took)
	}
	if err == nil && t.fault.hidesExits && strings.HasSuffix(report.Verdict, "not checked: late exits") {
		report, err = t.runDoctor(ctx, "patient-doctor.json", "--timeout", lateExitTimeout)
	}
	if err != nil {
		t.misdiagnosed("doctor gave no verdict: %v", err)
		return
	}

	t.diagnosis.verdict = report.Verdict
	want := t.fault.verdict
	if t.fault.curedByPatch && t.side.patched {
		want = "OK"
	}
	if !regexp.MustCompile("^" + want).MatchString(report.Verdict) {
		t.misdiagnosed("doctor says %q, not %q", report.Verdict, want)
	}
	for _, problem := range report.Problems {
		if problem.Pod != "" && problem.Cause == "" && t.isInnocent(problem.Pod) {
			t.misdiagnosed("doctor blames %s for %s: %s", problem.Pod, problem.Reason, problem.Error)
		}
	}
}

// checkEvents wants no warning on an innocent pod, and one on the node for a disk that stalls it.
func (t *trial) checkEvents(ctx context.Context) error {
	if t.side.variant == cluster.Stock {
		return nil
	}
	ofPods, err := t.warnings(ctx, t.namespace(), "involvedObject.kind=Pod")
	if err != nil {
		return err
	}
	for _, event := range ofPods {
		if t.isInnocent(event.InvolvedObject.Name) {
			t.misdiagnosed("the kubelet blames %s: %s", event.InvolvedObject.Name, event.Message)
		}
	}
	ofNode, err := t.warnings(ctx, metav1.NamespaceDefault, "involvedObject.name="+t.nodeName())
	if err != nil {
		return err
	}
	for _, event := range ofNode {
		if !strings.Contains(event.Message, "(pod ") {
			t.diagnosis.nodeWarnings = append(t.diagnosis.nodeWarnings, event.Reason)
		}
	}
	stallsOnDisk := strings.HasPrefix(t.fault.verdict, "DiskStuck") && t.asksDoctor() && !t.side.patched
	if want := []string{"PLEGDiskStuck"}; stallsOnDisk && !slices.Equal(t.diagnosis.nodeWarnings, want) {
		t.misdiagnosed("the node's warnings are %v, not %v", t.diagnosis.nodeWarnings, want)
	}
	return nil
}

func (t *trial) warnings(ctx context.Context, namespace, selector string) ([]v1.Event, error) {
	events, err := t.plane.Client.CoreV1().Events(namespace).List(ctx, metav1.ListOptions{FieldSelector: selector + ",type=Warning"})
	if err != nil {
		return nil, fmt.Errorf("list the events: %w", err)
	}
	return slices.DeleteFunc(events.Items, func(event v1.Event) bool { return !strings.HasPrefix(event.Reason, "PLEG") }), nil
}
