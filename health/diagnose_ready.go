package health

import (
	"context"
	"errors"
	"fmt"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/internal/calls/safely"
	"github.com/plegkit/plegkit/internal/runtimes/extras"
	"github.com/plegkit/plegkit/internal/runtimes/reply"
	"github.com/plegkit/plegkit/pleg"
)

// askReady sends the call by which a kubelet judges whether the runtime is up.
func (d *diagnoser) askReady(ctx context.Context) {
	runtime, ok := extras.Find[extras.StatusReader](d.finder)
	if !ok || d.askedReady {
		return
	}
	d.askedReady = true
	d.notReady = errUnanswered
	d.await(ctx, func() func() {
		answer, err := safely.Result(func() (*runtimeapi.RuntimeStatus, error) { return runtime.Status(ctx) })
		return func() {
			d.notReady = reply.Shorten(errors.Join(err, unmetCondition(answer, runtimeapi.RuntimeReady)))
			if status.Code(err) == codes.Unimplemented {
				d.notReady = nil
			}
			// It is normal on a node that has just joined, and no stall.
			if unmet := reply.Shorten(unmetCondition(answer, runtimeapi.NetworkReady)); unmet != nil {
				d.result.Unchecked = append(d.result.Unchecked, "the pod network: "+unmet.Error())
			}
		}
	})
}

func unmetCondition(answer *runtimeapi.RuntimeStatus, name string) error {
	for _, condition := range answer.GetConditions() {
		if condition.GetType() == name && !condition.GetStatus() {
			return fmt.Errorf("%s is false: %s: %s", name, condition.GetReason(), condition.GetMessage())
		}
	}
	return nil
}

func (d *diagnoser) readyProblems() []pleg.Problem {
	if d.notReady == nil {
		return nil
	}
	return []pleg.Problem{{Reason: pleg.ReasonRuntimeStuck, Since: d.result.Start, Call: pleg.CallStatus, Err: d.notReady}}
}
