package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	goruntime "runtime"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"k8s.io/utils/clock"

	"github.com/plegkit/plegkit/cmd/plegctl/internal/demo"
	"github.com/plegkit/plegkit/cmd/plegctl/internal/endpoint"
	"github.com/plegkit/plegkit/health"
	"github.com/plegkit/plegkit/internal/diagnose/evidence"
	"github.com/plegkit/plegkit/internal/times"
	"github.com/plegkit/plegkit/internal/view"
	"github.com/plegkit/plegkit/pleg"
)

type doctorCommand struct {
	system
	target      *target
	output      *choice
	events      bool
	quiet       bool
	exitUnknown bool
	timeout     time.Duration
	// repeat is the pause between runs, and zero for just one.
	repeat time.Duration
}

const (
	// defaultTimeout leaves time for the last look at the host, within the 4 s that doctor promises.
	defaultTimeout = 3 * time.Second
	// leastTimeout is too short already to tell a hang from a busy node.
	leastTimeout = time.Second
	// A run may leave a goroutine in the runtime, so runs must not follow each other closely.
	leastPause = time.Second
)

// findings is what doctor prints.
type findings struct {
	health.Diagnosis
	// unknown is why nothing can be said of the runtime, under --exit-unknown.
	unknown  error
	endpoint string
	// reached is false if there was no runtime to call.
	reached bool
	// setUpFault is set if that is the fault of how doctor is run.
	setUpFault bool
	// remedy is the advice for a runtime that was not reached.
	remedy string
}

func newDoctorCommand(sys system, target *target) *cobra.Command {
	d := &doctorCommand{system: sys, target: target}
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Time the runtime's calls once, and name what hangs",
		Long: `Time both lists and every status call once, within 4 s however much hangs.
On the host it also checks the runtime's threads, its helpers and every container,
and shows what blocks them.

The first line is the verdict, with the culprit pod first, in 80 bytes. The exit
code is 0 if all is well, 1 for a problem or an unreachable runtime, and 2 for
wrong usage. With --exit-unknown it is a node-problem-detector plugin.`,
		Example: "  plegctl doctor --demo\n  sudo plegctl doctor -o json\n  sudo plegctl doctor --repeat 10s",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return d.run(cmd.Context()) },
	}
	d.output = addOutputFlag(cmd)
	cmd.Flags().BoolVar(&d.events, "events", false, "also try the event stream, which takes the events that containerd keeps for its next subscriber")
	cmd.Flags().BoolVarP(&d.quiet, "quiet", "q", false, "print only the verdict")
	cmd.Flags().BoolVar(&d.exitUnknown, "exit-unknown", false, "exit 2, with the reason on stdout, if a set-up fault or a lack of CPU keeps doctor from judging the runtime")
	cmd.Flags().DurationVarP(&d.timeout, "timeout", "t", defaultTimeout, "how long to wait for the calls; give a slow runtime more")
	cmd.Flags().DurationVar(&d.repeat, "repeat", 0, "run again after this `pause`, such as 10s, until there is a problem or doctor is interrupted")
	return cmd
}

func (d *doctorCommand) run(ctx context.Context) error {
	if err := d.target.validate(); err != nil {
		return err
	}
	if d.quiet && d.output.value == outputJSON {
		return usageError{errors.New("--quiet prints a line of text; drop either it or --output json")}
	}
	if d.timeout < leastTimeout || d.timeout > time.Hour {
		return usageError{fmt.Errorf("--timeout is %v; give it from 1s to 1h", d.timeout)}
	}
	if d.repeat != 0 && d.repeat < leastPause {
		return usageError{fmt.Errorf("--repeat is %v; give it at least %v", d.repeat, leastPause)}
	}
	found, err := d.diagnoseUntilProblem(ctx)
	if errors.Is(err, errInterrupted) {
		return err
	}
	if err != nil && !d.exitUnknown {
		return err
	}
	if err != nil {
		// node-problem-detector shows only stdout, so a bad config file must be told there.
		found = notReached(endpoint.Endpoint{}, err)
		found.setUpFault = true
		found.remedy = "Fix the endpoint or the config file."
	}
	if d.exitUnknown {
		found.unknown = found.unknownCause()
	}
	if err := outputError(d.print(found)); err != nil {
		return err
	}
	if found.unknown != nil {
		return usageError{found.unknown} // Its exit code is neither 0 nor 1, which means Unknown.
	}
	if len(found.Problems) > 0 {
		return errReported
	}
	return nil
}

