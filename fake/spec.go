package fake

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"time"

	"google.golang.org/protobuf/proto"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/pleg"
)

// PodSpec describes a pod. Every field may be left out.
type PodSpec struct {
	// Name defaults to "pod-1", "pod-2" and so on, Namespace to "default", and
	// UID to a new one.
	Name      string
	Namespace string
	UID       string
	// NoUID leaves the UID empty, as crictl can. See also Unlabelled.
	NoUID bool

	// Containers are created and started in order.
	Containers []ContainerSpec

	// IPs are those of each of the pod's sandboxes, the primary one first. By
	// default each sandbox gets an IPv4 address of its own.
	IPs []string
	// DualStack adds an IPv6 address to that default.
	DualStack bool
	// NoIPs leaves sandboxes without an address until [Sandbox.SetIPs].
	NoIPs bool
	// HostNetwork puts the pod in the node's network, where it has no address.
	HostNetwork bool

	// Static marks the pod as one that the kubelet read from a file.
	Static bool
	// Unlabelled leaves the kubelet's labels and annotations off the sandboxes,
	// as when crictl makes them. Each [ContainerSpec] has its own switch.
	Unlabelled bool
	// Labels and Annotations go on the sandboxes, over the kubelet's.
	Labels      map[string]string
	Annotations map[string]string
}

// ContainerSpec describes a container. Every field may be left out.
type ContainerSpec struct {
	// Name defaults to the first of "app", "app-2", "app-3" and so on that the
	// pod does not have. A name that it has makes the next attempt of that container.
	Name string
	// Image defaults to one named after the container.
	Image string

	// Resources default to a modest CPU and memory limit.
	Resources *runtimeapi.LinuxContainerResources
	Mounts    []*runtimeapi.Mount
	// TerminationMessageFile is a file on the host to show as mounted at
	// /dev/termination-log, where the kubelet looks. The fake never opens it.
	TerminationMessageFile string

	// Unlabelled leaves the kubelet's labels and annotations off, so that nothing
	// but its sandbox id ties the container to its pod.
	Unlabelled bool
	// Labels and Annotations go over the kubelet's.
	Labels      map[string]string
	Annotations map[string]string
}

const (
	labelPodName       = "io.kubernetes.pod.name"
	labelPodNamespace  = "io.kubernetes.pod.namespace"
	labelPodUID        = "io.kubernetes.pod.uid"
	labelContainerName = "io.kubernetes.container.name"

	terminationMessagePath = "/dev/termination-log"

	// typicalPorts and typicalPreStop bring a listed container to the size that
	// KEP-5825 reckons with.
	typicalPorts = `[{"name":"http","containerPort":8080,"protocol":"TCP"},{"name":"https","containerPort":8443,"protocol":"TCP"},` +
		`{"name":"grpc","containerPort":9000,"protocol":"TCP"},{"name":"metrics","containerPort":9090,"protocol":"TCP"},` +
		`{"name":"health","containerPort":8081,"protocol":"TCP"},{"name":"debug","containerPort":6060,"protocol":"TCP"},` +
		`{"name":"admin","containerPort":9901,"protocol":"TCP"},{"name":"gossip","containerPort":7946,"protocol":"UDP"}]`
	typicalPreStop = `{"exec":{"command":["/bin/sh","-c","touch /tmp/draining; sleep 5"]}}`
)

// clone keeps the caller's later changes away from the runtime's state.
func (s PodSpec) clone() PodSpec {
	s.IPs = slices.Clone(s.IPs)
	s.Labels = maps.Clone(s.Labels)
	s.Annotations = maps.Clone(s.Annotations)
	s.Containers = nil
	return s
}

func (s ContainerSpec) clone() ContainerSpec {
	s.Labels = maps.Clone(s.Labels)
	s.Annotations = maps.Clone(s.Annotations)
	s.Resources = proto.CloneOf(s.Resources)
	s.Mounts = slices.Clone(s.Mounts)
	for i, mount := range s.Mounts {
		s.Mounts[i] = proto.CloneOf(mount)
	}
	return s
}

func podLabels(pod pleg.PodRef) map[string]string {
	return map[string]string{labelPodName: pod.Name, labelPodNamespace: pod.Namespace, labelPodUID: pod.UID}
}

func overlay(base, over map[string]string) map[string]string {
	if base == nil {
		return over
	}
	maps.Copy(base, over)
	return base
}

func logDirectory(pod pleg.PodRef) string {
	return "/var/log/pods/" + pod.Namespace + "_" + pod.Name + "_" + pod.UID
}

