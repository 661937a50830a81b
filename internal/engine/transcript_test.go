package engine

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/internal/engine/lists"
	"github.com/plegkit/plegkit/internal/engine/signals"
	"github.com/plegkit/plegkit/internal/engine/step"
	"github.com/plegkit/plegkit/internal/runtimes/reply"
	"github.com/plegkit/plegkit/pleg"
)

// TestTranscripts replays testdata/*.txt, which -rewrite regenerates. The commands:
//
//	start [evented] [window=N]  makes a machine and steps it
//	wait for=D                  lets time pass, with the steps that the machine booked
//	step [after=D]              the same, and then one step with the inputs below
//	report                      prints the state and the problems
//
// The inputs, one on each line. An id that starts with "s" is a sandbox's.
//
//	sandboxes-listed
//	list POD/ID:STATE... | list error
//	status ID STATE [EXIT-CODE] | status ID not-found | status ID error
//	version NAME VERSION
//	relist POD | reinspect POD | reader POD
//	stream opened | stream ended
//	signal POD/ID started|stopped|deleted
func TestTranscripts(t *testing.T) {
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
		r := &replay{t: t, calls: map[string]step.CallID{}}
		datadriven.RunTest(t, path, func(_ *testing.T, d *datadriven.TestData) string { return r.run(d) })
	})
}

// replay plays the runtime and the clock.
type replay struct {
	t       *testing.T
	machine *Machine
	printer printer
	// now and wake count from the start.
	now, wake time.Duration
	// calls holds the latest call about each container, and under "" the latest list.
	calls       map[string]step.CallID
	versionCall step.CallID
}

func (r *replay) run(d *datadriven.TestData) string {
	args := map[string]string{}
	for _, arg := range d.CmdArgs {
		args[arg.Key] = strings.Join(arg.Vals, "")
	}
	switch d.Cmd {
	case "start":
		config, err := NewConfig(pleg.Options{Window: r.number(cmp.Or(args["window"], "0"))}, d.HasArg("evented"))
		require.NoError(r.t, err)
		r.machine = New(config)
		r.step(&Inputs{})
	case "wait":
		r.pass(args["for"])
	case "step":
		r.pass(cmp.Or(args["after"], "10ms"))
		inputs := &Inputs{}
		for line := range strings.Lines(d.Input) {
			r.parse(strings.Fields(line), inputs)
		}
		r.step(inputs)
	case "report":
		r.printer.report(r.machine.Report(epoch().Add(r.now)))
	default:
		d.Fatalf(r.t, "unknown command %q", d.Cmd)
	}
	return r.printer.take()
}

func epoch() time.Time { return time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC) }

func (r *replay) pass(duration string) {
	d, err := time.ParseDuration(duration)
	require.NoError(r.t, err)
	end := r.now + d
	for r.wake > 0 && r.wake <= end {
		r.now = r.wake
		r.step(&Inputs{})
	}
	r.now = end
}

func (r *replay) number(text string) int {
	number, err := strconv.Atoi(text)
	require.NoError(r.t, err)
	return number
}

func (r *replay) parse(words []string, in *Inputs) {
	switch words[0] {
	case "sandboxes-listed":
		in.SandboxLists = append(in.SandboxLists, SandboxList{ID: r.calls[""]})
	case "list":
		in.Lists = append(in.Lists, r.listResult(words[1:]))
	case "status":
		in.Answers = append(in.Answers, r.answer(words[1], words[2], words[3:]))
	case "version":
		version := &runtimeapi.VersionResponse{RuntimeName: words[1], RuntimeVersion: words[2]}
		in.Answers = append(in.Answers, step.Answer{ID: r.versionCall, Version: version})
	case "relist", "reinspect":
		in.Requests = append(in.Requests, Request{PodUID: words[1], Relist: true, Reinspect: words[0] == "reinspect"})
	case "reader":
		in.Requests = append(in.Requests, Request{PodUID: words[1], ReaderWaits: true, NewerThan: epoch().Add(r.now - 1)})
	case "stream":
		if in.News.Opened = words[1] == "opened"; !in.News.Opened {
			in.News.Ended = errors.New("broken")
		}
	case "signal":
		pod, id, _ := strings.Cut(words[1], "/")
		kinds := map[string]signals.Kinds{"started": signals.Started, "stopped": signals.Stopped, "deleted": signals.Deleted}[words[2]]
		in.News.Signals = append(in.News.Signals, signals.Signal{ContainerID: id, PodUID: pod, Kinds: kinds})
	default:
		require.Fail(r.t, "unknown input", words)
	}
}

func (r *replay) listResult(items []string) lists.Result {
	result := lists.Result{ID: r.calls[""]}
	for _, item := range items {
		if item == "error" {
			result.Err = errors.New("broken")
			break
		}
		pod, rest, _ := strings.Cut(item, "/")
		id, state, _ := strings.Cut(rest, ":")
		labels := map[string]string{reply.PodUIDLabel: pod}
		if isSandbox(id) {
			result.Sandboxes = append(result.Sandboxes, &runtimeapi.PodSandbox{
				Id: id, State: sandboxState(state), Labels: labels, Metadata: &runtimeapi.PodSandboxMetadata{Uid: pod, Name: pod},
			})
		} else {
			result.Containers = append(result.Containers, &runtimeapi.Container{
				Id: id, State: containerState(state), Labels: labels,
				Metadata: &runtimeapi.ContainerMetadata{Name: id}, Image: &runtimeapi.ImageSpec{},
			})
		}
	}
	return result
}

func (r *replay) answer(id, state string, exitCode []string) step.Answer {
	require.Contains(r.t, r.calls, id, "no call asked about it")
	answer := step.Answer{ID: r.calls[id]}
	switch {
	case state == "not-found":
		answer.Err = status.Error(codes.NotFound, "no such id")
	case state == "error":
		answer.Err = errors.New("broken")
	case isSandbox(id):
		answer.Sandbox = &runtimeapi.PodSandboxStatus{Id: id, State: sandboxState(state), Network: &runtimeapi.PodSandboxNetworkStatus{Ip: "10.0.0.1"}}
	default:
		answer.Container = &runtimeapi.ContainerStatus{Id: id, State: containerState(state)}
		for _, code := range exitCode {
			answer.Container.ExitCode = int32(r.number(code))
		}
	}
	return answer
}

func isSandbox(id string) bool { return strings.HasPrefix(id, "s") }

func sandboxState(state string) runtimeapi.PodSandboxState {
	if state == "running" {
		return runtimeapi.PodSandboxState_SANDBOX_READY
	}
	return runtimeapi.PodSandboxState_SANDBOX_NOTREADY
}

func containerState(state string) runtimeapi.ContainerState {
	return runtimeapi.ContainerState(runtimeapi.ContainerState_value[fmt.Sprint("CONTAINER_", strings.ToUpper(state))])
}