var errInterrupted = errors.New("interrupted before there was a verdict")

// diagnoseUntilProblem returns the last whole run's findings.
func (d *doctorCommand) diagnoseUntilProblem(ctx context.Context) (last findings, err error) {
	// A read of /proc that hangs must not be made again in each run.
	ctx = evidence.WithHost(ctx, evidence.ThisHost(clock.RealClock{}))
	err = errInterrupted
	for {
		found, runErr := d.diagnoseTarget(ctx)
		if ctx.Err() != nil {
			return last, err
		}
		if d.repeat == 0 || runErr != nil || len(found.Problems) > 0 {
			return found, runErr
		}
		last = found
		err = nil
		if !times.Sleep(ctx, clock.RealClock{}, d.repeat) {
			return last, nil
		}
	}
}

func (d *doctorCommand) diagnoseTarget(ctx context.Context) (findings, error) {
	if d.target.demo {
		node := demo.New()
		node.HangDatabase()
		return d.diagnose(ctx, node, "demo", false)
	}
	client, found, err := d.target.dial(ctx)
	if err != nil {
		result, err := unreachable(found, err)
		result.Problems = append(d.faultsOfRuntime(ctx), result.Problems...)
		return result, err
	}
	// Closing can wait seconds on a peer that reads nothing.
	defer func() { go client.Close() }()
	result, err := d.diagnose(ctx, client, found.Address, true)
	if listErr := result.SandboxList.Err; status.Code(listErr) == codes.Unimplemented {
		return unreachable(found, found.Explain(listErr))
	}
	return result, err
}

// faultsOfRuntime looks for why a runtime does not listen, as when it starts on a disk that hangs.
func (d *doctorCommand) faultsOfRuntime(ctx context.Context) []pleg.Problem {
	noCalls := make(chan struct{})
	close(noCalls)
	deadline := time.Now().Add(d.timeout)
	examination := evidence.HostOf(ctx, clock.RealClock{}).Begin(ctx, d.timeout/2)
	examination.Follow(ctx, deadline, noCalls)
	return examination.Conclude(ctx, d.timeout/4, evidence.Known{}).NodeFaults
}

// unreachable turns an UnreachableError into findings, and returns any other error.
func unreachable(at endpoint.Endpoint, err error) (findings, error) {
	var why *endpoint.UnreachableError
	if !errors.As(err, &why) {
		return findings{}, err
	}
	found := notReached(at, errors.New(why.Cause))
	found.setUpFault = isSetUpFault(at, why)
	found.remedy = strings.ToUpper(why.Remedy[:1]) + why.Remedy[1:] + "."
	return found, nil
}

func notReached(at endpoint.Endpoint, cause error) findings {
	now := time.Now()
	problem := pleg.Problem{Reason: pleg.ReasonListFailing, Since: now, Err: cause}
	return findings{
		Diagnosis: health.Diagnosis{Start: now, Problems: []pleg.Problem{problem}, Stream: pleg.StreamOff},
		endpoint:  at.Address,
	}
}

func (d *doctorCommand) diagnose(ctx context.Context, runtime pleg.Runtime, address string, onThisHost bool) (findings, error) {
	diagnosis, err := health.Diagnose(ctx, runtime, health.DiagnoseOptions{
		Timeout:           d.timeout,
		Events:            d.events,
		AllowSharedStream: d.target.allowSharedStream,
		Processes:         onThisHost && goruntime.GOOS == "linux",
		Host:              onThisHost,
	})
	return findings{Diagnosis: diagnosis, endpoint: address, reached: true}, err
}

func (f findings) advice() []string {
	if !f.reached && len(f.Problems) > 1 {
		return view.Advice(f.Problems[:1])
	}
	if !f.reached {
		return []string{f.remedy}
	}
	advice := view.Advice(f.Problems)
	if size := max(f.SandboxList.Bytes, f.ContainerList.Bytes); size > health.ListSizeLimit*3/4 && size <= health.ListSizeLimit {
		advice = append(advice, "A list is near the limit on its size. Remove exited containers and stopped sandboxes.")
	}
	return advice
}

func (d *doctorCommand) print(found findings) (err error) {
	switch {
	case d.quiet:
		_, err = fmt.Fprintln(d.stdout, found.verdict())
	case d.output.value == outputJSON:
		err = view.WriteJSON(d.stdout, newFindingsJSON(found))
	default:
		_, err = io.WriteString(d.stdout, findingsText(found))
	}
	return err
}
