package fake

import (
	"crypto/sha256"
	"encoding/hex"
	"strconv"
	"sync"
	"time"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
	"k8s.io/utils/clock"

	"github.com/plegkit/plegkit/pleg"
)

// Options configures a [Runtime]. The zero value acts like a current containerd.
type Options struct {
	// Profile is the runtime to act like. The default is [Containerd].
	Profile Profile

	// Version is the RuntimeVersion that the runtime gives, such as
	// "1.7.24~ds1". The default is its profile's. It changes no habit.
	Version string

	// NoListStreams has a [Server] answer StreamPodSandboxes and
	// StreamContainers with Unimplemented, as older runtimes do.
	NoListStreams bool

	// NoEventStream turns the event stream off. Containerd then answers
	// Unimplemented, as its release 1.6 does. CRI-O ends the stream at once with
	// no error, as it does without enable_pod_events.
	NoEventStream bool

	// Clock times delays and stamps statuses. The default is the real one, which
	// is also the right one inside a testing/synctest bubble.
	Clock clock.Clock
}

// Runtime is a container runtime that runs nothing and remembers everything.
// It and its pods, sandboxes and containers are safe for concurrent use.
type Runtime struct {
	clock clock.Clock

	// mu guards all that follows, and the state of every pod, sandbox and
	// container. Nothing waits while holding it: that would stop synctest's clock.
	mu     sync.Mutex
	traits traits
	// invalid says what is wrong with the options. Every call returns it.
	invalid error

	// pods is keyed by podKey.
	pods       map[string]*Pod
	sandboxes  map[string]*Sandbox
	containers map[string]*Container
	// checkpoints holds what is listed of sandboxes that left only a checkpoint.
	checkpoints map[string]*runtimeapi.PodSandbox
	// names holds the id under each reserved sandbox and container name.
	names     map[string]string
	serial    uint64
	podSerial uint64
	ipSerial  uint32
	skew      time.Duration
	lastStamp int64

	faults       []*activeFault
	locks        int
	unlocked     signal
	stoppedShims int
	shimResumed  signal
	outages      int
	crashed      signal
	conns        map[*trackedConn]struct{}

	totals   map[pleg.Call]*Counts
	counters []*counter
	events   events
}

var _ pleg.EventRuntime = (*Runtime)(nil)

// New returns a runtime with no pods. It starts no goroutine and needs no
// closing. If an option makes no sense, every CRI call fails with a
// [*pleg.OptionError].
func New(options Options) *Runtime {
	if options.Clock == nil {
		options.Clock = clock.RealClock{}
	}
	r := &Runtime{
		clock:       options.Clock,
		pods:        map[string]*Pod{},
		sandboxes:   map[string]*Sandbox{},
		containers:  map[string]*Container{},
		checkpoints: map[string]*runtimeapi.PodSandbox{},
		names:       map[string]string{},
		conns:       map[*trackedConn]struct{}{},
		totals:      map[pleg.Call]*Counts{},
	}
	r.traits, r.invalid = options.traits()
	r.events.buffer = r.newEventBuffer()
	return r
}

// StepClock moves the runtime's wall clock, from which the times in statuses and
// events come, by d in either direction. Delays are not affected.
func (r *Runtime) StepClock(d time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.skew += d
	r.lastStamp += int64(d)
}

func (r *Runtime) wallClock() time.Time { return r.clock.Now().Add(r.skew) }

// stamp returns the wall clock, nudged so that steps taken at one instant of
// fake time still sort in the order in which they were taken.
func (r *Runtime) stamp() int64 {
	r.lastStamp = max(r.wallClock().UnixNano(), r.lastStamp+1)
	return r.lastStamp
}

const idLength = 2 * sha256.Size

// newID returns ids that look random and are the same in every run.
func (r *Runtime) newID() string {
	r.serial++
	return digest("id" + strconv.FormatUint(r.serial, 10))
}

func digest(s string) string {
	sum := sha256.Sum256([]byte(s))
	return hex.EncodeToString(sum[:])
}

// signal wakes all who wait for something that Runtime.mu guards. Unlike
// sync.Cond, it can be selected on.
type signal struct{ ch chan struct{} }

func (s *signal) next() <-chan struct{} {
	if s.ch == nil {
		s.ch = make(chan struct{})
	}
	return s.ch
}

func (s *signal) fire() {
	if s.ch != nil {
		close(s.ch)
		s.ch = nil
	}
}

// undo returns a function that runs f under the lock, the first time only.
func (r *Runtime) undo(f func()) func() {
	done := false
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		if !done {
			done = true
			f()
		}
	}
}
