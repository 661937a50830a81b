package fake

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/pleg"
)

// Pod is the sandboxes that share a UID, and their containers. Sandboxes with no
// UID go by their namespace and name.
//
// A test changes the node with the methods of Pod, [Sandbox] and [Container].
// They are not counted as calls, and take effect at once whatever faults are in
// place, but for an exit behind [Sandbox.StopShim]. A step that does not apply,
// such as the exit of a container that is not running, does nothing.
type Pod struct {
	runtime *Runtime
	ref     pleg.PodRef
	spec    PodSpec
	serial  uint64

	sandboxes []*Sandbox
	// newest and attempts outlive removals, so that attempt numbers keep rising.
	newest   *Sandbox
	attempts map[string]*Container
}

// AddPod adds a pod with a ready sandbox, and starts its containers. If the
// runtime already has the spec's UID, that pod gets another sandbox.
func (r *Runtime) AddPod(spec PodSpec) *Pod {
	r.mu.Lock()
	defer r.mu.Unlock()
	n := strconv.FormatUint(r.podSerial+1, 10)
	hash := digest("pod" + n)
	ref := pleg.PodRef{
		UID:       cmp.Or(spec.UID, fmt.Sprintf("%s-%s-%s-%s-%s", hash[:8], hash[8:12], hash[12:16], hash[16:20], hash[20:32])),
		Namespace: cmp.Or(spec.Namespace, "default"),
		Name:      cmp.Or(spec.Name, "pod-"+n),
	}
	if spec.NoUID {
		ref.UID = ""
	}
	pod := r.podFor(ref)
	pod.spec = spec.clone()
	sandbox := pod.addSandbox()
	for _, container := range spec.Containers {
		sandbox.createFromSpec(container.clone()).start()
	}
	return pod
}

// AddPods adds so many default pods, each with so many running containers.
func (r *Runtime) AddPods(pods, containers int) []*Pod {
	spec := PodSpec{Containers: make([]ContainerSpec, max(containers, 0))}
	var added []*Pod
	for range pods {
		added = append(added, r.AddPod(spec))
	}
	return added
}

// Pods returns the pods that have a sandbox, the oldest first, whether they
// were made here or through CRI. With the Status methods of their sandboxes and
// containers, it is the true state to compare an agent's view with.
func (r *Runtime) Pods() []*Pod {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.SortedFunc(maps.Values(r.pods), func(a, b *Pod) int { return cmp.Compare(a.serial, b.serial) })
}

// Pod returns the pod with that UID, or nil.
func (r *Runtime) Pod(uid string) *Pod {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.pods[uid]
}

func podKey(ref pleg.PodRef) string {
	return cmp.Or(ref.UID, ref.Namespace+"/"+ref.Name)
}

// podFor returns the pod that ref names. A new one is unlisted until it has a sandbox.
func (r *Runtime) podFor(ref pleg.PodRef) *Pod {
	if pod := r.pods[podKey(ref)]; pod != nil {
		return pod
	}
	r.podSerial++
	return &Pod{runtime: r, ref: ref, serial: r.podSerial, attempts: map[string]*Container{}}
}

// UID returns the pod's UID.
func (p *Pod) UID() string { return p.ref.UID }

// Ref returns the pod's UID, namespace and name.
func (p *Pod) Ref() pleg.PodRef { return p.ref }

// Sandbox returns the pod's newest sandbox, even if it has been removed.
func (p *Pod) Sandbox() *Sandbox {
	p.runtime.mu.Lock()
	defer p.runtime.mu.Unlock()
	return p.newest
}

// Sandboxes returns those that have not been removed, the oldest first.
func (p *Pod) Sandboxes() []*Sandbox {
	p.runtime.mu.Lock()
	defer p.runtime.mu.Unlock()
	return slices.Clone(p.sandboxes)
}

// Container returns the newest container of that name, even if it has been
// removed, and nil if there never was one.
func (p *Pod) Container(name string) *Container {
	p.runtime.mu.Lock()
	defer p.runtime.mu.Unlock()
	return p.attempts[name]
}

// Containers returns those that have not been removed: sandbox by sandbox, the
// oldest first.
func (p *Pod) Containers() []*Container {
	p.runtime.mu.Lock()
	defer p.runtime.mu.Unlock()
	return p.containers()
}

func (p *Pod) containers() []*Container {
	var containers []*Container
	for _, sandbox := range p.sandboxes {
		containers = append(containers, sandbox.containers...)
	}
	return containers
}

// AddSandbox gives the pod a ready, empty sandbox with the next attempt number.
// Its older sandboxes stay as they are.
func (p *Pod) AddSandbox() *Sandbox {
	p.runtime.mu.Lock()
	defer p.runtime.mu.Unlock()
	// If p was removed, another pod may have taken its UID since.
	return cmp.Or(p.runtime.pods[podKey(p.ref)], p).addSandbox()
}

func (p *Pod) addSandbox() *Sandbox {
	var attempt uint32
	if p.newest != nil {
		attempt = p.newest.config.GetMetadata().GetAttempt() + 1
	}
	return p.runSandbox(p.spec.config(p.ref, attempt, p.runtime.wallClock()), "")
}

// CreateContainer creates a container in the pod's newest sandbox.
func (p *Pod) CreateContainer(spec ContainerSpec) *Container {
	return p.Sandbox().CreateContainer(spec)
}

// RunContainer creates a container in the pod's newest sandbox, and starts it.
func (p *Pod) RunContainer(spec ContainerSpec) *Container {
	container := p.CreateContainer(spec)
	container.Start()
	return container
}

// Stop stops each of the pod's sandboxes, as [Sandbox.Stop] does.
func (p *Pod) Stop() {
	p.runtime.mu.Lock()
	defer p.runtime.mu.Unlock()
	for _, sandbox := range p.sandboxes {
		sandbox.stop()
	}
}

// Remove removes each of the pod's sandboxes, as [Sandbox.Remove] does.
func (p *Pod) Remove() {
	p.runtime.mu.Lock()
	defer p.runtime.mu.Unlock()
	for _, sandbox := range slices.Clone(p.sandboxes) {
		sandbox.remove()
	}
}

func (p *Pod) unusedName() string {
	name := "app"
	for n := 2; p.attempts[name] != nil; n++ {
		name = "app-" + strconv.Itoa(n)
	}
	return name
}

func containerStatuses(containers []*Container) []*runtimeapi.ContainerStatus {
	statuses := make([]*runtimeapi.ContainerStatus, len(containers))
	for i, container := range containers {
		statuses[i] = container.status()
	}
	return statuses
}
