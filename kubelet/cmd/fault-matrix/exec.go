//go:build linux

package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"os"
	"strings"

	"github.com/gorilla/websocket"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/remotecommand"
)

// execAndLogs does what "kubectl logs" and "kubectl exec" do, once each.
func execAndLogs() activity {
	const word = "hello"
	return activity{
		name: "exec and logs", log: "start",
		beforeFault: func(_ context.Context, p *pod) error { return p.tell("echo " + word) },
		act: func(ctx context.Context, p *pod) error {
			logs, err := p.client().GetLogs(p.name, &v1.PodLogOptions{}).DoRaw(ctx)
			if err != nil {
				return fmt.Errorf("logs: %w", err)
			}
			output, err := p.exec(ctx, "echo", word)
			if err != nil {
				return fmt.Errorf("exec: %w", err)
			}
			if !strings.Contains(string(logs), word) || !strings.Contains(output, word) {
				return fmt.Errorf("its logs are %q and exec gave %q", logs, output)
			}
			return nil
		},
	}
}

// exec returns a command's standard output. client-go's executors cannot dial into the node.
func (p *pod) exec(ctx context.Context, command ...string) (string, error) {
	api := p.trial.cluster.API
	certificate, err := os.ReadFile(api.Certificate)
	if err != nil {
		return "", err
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(certificate)
	dialer := websocket.Dialer{
		NetDialContext:  p.trial.plane.Node.DialContext,
		TLSClientConfig: &tls.Config{RootCAs: roots},
		Subprotocols:    []string{remotecommand.StreamProtocolV5Name},
	}
	request := p.trial.cluster.Client.CoreV1().RESTClient().Get().
		Namespace(p.current().Namespace).Resource("pods").Name(p.name).SubResource("exec").Param("stdout", "true")
	for _, argument := range command {
		request.Param("command", argument)
	}
	url := request.URL()
	url.Scheme = "wss"
	conn, response, err := dialer.DialContext(ctx, url.String(), http.Header{"Authorization": {"Bearer " + api.Token}})
	if err != nil {
		return "", err
	}
	defer func() { _ = response.Body.Close() }()
	defer func() { _ = conn.Close() }()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()

	// A message begins with its stream's number, and the command's end is on the error stream.
	var output strings.Builder
	for {
		_, message, err := conn.ReadMessage()
		switch {
		case err != nil:
			return output.String(), err
		case len(message) < 2:
		case message[0] == remotecommand.StreamStdOut:
			output.Write(message[1:])
		case message[0] == remotecommand.StreamErr && strings.Contains(string(message), `"Success"`):
			return output.String(), nil
		case message[0] == remotecommand.StreamErr:
			return output.String(), fmt.Errorf("%s", message[1:])
		}
	}
}