// config is what the kubelet would pass to RunPodSandbox.
func (s PodSpec) config(pod pleg.PodRef, attempt uint32, now time.Time) *runtimeapi.PodSandboxConfig {
	var labels, annotations map[string]string
	if !s.Unlabelled {
		labels, annotations = typicalPodMetadata(pod, now)
	}
	if s.Static {
		annotations = overlay(annotations, map[string]string{
			"kubernetes.io/config.source": "file",
			"kubernetes.io/config.hash":   pod.UID,
		})
	}
	network := runtimeapi.NamespaceMode_POD
	if s.HostNetwork {
		network = runtimeapi.NamespaceMode_NODE
	}
	return &runtimeapi.PodSandboxConfig{
		Metadata:     &runtimeapi.PodSandboxMetadata{Name: pod.Name, Namespace: pod.Namespace, Uid: pod.UID, Attempt: attempt},
		LogDirectory: logDirectory(pod),
		Labels:       overlay(labels, s.Labels),
		Annotations:  overlay(annotations, s.Annotations),
		Linux: &runtimeapi.LinuxPodSandboxConfig{SecurityContext: &runtimeapi.LinuxSandboxSecurityContext{
			NamespaceOptions: &runtimeapi.NamespaceOption{Network: network, Pid: runtimeapi.NamespaceMode_CONTAINER},
		}},
	}
}

// typicalPodMetadata is what the kubelet puts on the sandbox of a pod that came
// from a Helm chart.
func typicalPodMetadata(pod pleg.PodRef, now time.Time) (labels, annotations map[string]string) {
	hash := digest(pod.UID)
	labels = overlay(podLabels(pod), map[string]string{
		"app.kubernetes.io/name":       pod.Name,
		"app.kubernetes.io/instance":   pod.Name + "-production",
		"app.kubernetes.io/version":    "1.24.3",
		"app.kubernetes.io/component":  "server",
		"app.kubernetes.io/part-of":    "storefront",
		"app.kubernetes.io/managed-by": "Helm",
		"helm.sh/chart":                "storefront-4.11.2",
		"pod-template-hash":            hash[:10],
	})
	annotations = map[string]string{
		"kubernetes.io/config.seen":                      now.UTC().Format("2006-01-02T15:04:05.000000000Z"),
		"kubernetes.io/config.source":                    "api",
		"kubectl.kubernetes.io/default-container":        "app",
		"kubectl.kubernetes.io/restartedAt":              now.UTC().Format(time.RFC3339),
		"cluster-autoscaler.kubernetes.io/safe-to-evict": "true",
		"checksum/config":                                hash,
		"checksum/secret":                                digest(hash),
		"checksum/dashboards":                            digest(pod.Name),
		"prometheus.io/scrape":                           "true",
		"prometheus.io/port":                             "9090",
		"prometheus.io/path":                             "/metrics",
	}
	return labels, annotations
}

// config is what the kubelet would pass to CreateContainer.
func (s ContainerSpec) config(pod pleg.PodRef, attempt uint32) *runtimeapi.ContainerConfig {
	image := cmp.Or(s.Image, "registry.example/storefront/"+s.Name+":1.24.3")
	var labels, annotations map[string]string
	if !s.Unlabelled {
		labels = podLabels(pod)
		labels[labelContainerName] = s.Name
		annotations = map[string]string{
			"io.kubernetes.container.hash":                     digest(s.Name + image)[:8],
			"io.kubernetes.container.restartCount":             strconv.FormatUint(uint64(attempt), 10),
			"io.kubernetes.container.terminationMessagePath":   terminationMessagePath,
			"io.kubernetes.container.terminationMessagePolicy": "File",
			"io.kubernetes.container.ports":                    typicalPorts,
			"io.kubernetes.container.preStopHandler":           typicalPreStop,
			"io.kubernetes.pod.terminationGracePeriod":         "30",
		}
	}
	resources := s.Resources
	if resources == nil {
		resources = &runtimeapi.LinuxContainerResources{
			CpuPeriod: 100_000, CpuQuota: 50_000, CpuShares: 102, MemoryLimitInBytes: 256 << 20, OomScoreAdj: 984,
		}
	}
	return &runtimeapi.ContainerConfig{
		Metadata:    &runtimeapi.ContainerMetadata{Name: s.Name, Attempt: attempt},
		Image:       &runtimeapi.ImageSpec{Image: image, UserSpecifiedImage: image},
		Labels:      overlay(labels, s.Labels),
		Annotations: overlay(annotations, s.Annotations),
		Mounts:      s.mounts(pod),
		LogPath:     fmt.Sprintf("%s/%d.log", s.Name, attempt),
		Linux:       &runtimeapi.LinuxContainerConfig{Resources: resources},
	}
}

func (s ContainerSpec) mounts(pod pleg.PodRef) []*runtimeapi.Mount {
	mounts := slices.Clone(s.Mounts)
	if !s.Unlabelled {
		dir := path.Join("/var/lib/kubelet/pods", pod.UID)
		mounts = append(mounts,
			&runtimeapi.Mount{ContainerPath: "/etc/hosts", HostPath: dir + "/etc-hosts"},
			&runtimeapi.Mount{
				ContainerPath: "/var/run/secrets/kubernetes.io/serviceaccount",
				HostPath:      dir + "/volumes/kubernetes.io~projected/kube-api-access",
				Readonly:      true,
			})
	}
	if s.TerminationMessageFile != "" {
		mounts = append(mounts, &runtimeapi.Mount{ContainerPath: terminationMessagePath, HostPath: s.TerminationMessageFile})
	}
	return mounts
}
