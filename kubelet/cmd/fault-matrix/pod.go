//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/test/realnode"
)

const (
	lookEvery     = 300 * time.Millisecond
	deadMountPath = "/dead"
	httpPort      = 8080
	firstMemory   = "256Mi"

	// appScript writes a line for its start and its SIGTERM, and runs what it is told.
	appScript = `trap 'echo term >>/shared/log; exit 0' TERM
exec 3<>/shared/commands
echo start >>/shared/log
while :; do read -r command <&3 && eval "$command"; done`
	// serveScript goes before it in a pod that has HTTP hooks or probes.
	serveScript = "httpd -p 8080 -h /shared\n"
	hookScript  = "#!/bin/sh\necho hook >>/shared/log\nprintf 'Content-Type: text/plain\\n\\n'\n"
)

// pod is the pod of one cell. It shares a folder with the host, which sees what it does
// without asking the kubelet or the runtime.
type pod struct {
	cell
	trial *trial
	name  string
	spec  v1.PodSpec
	// server answers its gRPC probe from health, if it has one.
	server *grpc.Server
	health *health.Server
}

func newPod(t *trial, c cell, name string) *pod {
	p := &pod{cell: c, trial: t, name: name}
	p.spec = v1.PodSpec{
		NodeName:   t.nodeName(),
		DNSPolicy:  v1.DNSDefault,
		Containers: []v1.Container{container("app", appScript)},
	}
	p.mountFromHost("shared", p.path(), "/shared")
	if t.mount != nil && c.role == culprit {
		p.mountFromHost("dead", t.mount.Path, deadMountPath)
	}
	return p
}

func container(name, script string) v1.Container {
	return v1.Container{
		Name:            name,
		Image:           realnode.Image,
		ImagePullPolicy: v1.PullNever,
		Command:         []string{"sh", "-c", script},
		Resources: v1.ResourceRequirements{
			Requests: v1.ResourceList{v1.ResourceCPU: resource.MustParse("10m"), v1.ResourceMemory: resource.MustParse("16Mi")},
			Limits:   v1.ResourceList{v1.ResourceMemory: resource.MustParse(firstMemory)},
		},
	}
}

func (p *pod) app() *v1.Container { return &p.spec.Containers[0] }

// sibling returns another container with the same mounts.
func (p *pod) sibling(name, script string) v1.Container {
	c := container(name, script)
	c.VolumeMounts = p.app().VolumeMounts
	return c
}

func (p *pod) serveHTTP() { p.app().Command[2] = serveScript + appScript }

func (p *pod) mountFromHost(name, hostPath, path string) {
	p.spec.Volumes = append(p.spec.Volumes, v1.Volume{Name: name, VolumeSource: v1.VolumeSource{HostPath: &v1.HostPathVolumeSource{Path: hostPath}}})
	p.app().VolumeMounts = append(p.app().VolumeMounts, v1.VolumeMount{Name: name, MountPath: path})
}

func (p *pod) path(elements ...string) string {
	return filepath.Join(p.trial.node.Dir(), "pods", p.name, filepath.Join(elements...))
}

func (p *pod) client() corev1.PodInterface {
	return p.trial.cluster.Client.CoreV1().Pods(p.trial.namespace())
}

func (p *pod) prepare(ctx context.Context) error {
	return errors.Join(
		os.MkdirAll(p.path("cgi-bin"), 0o700),
		os.WriteFile(p.path("cgi-bin", "hook"), []byte(hookScript), 0o700),
		os.WriteFile(p.path("log"), nil, 0o600),
		unix.Mkfifo(p.path("commands"), 0o600),
		p.activity.prepare.call(ctx, p),
	)
}

// create returns once the pod is Ready.
func (p *pod) create(ctx context.Context) error {
	if _, err := p.client().Create(ctx, &v1.Pod{ObjectMeta: metav1.ObjectMeta{Name: p.name}, Spec: p.spec}, metav1.CreateOptions{}); err != nil {
		return err
	}
	return await(ctx, "Ready", func() bool { return p.condition(v1.PodReady) == v1.ConditionTrue && slices.Contains(p.log(), "start") })
}

// delete returns once the pod has gone.
func (p *pod) delete(ctx context.Context) error {
	if err := p.client().Delete(ctx, p.name, metav1.DeleteOptions{}); err != nil {
		return err
	}
	return await(ctx, "gone", func() bool { return p.current().Name == "" })
}

func (p *pod) resize(ctx context.Context, resources string) error {
	patch := fmt.Appendf(nil, `{"spec": {"containers": [{"name": "app", "resources": %s}]}}`, resources)
	_, err := p.client().Patch(ctx, p.name, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "resize")
	return err
}

// tell has the container "app" run a command, with no call to the runtime.
func (p *pod) tell(command string) error {
	fifo, err := os.OpenFile(p.path("commands"), os.O_WRONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return fmt.Errorf("the container does not run: %w", err)
	}
	_, err = fmt.Fprintln(fifo, command)
	return errors.Join(err, fifo.Close())
}

// current returns the pod as the API server has it, or an empty one.
func (p *pod) current() *v1.Pod {
	item, found, _ := p.trial.apiPods.GetByKey(p.trial.namespace() + "/" + p.name) // This store never fails.
	if !found {
		return &v1.Pod{}
	}
	return item.(*v1.Pod)
}

func (p *pod) condition(kind v1.PodConditionType) v1.ConditionStatus {
	for _, condition := range p.current().Status.Conditions {
		if condition.Type == kind {
			return condition.Status
		}
	}
	return v1.ConditionUnknown
}

func (p *pod) status() v1.ContainerStatus {
	for _, status := range p.current().Status.ContainerStatuses {
		if status.Name == p.app().Name {
			return status
		}
	}
	return v1.ContainerStatus{}
}

func (p *pod) containerID() string {
	_, id, _ := strings.Cut(p.status().ContainerID, "://")
	return id
}

func (p *pod) sandboxID(ctx context.Context) (string, error) {
	reply, err := p.trial.node.Runtime.ListContainers(ctx, &runtimeapi.ListContainersRequest{Filter: &runtimeapi.ContainerFilter{Id: p.containerID()}})
	if err != nil {
		return "", err
	}
	if len(reply.GetContainers()) == 0 {
		return "", fmt.Errorf("the runtime has no container of %s", p.name)
	}
	return reply.GetContainers()[0].GetPodSandboxId(), nil
}

// log returns the lines that the pod's containers and hooks have written. A hook counts
// once, as Kubernetes may repeat it.
func (p *pod) log() []string {
	text, _ := os.ReadFile(p.path("log")) // Without the file, no outcome is right.
	return slices.CompactFunc(strings.Fields(string(text)), func(a, b string) bool { return a == "hook" && b == "hook" })
}

// verify checks at the end that the pod did all that it should, and no more.
func (p *pod) verify() error {
	if got := strings.Join(p.log(), " "); got != p.activity.log {
		return fmt.Errorf("it wrote %q, not %q", got, p.activity.log)
	}
	if p.activity.holds != nil {
		return p.activity.holds(p)
	}
	return nil
}

// await returns an error if the state has not come about when ctx ends.
func await(ctx context.Context, state string, reached func() bool) error {
	for !reached() {
		if ctx.Err() != nil {
			return errors.New("never " + state)
		}
		sleep(ctx, lookEvery)
	}
	return nil
}
