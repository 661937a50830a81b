// Command cgroupnames reads cgroup ids, one a line, and prints the pod and container of each.
// Any eBPF program can feed it:
//
//	bpftrace -q -e 'tracepoint:sched:sched_process_exec { printf("%llu\n", cgroup); }' |
//		cgroupnames -endpoint unix:///run/containerd/containerd.sock
package main

import (
	"bufio"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/plegkit/plegkit/cri"
	"github.com/plegkit/plegkit/evented"
	"github.com/plegkit/plegkit/informer"
	"github.com/plegkit/plegkit/kernelids"
	"github.com/plegkit/plegkit/pleg"
)

const (
	retryEvery = 50 * time.Millisecond
	// maxWaiting is how many ids may wait for their containers before no more are read.
	maxWaiting = 10_000
)

type options struct {
	endpoint   string
	cgroupRoot string
	wait       time.Duration
}

func main() {
	var o options
	flag.StringVar(&o.endpoint, "endpoint", "", "a CRI socket")
	flag.StringVar(&o.cgroupRoot, "cgroup-root", "", "where the host's cgroup v2 is mounted (default: the usual place)")
	flag.DurationVar(&o.wait, "wait", 5*time.Second, "how long an id waits for its container to be known")
	flag.Parse()
	if err := run(context.Background(), o, os.Stdin, os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, o options, in io.Reader, out io.Writer) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if o.endpoint == "" {
		return errors.New("give the runtime's socket with -endpoint")
	}
	runtime, err := cri.Dial(o.endpoint)
	if err != nil {
		return err
	}
	defer runtime.Close()
	gen, err := evented.New(runtime, pleg.Options{})
	if err != nil {
		return err
	}
	cgroups, err := kernelids.WatchCgroups(ctx, kernelids.Options{Root: o.cgroupRoot})
	if err != nil {
		return err
	}
	containers, err := informer.New(gen, informer.Options{Cgroups: cgroups})
	if err != nil {
		return err
	}
	// Each fails only if it has been run before.
	go func() { _ = gen.Run(ctx) }()
	go func() { _ = containers.Run(ctx) }()

	starting, started := context.WithTimeout(ctx, time.Minute)
	defer started()
	if err := containers.WaitForCacheSync(starting); err != nil {
		return err
	}
	log.Print("ready")
	return nameEach(in, out, func(id uint64) string { return name(containers, id, o.wait) })
}

// nameEach lets no id wait behind another, so the lines may come in any order.
func nameEach(in io.Reader, out io.Writer, name func(id uint64) string) error {
	var lookups errgroup.Group
	lookups.SetLimit(maxWaiting)
	var writing sync.Mutex
	lines := bufio.NewScanner(in)
	for lines.Scan() {
		text := strings.TrimSpace(lines.Text())
		id, err := strconv.ParseUint(text, 10, 64)
		if err != nil {
			log.Printf("%q is no cgroup id", text)
			continue
		}
		lookups.Go(func() error {
			named := name(id)
			writing.Lock()
			defer writing.Unlock()
			_, err := fmt.Fprintln(out, id, named)
			return err
		})
	}
	return errors.Join(lookups.Wait(), lines.Err())
}

// name waits, as a container's first events come before the runtime tells of it.
func name(containers *informer.Informer, id uint64, wait time.Duration) string {
	for deadline := time.Now().Add(wait); ; time.Sleep(retryEvery) {
		if c, found := containers.ByCgroupID(id); found {
			return fmt.Sprintf("pod=%q container=%q", c.Pod.Namespace+"/"+c.Pod.Name, c.Name)
		}
		if time.Now().After(deadline) {
			return "is no container's"
		}
	}
}
