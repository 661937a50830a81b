package reply_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/internal/runtimes/reply"
	"github.com/plegkit/plegkit/pleg"
)

// stubRuntime gives one answer to either status call, and records what was asked.
type stubRuntime struct {
	pleg.Runtime
	answeredID string
	noStatus   bool
	err        error

	call    pleg.Call
	askedID string
}

func (r *stubRuntime) PodSandboxStatus(_ context.Context, id string) (*runtimeapi.PodSandboxStatus, error) {
	r.call, r.askedID = pleg.CallPodSandboxStatus, id
	if r.noStatus {
		return nil, r.err
	}
	return &runtimeapi.PodSandboxStatus{Id: r.answeredID, State: runtimeapi.PodSandboxState_SANDBOX_NOTREADY}, r.err
}

func (r *stubRuntime) ContainerStatus(_ context.Context, id string) (*runtimeapi.ContainerStatus, error) {
	r.call, r.askedID = pleg.CallContainerStatus, id
	if r.noStatus {
		return nil, r.err
	}
	return &runtimeapi.ContainerStatus{Id: r.answeredID, State: runtimeapi.ContainerState_CONTAINER_RUNNING}, r.err
}

func TestReadStatusMakesTheCallThatStatusCallNames(t *testing.T) {
	for _, test := range []struct {
		sandbox bool
		call    pleg.Call
		state   pleg.State
	}{
		{true, pleg.CallPodSandboxStatus, pleg.StateExited},
		{false, pleg.CallContainerStatus, pleg.StateRunning},
	} {
		t.Run(string(test.call), func(t *testing.T) {
			runtime, container := &stubRuntime{answeredID: "a"}, pleg.ContainerRef{ID: "a", Sandbox: test.sandbox}
			read, err := reply.ReadStatus(t.Context(), runtime, container)
			require.NoError(t, err)
			assert.Equal(t, test.call, reply.StatusCall(container))
			assert.Equal(t, test.call, runtime.call)
			assert.Equal(t, "a", runtime.askedID)
			assert.Equal(t, test.sandbox, read.Sandbox != nil)
			assert.Equal(t, test.sandbox, read.Container == nil)
			assert.Equal(t, test.state, read.State())
		})
	}
}

func TestReadStatusRefusesUnusableReplies(t *testing.T) {
	broken := errors.New("broken")
	for name, test := range map[string]struct {
		runtime stubRuntime
		want    error
		text    string
	}{
		"an error":                 {stubRuntime{noStatus: true, err: broken}, broken, "^broken$"},
		"an error beside a status": {stubRuntime{answeredID: "a", err: broken}, broken, "^broken$"},
		"no status":                {stubRuntime{noStatus: true}, pleg.ErrInvalidReply, "missing"},
		"no id":                    {stubRuntime{}, pleg.ErrInvalidReply, "no id"},
		"another id":               {stubRuntime{answeredID: "b\n"}, pleg.ErrInvalidReply, `that of "b\\n"$`},
		"a huge id":                {stubRuntime{answeredID: strings.Repeat("b", 1000)}, pleg.ErrInvalidReply, `"b{128}"$`},
	} {
		for _, sandbox := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s/sandbox=%t", name, sandbox), func(t *testing.T) {
				read, err := reply.ReadStatus(t.Context(), &test.runtime, pleg.ContainerRef{ID: "a", Sandbox: sandbox})
				require.ErrorIs(t, err, test.want)
				assert.Regexp(t, test.text, err.Error())
				assert.Zero(t, read)
			})
		}
	}
}

func TestReadStatusTurnsAPanicIntoAnError(t *testing.T) {
	var wrapsNil struct{ pleg.Runtime }
	_, err := reply.ReadStatus(t.Context(), wrapsNil, pleg.ContainerRef{ID: "a"})
	assert.ErrorContains(t, err, "nil pointer")
}

func TestNotFound(t *testing.T) {
	notFound := status.Error(codes.NotFound, "gone")
	for name, test := range map[string]struct {
		err  error
		want bool
	}{
		"the code":      {notFound, true},
		"wrapped":       {fmt.Errorf("status: %w", notFound), true},
		"only the text": {errors.New("not found"), false},
		"another code":  {status.Error(codes.Unavailable, "not found"), false},
		"no error":      {nil, false},
	} {
		assert.Equal(t, test.want, reply.NotFound(test.err), name)
	}
}

func TestStreamUnsupported(t *testing.T) {
	unimplemented := status.Error(codes.Unimplemented, "unknown method")
	for name, test := range map[string]struct {
		err             error
		hadWorked, want bool
	}{
		"unimplemented":              {err: unimplemented, want: true},
		"unimplemented, wrapped":     {err: fmt.Errorf("open: %w", unimplemented), want: true},
		"unimplemented after events": {err: unimplemented, hadWorked: true, want: true},
		"clean end at once":          {err: io.EOF, want: true},
		"clean end after events":     {err: io.EOF, hadWorked: true},
		"cut off":                    {err: io.ErrUnexpectedEOF},
		"runtime down":               {err: status.Error(codes.Unavailable, "EOF")},
		"cancelled":                  {err: context.Canceled},
	} {
		assert.Equal(t, test.want, reply.StreamUnsupported(test.err, test.hadWorked), name)
	}
}
