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

	"github.com/plegkit/plegkit/cmd/plegctl/internal/demo"
	"github.com/plegkit/plegkit/cmd/plegctl/internal/endpoint"
	"github.com/plegkit/plegkit/health"
	"github.com/plegkit/plegkit/internal/diagnose/evidence"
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
}

const (
	// doctorTimeout leaves time to start and to print, within the 4 s that doctor promises.
	doctorTimeout = 3800 * time.Millisecond
	// evidenceTimeout is the most that looking on the host may take of that.
	evidenceTimeout = 700 * time.Millisecond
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
	evidence   []evidence.Findings
	// remedy is the advice for a runtime that was not reached.
	remedy string
}

func newDoctorCommand(sys system, target *target) *cobra.Command {
	d := &doctorCommand{system: sys, target: target}
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Time the runtime's calls once, and name what hangs",
		Long: `Time both lists and every status call once, within 4 s however much hangs.
On the host it also checks shims and processes, and shows what blocks a culprit.

The first line is the verdict, with the culprit pod first, in 80 bytes. The exit
code is 0 if all is well, 1 for a problem or an unreachable runtime, and 2 for
wrong usage. With --exit-unknown it is a node-problem-detector plugin.`,
		Example: "  plegctl doctor --demo\n  sudo plegctl doctor -o json",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return d.run(cmd.Context()) },
	}
	d.output = addOutputFlag(cmd)
	cmd.Flags().BoolVar(&d.events, "events", false, "also try the event stream, which takes the events that containerd keeps for its next subscriber")
	cmd.Flags().BoolVarP(&d.quiet, "quiet", "q", false, "print only the verdict")
	cmd.Flags().BoolVar(&d.exitUnknown, "exit-unknown", false, "exit 2, with the reason on stdout, if a set-up fault or a lack of CPU keeps doctor from judging the runtime")
	return cmd
}

func (d *doctorCommand) run(ctx context.Context) error {
	if err := d.target.validate(); err != nil {
		return err
	}
	if d.quiet && d.output.value == outputJSON {
		return usageError{errors.New("--quiet prints a line of text; drop either it or --output json")}
	}
	found, err := d.diagnoseTarget(ctx)
	if ctx.Err() != nil {
		return errors.New("interrupted before there was a verdict")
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

func (d *doctorCommand) diagnoseTarget(ctx context.Context) (findings, error) {
	if d.target.demo {
		node := demo.New()
		node.HangDatabase()
		return d.diagnose(ctx, node, "demo", false)
	}
	end := time.Now().Add(doctorTimeout)
	client, found, err := d.target.dial(ctx)
	if err != nil {
		return unreachable(found, err)
	}
	// Closing can wait seconds on a peer that reads nothing.
	defer func() { go client.Close() }()
	onLinux := goruntime.GOOS == "linux"
	result, err := d.diagnose(ctx, client, found.Address, onLinux)
	if listErr := result.SandboxList.Err; status.Code(listErr) == codes.Unimplemented {
		return unreachable(found, found.Explain(listErr))
	}
	if culprits := culpritsOf(result.Diagnosis); onLinux && !d.quiet && len(culprits) > 0 {
		result.evidence = evidence.ThisHost().Gather(ctx, min(time.Until(end), evidenceTimeout), culprits)
	}
	return result, err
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

func (d *doctorCommand) diagnose(ctx context.Context, runtime pleg.Runtime, address string, processes bool) (findings, error) {
	diagnosis, err := health.Diagnose(ctx, runtime, health.DiagnoseOptions{Events: d.events, AllowSharedStream: d.target.allowSharedStream, Processes: processes})
	return findings{Diagnosis: diagnosis, endpoint: address, reached: true}, err
}

func (f findings) advice() []string {
	if !f.reached {
		return []string{f.remedy}
	}
	advice := adviceFor(f.Problems, f.evidence)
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
