// Package cluster runs a kubelet and an API server inside a test node, for the
// tests in e2e and for Kubernetes' own node e2e suites.
package cluster

import (
	"context"
	"errors"
	"fmt"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/plegkit/plegkit/test/realnode"
)

// NodeName is the name of the node in a cluster that has only one.
const NodeName = "node"

// NodeConfig is the part of a KubeletConfiguration that suits any kubelet in a
// test node's namespaces. Only the node can reach the address.
const NodeConfig = `apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
address: ` + realnode.IP + `
readOnlyPort: 10255
authorization: {mode: AlwaysAllow}
failCgroupV1: false
failSwapOn: false
enforceNodeAllocatable: []
makeIPTablesUtilChains: false
protectKernelDefaults: true
oomScoreAdj: 0
resolvConf: ""
evictionHard: {memory.available: "0%"}
imageGCHighThresholdPercent: 100
`

// clusterConfig takes the CRI endpoint and the API server's certificate. A resize
// needs the pod's own cgroup.
const clusterConfig = `containerRuntimeEndpoint: %q
authentication: {anonymous: {enabled: false}, webhook: {enabled: false}, x509: {clientCAFile: %q}}
cgroupsPerQOS: true
cgroupDriver: cgroupfs
`

// Options chooses the kubelet.
type Options struct {
	Kubelets Kubelets
	Variant  Variant
	// Endpoint is containerd's, or that of a proxy before it.
	Endpoint string
	// Config is more lines for the KubeletConfiguration.
	Config string
}

// Cluster is a kubelet and its API server. The kubelet ends with its node.
type Cluster struct {
	API     *realnode.APIServer
	Client  kubernetes.Interface
	Kubelet *realnode.Process

	nodeName     string
	spawnKubelet func() (*realnode.Process, error)
}

// Start runs both in one node, named [NodeName], and returns once that is Ready.
func Start(ctx context.Context, node *realnode.Node, options Options) (*Cluster, error) {
	plane, err := StartControlPlane(ctx, node)
	if err != nil {
		return nil, err
	}
	return plane.startKubelet(ctx, node, NodeName, options)
}

func (p *ControlPlane) startKubelet(ctx context.Context, node *realnode.Node, name string, options Options) (_ *Cluster, err error) {
	c := &Cluster{API: p.API, Client: p.Client, nodeName: name}
	config := NodeConfig + fmt.Sprintf(clusterConfig, options.Endpoint, p.API.Certificate) + options.Config
	c.spawnKubelet = func() (*realnode.Process, error) {
		// The last of two flags counts.
		return options.Kubelets.Spawn(node, options.Variant, config, "--kubeconfig", p.API.Kubeconfig, "--hostname-override", name)
	}
	c.Kubelet, err = c.spawnKubelet()
	if err != nil {
		return nil, err
	}
	if err := c.Kubelet.Await(ctx, c.Ready); err != nil {
		return nil, fmt.Errorf("the node is not Ready: %w", err)
	}
	return c, options.Variant.CheckLog(c.Kubelet)
}

// RestartKubelet kills the kubelet and starts another, without waiting for it.
func (c *Cluster) RestartKubelet() (err error) {
	c.Kubelet.Kill()
	c.Kubelet, err = c.spawnKubelet()
	return err
}

// Ready returns nil if the API server has the node as Ready, or else why not.
func (c *Cluster) Ready(ctx context.Context) error {
	node, err := c.Client.CoreV1().Nodes().Get(ctx, c.nodeName, metav1.GetOptions{})
	if err != nil {
		return err
	}
	for _, condition := range node.Status.Conditions {
		if condition.Type != v1.NodeReady {
			continue
		}
		if condition.Status != v1.ConditionTrue {
			return fmt.Errorf("%s: %s", condition.Reason, condition.Message)
		}
		return nil
	}
	return errors.New("the node has no Ready condition")
}
