package realnode

import (
	"errors"
	"net"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// NewStreamlessProxy is [NewProxy] for a runtime with no event stream. It answers
// GetContainerEvents with Unimplemented, as containerd 1.6 does.
func NewStreamlessProxy(socket, upstream string) (*Proxy, error) {
	conn, err := Connect(upstream)
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("unix", socket)
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	p := &Proxy{socket: socket, upstream: conn, holds: map[*hold]struct{}{}}
	p.server = grpc.NewServer(grpc.UnknownServiceHandler(p.forwardAllButEvents), grpc.WaitForHandlers(true))
	go p.server.Serve(listener) //nolint:errcheck // Clients see a listener that has failed.
	return p, nil
}

func (p *Proxy) forwardAllButEvents(server any, client grpc.ServerStream) error {
	if method, _ := grpc.MethodFromServerStream(client); method == runtimeapi.RuntimeService_GetContainerEvents_FullMethodName {
		return status.Error(codes.Unimplemented, "unknown method GetContainerEvents")
	}
	return p.forward(server, client)
}
