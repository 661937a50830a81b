package side

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"runtime/pprof"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/bench/internal/node"
)

// RunFunc runs a PLEG until ctx ends.
type RunFunc func(ctx context.Context, host *Host) error

// ChildName returns the name of the PLEG that this process was started to
// run, and false if it is not a child.
func ChildName() (string, bool) { return os.LookupEnv(childVariable) }

type child struct {
	host       *Host
	run        RunFunc
	failed     chan error
	inProcess  *node.InProcess
	heapBefore int64
	cpuProfile *os.File
}

// Serve is the child's main function. It returns when the suite hangs up or
// the PLEG fails.
func Serve(ctx context.Context, run RunFunc) error {
	c := &child{host: &Host{encoder: gob.NewEncoder(os.Stdout)}, run: run, failed: make(chan error, 2)}
	os.Stdout = os.Stderr // A PLEG that prints must not garble the pipe.

	go func() { c.failed <- c.answerRequests(ctx, gob.NewDecoder(os.Stdin)) }()
	if err := <-c.failed; !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}

func (c *child) answerRequests(ctx context.Context, decoder *gob.Decoder) error {
	if err := decoder.Decode(&c.host.Config); err != nil {
		return err
	}
	if pods := c.host.InProcessPods; pods > 0 {
		var err error
		c.inProcess, err = node.NewInProcess(ctx, pods)
		if err != nil {
			return err
		}
		c.host.InProcess = c.inProcess
	}
	for {
		var req request
		if err := decoder.Decode(&req); err != nil {
			return err
		}
		answer, err := c.answer(ctx, req)
		if err != nil {
			answer.Err = err.Error()
		}
		c.host.send(message{Reply: &answer})
	}
}

func (c *child) answer(ctx context.Context, req request) (reply, error) {
	switch req.Op {
	case opTimeStatuses:
		durations, err := timeStatuses(ctx, c.host.Endpoint, req.IDs, req.Pause)
		return reply{Durations: durations}, err
	case opStart:
		return c.start(ctx)
	case opUsage:
		return reply{Usage: c.host.usage()}, nil
	case opHeap:
		return reply{Heap: liveHeap() - c.heapBefore}, nil
	case opHealth:
		return reply{Healthy: c.host.isHealthy()}, nil
	case opWatched:
		return reply{Watched: c.host.watchedCount()}, nil
	case opInProcessIDs:
		return reply{IDs: c.inProcess.IDs()}, nil
	case opFinish:
		return reply{}, c.writeProfiles()
	default:
		return reply{}, fmt.Errorf("unknown operation %d", req.Op)
	}
}

func (c *child) start(ctx context.Context) (reply, error) {
	if c.host.Profile != "" {
		var err error
		c.cpuProfile, err = os.Create(c.host.Profile + ".cpu.pprof")
		if err != nil {
			return reply{}, err
		}
		if err := pprof.StartCPUProfile(c.cpuProfile); err != nil {
			return reply{}, err
		}
	}
	// gob builds its tables on first use, and they are not the PLEG's.
	c.host.send(message{})
	c.heapBefore = liveHeap()
	started := reply{Usage: c.host.usage(), Time: time.Now()}
	go func() {
		err := c.run(ctx, c.host)
		if err == nil {
			err = errors.New("its Run returned early")
		}
		c.failed <- fmt.Errorf("the PLEG stopped: %v", err) //nolint:errorlint // An io.EOF here is not the suite hanging up.
	}()
	return started, nil
}

func (c *child) writeProfiles() error {
	if c.cpuProfile == nil {
		return nil
	}
	pprof.StopCPUProfile()
	runtime.GC()
	heapProfile, err := os.Create(c.host.Profile + ".heap.pprof")
	if err != nil {
		return err
	}
	return errors.Join(pprof.WriteHeapProfile(heapProfile), heapProfile.Close(), c.cpuProfile.Close())
}

// liveHeap collects twice, because a sync.Pool outlives one collection.
func liveHeap() int64 {
	runtime.GC()
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// timeStatuses times ContainerStatus through the generated client and nothing else.
func timeStatuses(ctx context.Context, endpoint string, ids []string, pause time.Duration) ([]time.Duration, error) {
	conn, err := grpc.NewClient(endpoint, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	client := runtimeapi.NewRuntimeServiceClient(conn)
	if _, err := client.Version(ctx, &runtimeapi.VersionRequest{}); err != nil {
		return nil, err
	}

	durations := make([]time.Duration, 0, len(ids))
	for _, id := range ids {
		time.Sleep(pause)
		began := time.Now()
		if _, err := client.ContainerStatus(ctx, &runtimeapi.ContainerStatusRequest{ContainerId: id}); err != nil {
			return nil, err
		}
		durations = append(durations, time.Since(began))
	}
	return durations, nil
}
