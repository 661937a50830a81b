package testwithfake

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/plegkit/plegkit/evented"
	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/pleg"
)

func TestWaitForExit(t *testing.T) {
	for name, test := range map[string]struct {
		script   func(node *fake.Runtime, job *fake.Container)
		wantCode int32
		wantErr  error
	}{
		"it exits": {
			script:   func(_ *fake.Runtime, job *fake.Container) { job.Exit(3) },
			wantCode: 3,
		},
		"it exits while the runtime is down": {
			script: func(node *fake.Runtime, job *fake.Container) {
				up := node.Down()
				job.Exit(4)
				time.Sleep(time.Minute)
				up()
			},
			wantCode: 4,
		},
		"its status hangs for ten minutes": {
			script: func(_ *fake.Runtime, job *fake.Container) {
				lift := job.Hang()
				job.Exit(5)
				time.Sleep(10 * time.Minute)
				lift()
			},
			wantCode: 5,
		},
		"it is removed unread": {
			script:  func(_ *fake.Runtime, job *fake.Container) { job.Remove() },
			wantErr: errUnknownExit,
		},
	} {
		t.Run(name, func(t *testing.T) {
			// In the bubble, minutes pass in microseconds.
			synctest.Test(t, func(t *testing.T) {
				node := fake.New(fake.Options{})
				job := node.AddPod(fake.PodSpec{}).RunContainer(fake.ContainerSpec{Name: "job"})
				gen, err := evented.New(node, pleg.Options{})
				require.NoError(t, err)
				go func() { assert.NoError(t, gen.Run(t.Context())) }()
				time.AfterFunc(time.Minute, func() { test.script(node, job) })

				code, err := waitForExit(t.Context(), gen, job.ID())

				require.ErrorIs(t, err, test.wantErr)
				assert.Equal(t, test.wantCode, code)
			})
		})
	}
}
