package driver

import (
	"sync"
	"time"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/internal/calls/safely"
	"github.com/plegkit/plegkit/internal/engine"
	"github.com/plegkit/plegkit/internal/runtimes/extras"
)

// versionLasts covers a runtime that restarts between two lists, with no stream to break.
const versionLasts = time.Minute

// versionCheck decides when to ask for the runtime's version: after anything that
// suggests a new connection, as runtimes are upgraded in place.
type versionCheck struct {
	mu     sync.Mutex
	asking bool
	dueAt  time.Time
}

func (v *versionCheck) expire() {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.dueAt = time.Time{}
}

// begin returns true if the caller is to ask, and then to call end.
func (v *versionCheck) begin(now time.Time) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.asking || now.Before(v.dueAt) {
		return false
	}
	v.asking, v.dueAt = true, now.Add(versionLasts)
	return true
}

func (v *versionCheck) end() {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.asking = false
}

// askVersionIfDue follows a sandbox list, by when a client has offered itself.
func (c *caller) askVersionIfDue() {
	versioner, ok := extras.Find[extras.Versioner](c.finder)
	if !ok || !c.version.begin(c.config.Clock.Now()) {
		return
	}
	c.spawn(func() {
		defer c.version.end()
		version, err := safely.Result(func() (*runtimeapi.VersionResponse, error) { return versioner.Version(c.ctx) })
		if err == nil {
			c.mailbox.post(func(in *engine.Inputs) { in.Version = version })
		}
	})
}
