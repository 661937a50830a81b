package realnode

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"time"
)

const (
	apiServerURL = "https://127.0.0.1:6443"
	etcdURL      = "http://127.0.0.1:2379"
)

// kubeconfig takes the server, its certificate and the token.
const kubeconfig = `apiVersion: v1
kind: Config
clusters: [{name: node, cluster: {server: %q, certificate-authority: %q}}]
users: [{name: admin, user: {token: %q}}]
contexts: [{name: node, context: {cluster: node, user: admin}}]
current-context: node
`

// APIServer is a kube-apiserver on a node's loopback, which only the node's own
// programs and [Node.DialContext] can reach.
type APIServer struct {
	URL string
	// Token may do anything.
	Token string
	// Certificate is the file of the one self-signed certificate. The API server
	// serves with it, and shows it to a kubelet as its client.
	Certificate string
	// Kubeconfig is a file that holds the above.
	Kubeconfig string
}

// StartAPIServer runs etcd and kube-apiserver until the node ends. There is no
// scheduler and no controller, so a pod must name its node.
func (n *Node) StartAPIServer(ctx context.Context) (*APIServer, error) {
	etcd, err := KubernetesProgram("cluster", "etcd")
	if err != nil {
		return nil, err
	}
	apiserver, err := KubernetesProgram("cluster", "kube-apiserver")
	if err != nil {
		return nil, err
	}
	api := &APIServer{URL: apiServerURL, Token: rand.Text(), Certificate: n.path("api.crt"), Kubeconfig: n.path("kubeconfig")}
	keyFile, tokenFile := n.path("api.key"), n.path("tokens.csv")
	certificate, key, err := selfSigned()
	if err != nil {
		return nil, err
	}
	if err := errors.Join(
		os.WriteFile(api.Certificate, certificate, 0o600),
		os.WriteFile(keyFile, key, 0o600),
		os.WriteFile(tokenFile, []byte(api.Token+",admin,admin,system:masters\n"), 0o600),
		os.WriteFile(api.Kubeconfig, fmt.Appendf(nil, kubeconfig, api.URL, api.Certificate, api.Token), 0o600),
	); err != nil {
		return nil, err
	}

	store, err := n.Spawn(etcd, "--data-dir", n.path("etcd"), "--unsafe-no-fsync", "--log-level=warn",
		"--listen-client-urls", etcdURL, "--advertise-client-urls", etcdURL, "--listen-peer-urls=http://127.0.0.1:2380")
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(certificate)
	transport := &http.Transport{DialContext: n.DialContext, TLSClientConfig: &tls.Config{RootCAs: roots}}
	defer transport.CloseIdleConnections()
	if err := store.Await(ctx, answers(transport, etcdURL+"/readyz", "")); err != nil {
		return nil, fmt.Errorf("etcd is not ready: %w", err)
	}

	server, err := n.Spawn(apiserver, "--etcd-servers", etcdURL,
		"--bind-address=127.0.0.1", "--advertise-address", IP, "--endpoint-reconciler-type=none",
		"--tls-cert-file", api.Certificate, "--tls-private-key-file", keyFile,
		"--token-auth-file", tokenFile, "--authorization-mode=AlwaysAllow", "--allow-privileged",
		"--service-account-key-file", keyFile, "--service-account-signing-key-file", keyFile,
		"--service-account-issuer", api.URL, "--service-cluster-ip-range=10.89.0.0/24",
		// No controller would make the accounts or lift the taints.
		"--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
		"--kubelet-client-certificate", api.Certificate, "--kubelet-client-key", keyFile,
		"--kubelet-preferred-address-types=InternalIP")
	if err != nil {
		return nil, err
	}
	for _, path := range []string{"/readyz", "/api/v1/namespaces/default"} {
		if err := server.Await(ctx, answers(transport, api.URL+path, api.Token)); err != nil {
			return nil, fmt.Errorf("kube-apiserver is not ready: %w", err)
		}
	}
	return api, nil
}

// answers is a check that passes when a GET gives 200.
func answers(transport http.RoundTripper, url, token string) func(context.Context) error {
	return func(ctx context.Context) error {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
		if err != nil {
			return err
		}
		if token != "" {
			request.Header.Set("Authorization", "Bearer "+token)
		}
		response, err := transport.RoundTrip(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if response.StatusCode != http.StatusOK {
			return fmt.Errorf("GET %s: %s", url, response.Status)
		}
		return nil
	}
}

// selfSigned returns a new certificate and its key, as PEM.
func selfSigned() (certificate, key []byte, err error) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: "kube-apiserver"},
		IPAddresses:           []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore:             time.Now().Add(-time.Hour),
		NotAfter:              time.Now().Add(24 * time.Hour),
		KeyUsage:              x509.KeyUsageDigitalSignature | x509.KeyUsageCertSign,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
		BasicConstraintsValid: true,
		IsCA:                  true,
	}
	if certificate, err = x509.CreateCertificate(rand.Reader, template, template, private.Public(), private); err != nil {
		return nil, nil, err
	}
	if key, err = x509.MarshalECPrivateKey(private); err != nil {
		return nil, nil, err
	}
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}),
		pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: key}), nil
}
