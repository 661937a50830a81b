package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/plegkit/plegkit/cmd/plegctl/internal/demo"
	"github.com/plegkit/plegkit/cmd/plegctl/internal/endpoint"
	"github.com/plegkit/plegkit/health"
	"github.com/plegkit/plegkit/internal/view"
	"github.com/plegkit/plegkit/pleg"
)

type doctorCommand struct {
	system
	target *target
	output *choice
	events bool
	quiet  bool
}

// findings is what doctor prints.
type findings struct {
	health.Diagnosis
	endpoint string
	// reached is false if there was no runtime to call.
	reached bool
	advice  []string
}

func newDoctorCommand(sys system, target *target) *cobra.Command {
	d := &doctorCommand{system: sys, target: target}
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Time the runtime's calls once, and name what hangs",
		Long: `Time both lists and every status call once, within 4 s however much hangs.

The first line is the verdict, with the culprit pod first, in 80 bytes. The exit
code is 0 if all is well, 1 for a problem or an unreachable runtime, and 2 for
wrong usage. That makes it a node-problem-detector plugin.`,
		Example: "  plegctl doctor --demo\n  sudo plegctl doctor -o json",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return d.run(cmd.Context()) },
	}
	d.output = addOutputFlag(cmd)
	cmd.Flags().BoolVar(&d.events, "events", false, "also try the event stream, which takes the events that containerd keeps for its next subscriber")
	cmd.Flags().BoolVarP(&d.quiet, "quiet", "q", false, "print only the verdict")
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
	if err != nil {
		return err
	}
	if err := outputError(d.print(found)); err != nil {
		return err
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
		return d.diagnose(ctx, node, "demo")
	}
	client, found, err := d.target.dial(ctx)
	if err != nil {
		return unreachable(found, err)
	}
	// Closing can wait seconds on a peer that reads nothing.
	defer func() { go client.Close() }()
	result, err := d.diagnose(ctx, client, found.Address)
	if listErr := result.SandboxList.Err; status.Code(listErr) == codes.Unimplemented {
		return unreachable(found, found.Explain(listErr))
	}
	return result, err
}

// unreachable turns an UnreachableError into findings, and returns any other error.
func unreachable(at endpoint.Endpoint, err error) (findings, error) {
	var why *endpoint.UnreachableError
	if !errors.As(err, &why) {
		return findings{}, err
	}
	now := time.Now()
	problem := pleg.Problem{Reason: pleg.ReasonListFailing, Since: now, Err: errors.New(why.Cause)}
	return findings{
		Diagnosis: health.Diagnosis{Start: now, Problems: []pleg.Problem{problem}, Stream: pleg.StreamOff},
		endpoint:  at.Address,
		advice:    []string{strings.ToUpper(why.Remedy[:1]) + why.Remedy[1:] + "."},
	}, nil
}

func (d *doctorCommand) diagnose(ctx context.Context, runtime pleg.Runtime, address string) (findings, error) {
	diagnosis, err := health.Diagnose(ctx, runtime, health.DiagnoseOptions{Events: d.events})
	advice := view.Advice(diagnosis.Problems)
	if size := max(diagnosis.SandboxList.Bytes, diagnosis.ContainerList.Bytes); size > health.ListSizeLimit*3/4 && size <= health.ListSizeLimit {
		advice = append(advice, "A list is near the limit on its size. Remove exited containers and stopped sandboxes.")
	}
	return findings{Diagnosis: diagnosis, endpoint: address, reached: true, advice: advice}, err
}

func (d *doctorCommand) print(found findings) (err error) {
	switch {
	case d.quiet:
		_, err = fmt.Fprintln(d.stdout, found.Verdict())
	case d.output.value == outputJSON:
		err = view.WriteJSON(d.stdout, newFindingsJSON(found))
	default:
		_, err = io.WriteString(d.stdout, findingsText(found))
	}
	return err
}
