package connection_test

import (
	"context"
	"net"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/test/bufconn"

	"github.com/plegkit/plegkit/cri"
	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/internal/transport/connection"
	"github.com/plegkit/plegkit/pleg"
	"github.com/plegkit/plegkit/test/fakenode"
)

// process is a runtime that can be stopped as by SIGSTOP: its sockets stay open,
// and new ones are accepted, but nothing passes.
type process struct {
	*fake.Runtime
	*bufconn.Listener

	mu      sync.Mutex
	running chan struct{}
}

func (p *process) stop() (resume func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	running := make(chan struct{})
	p.running = running
	return sync.OnceFunc(func() { close(running) })
}

func (p *process) awaitRunning() {
	p.mu.Lock()
	running := p.running
	p.mu.Unlock()
	if running != nil {
		<-running
	}
}

func (p *process) Accept() (net.Conn, error) {
	conn, err := p.Listener.Accept()
	return stoppableConn{conn, p}, err
}

type stoppableConn struct {
	net.Conn
	process *process
}

func (c stoppableConn) Write(p []byte) (int, error) {
	c.process.awaitRunning()
	return c.Conn.Write(p)
}

// address leads to the process that was bound to it last.
type address struct {
	mu    sync.Mutex
	bound *process
	dials int
}

func (a *address) bind(t *testing.T, pod string) *process {
	p := &process{Runtime: fake.New(fake.Options{}), Listener: bufconn.Listen(1 << 20)}
	p.AddPod(fake.PodSpec{UID: pod, Containers: []fake.ContainerSpec{{}}})
	t.Cleanup(p.Serve(p).Close)
	a.mu.Lock()
	defer a.mu.Unlock()
	a.bound = p
	return p
}

func (a *address) dial(ctx context.Context) (net.Conn, error) {
	a.mu.Lock()
	bound := a.bound
	a.dials++
	a.mu.Unlock()
	return bound.DialContext(ctx)
}

func (a *address) dialCount() int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.dials
}

func (a *address) connect(t *testing.T) *cri.Client {
	conn, err := connection.New(a.dial)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, conn.Close()) })
	client, err := cri.New(conn, cri.Options{})
	require.NoError(t, err)
	_, err = client.Version(t.Context())
	require.NoError(t, err)
	return client
}

func runEvented(t *testing.T, client *cri.Client) pleg.Generator {
	generator := fakenode.Evented.Generator(t, client, pleg.Options{})
	fakenode.Run(t, fakenode.Quiet(t), generator.Run)
	fakenode.Pass(5 * time.Second)
	require.Equal(t, pleg.StreamConnected, generator.Health().Stream.State)
	return generator
}

func TestAStoppedRuntimeIsLeftForTheOneThatReplacedIt(t *testing.T) {
	for _, gap := range []time.Duration{0, 7 * time.Second, 3 * time.Minute} {
		synctest.Test(t, func(t *testing.T) {
			var at address
			old := at.bind(t, "old")
			client := at.connect(t)
			generator := runEvented(t, client)

			defer old.stop()()
			fakenode.Pass(gap)
			replacement := at.bind(t, "new")
			fakenode.Pass(30 * time.Second)

			pods := generator.Cache().List()
			require.Len(t, pods, 1, gap)
			assert.Equal(t, "new", pods[0].UID, gap)
			assert.Equal(t, pleg.HealthHealthy, generator.Health().State, gap)
			assert.Equal(t, 1, replacement.Calls(pleg.CallGetContainerEvents).InFlight, "the stream moves too")
		})
	}
}

func TestACallOnAReplacedRuntimeSaysWhyItFailed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var at address
		old := at.bind(t, "old")
		client := at.connect(t)
		fakenode.Pass(time.Hour)
		defer old.stop()()
		at.bind(t, "new")

		start := time.Now()
		_, err := client.ListContainers(t.Context(), nil)
		assert.Equal(t, codes.Unavailable, status.Code(err))
		assert.ErrorContains(t, err, "may have been replaced")
		assert.Equal(t, 10*time.Second, time.Since(start))
	})
}

func TestCallsWithShortDeadlinesFindTheReplacementToo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var at address
		old := at.bind(t, "old")
		client := at.connect(t)
		synctest.Wait()
		defer old.stop()()
		at.bind(t, "new")

		var err error
		for range 12 {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			_, err = client.Version(ctx)
			cancel()
		}
		assert.NoError(t, err)
	})
}

func TestARuntimeThatIsOnlySilentKeepsItsConnection(t *testing.T) {
	silences := map[string]func(*process) (end func()){
		"stopped":         (*process).stop,
		"every call hung": func(p *process) func() { return p.Inject(fake.Match{}, fake.Fault{Hang: true}) },
		"lock held":       func(p *process) func() { return p.Pod("only").Container("app").HoldLock() },
	}
	for name, silence := range silences {
		t.Run(name, func(t *testing.T) {
			// The silence ends at each point of a check.
			for length := time.Minute; length < 72*time.Second; length += time.Second {
				synctest.Test(t, func(t *testing.T) {
					var at address
					runtime := at.bind(t, "only")
					client := at.connect(t)
					synctest.Wait()
					time.AfterFunc(length, silence(runtime))

					containers, err := client.ListContainers(t.Context(), nil)
					require.NoError(t, err, length)
					assert.Len(t, containers, 1)
				})
			}
		})
	}
}

func TestARuntimeThatGreetsAndThenStandsStillKeepsItsConnection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var at address
		starved := at.bind(t, "only")
		client := at.connect(t)
		synctest.Wait()
		// For a moment the address greets, as if the starved runtime had had a turn.
		resume := starved.stop()
		turn := at.bind(t, "only")
		time.AfterFunc(5500*time.Millisecond, func() { t.Cleanup(turn.stop()) })
		time.AfterFunc(20*time.Second, resume)

		_, err := client.ListContainers(t.Context(), nil)

		assert.NoError(t, err)
	})
}

func TestARuntimeThatAnswersIsNeverProbed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var at address
		at.bind(t, "only")
		client := at.connect(t)
		runEvented(t, client)
		fakenode.Pass(2 * time.Minute)
		assert.Equal(t, 1, at.dialCount())
	})
}
