package cluster

import (
	"context"
	"errors"
	"fmt"
	"net/url"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/plegkit/plegkit/test/realnode"
)

// firstKubeletPort is above the ports that a kubelet takes by default.
const firstKubeletPort = 20000

// ControlPlane is an API server. It ends with its node.
type ControlPlane struct {
	API    *realnode.APIServer
	Client kubernetes.Interface
	// Node is where it runs, and so where it must be dialled.
	Node *realnode.Node
}

// StartControlPlane returns once the API server is ready.
func StartControlPlane(ctx context.Context, node *realnode.Node) (*ControlPlane, error) {
	api, err := node.StartAPIServer(ctx)
	if err != nil {
		return nil, err
	}
	client, err := kubernetes.NewForConfig(&rest.Config{
		Host:            api.URL,
		BearerToken:     api.Token,
		TLSClientConfig: rest.TLSClientConfig{CAFile: api.Certificate},
		Dial:            node.DialContext,
		// A rate limit in the client would count towards the times that tests measure.
		QPS: -1,
	})
	if err != nil {
		return nil, err
	}
	return &ControlPlane{API: api, Client: client, Node: node}, nil
}

// NumberedNode is the name of the node that joined with a number.
func NumberedNode(number int) string { return fmt.Sprint(NodeName, "-", number) }

// Join runs a kubelet in another node, under a number that no other has, and returns once
// it is Ready. The function closes the way between the two nodes.
func (p *ControlPlane) Join(ctx context.Context, node *realnode.Node, number int, options Options) (_ *Cluster, leave func() error, err error) {
	server, err := url.Parse(p.API.URL)
	if err != nil {
		return nil, nil, err
	}
	toServer, err := node.Forward(ctx, server.Host, p.Node)
	if err != nil {
		return nil, nil, err
	}
	// Every node has the same address, so the port tells their kubelets apart.
	port := firstKubeletPort + number
	toKubelet, err := p.Node.Forward(ctx, fmt.Sprint(realnode.IP, ":", port), node)
	if err != nil {
		return nil, nil, errors.Join(err, toServer.Close())
	}
	leave = func() error { return errors.Join(toServer.Close(), toKubelet.Close()) }

	options.Config += fmt.Sprintf("port: %d\n", port)
	c, err := p.startKubelet(ctx, node, NumberedNode(number), options)
	if err != nil {
		return nil, nil, errors.Join(err, leave())
	}
	return c, leave, nil
}
