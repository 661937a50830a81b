package cluster

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/plegkit/plegkit/test/realnode"
)

const module = "github.com/plegkit/plegkit/kubelet"

// Variant is the stock kubelet, or the patched one with that PLEGKIT_MODE.
type Variant string

// The variants.
const (
	Stock   Variant = "stock"
	Relist  Variant = "relist"
	Evented Variant = "evented"
	Off     Variant = "off"
)

// CheckLog fails unless a started kubelet runs the PLEG that the variant names.
func (v Variant) CheckLog(kubelet *realnode.Process) error {
	log, err := os.ReadFile(kubelet.LogPath())
	if err != nil {
		return err
	}
	line, want := `"Starting the plegkit PLEG"`, v != Stock && v != Off
	if want {
		line += fmt.Sprintf(" mode=%q", v)
	}
	if found := bytes.Contains(log, []byte(line)); found != want {
		return fmt.Errorf("the kubelet is not %s: its log has %s: %t", v, line, found)
	}
	return nil
}

// Kubelets holds the paths of the two kubelets.
type Kubelets struct{ Stock, Patched string }

// BuildKubelets builds both kubelets into dir, bar one whose absolute path is in
// PLEGKIT_STOCK_KUBELET or PLEGKIT_KUBELET. Call it from within this module.
func BuildKubelets(ctx context.Context, dir string) (Kubelets, error) {
	k := Kubelets{Stock: os.Getenv("PLEGKIT_STOCK_KUBELET"), Patched: os.Getenv("PLEGKIT_KUBELET")}
	if k.Stock == "" {
		k.Stock = filepath.Join(dir, "stock-kubelet")
		if err := runGo(ctx, "build", "-trimpath", "-buildvcs=false", "-o", k.Stock, "k8s.io/kubernetes/cmd/kubelet"); err != nil {
			return Kubelets{}, fmt.Errorf("build the stock kubelet: %w", err)
		}
	}
	if k.Patched == "" {
		k.Patched = filepath.Join(dir, "kubelet")
		if err := runGo(ctx, "run", module+"/cmd/build-kubelet", "-o", k.Patched); err != nil {
			return Kubelets{}, fmt.Errorf("build the patched kubelet: %w", err)
		}
	}
	return k, nil
}

// BuildPlegctl builds plegctl into dir. Call it in this module's folder.
func BuildPlegctl(ctx context.Context, dir string) (string, error) {
	plegctl := filepath.Join(dir, "plegctl")
	if err := runGo(ctx, "-C", "..", "build", "-o", plegctl, "./cmd/plegctl"); err != nil {
		return "", fmt.Errorf("build plegctl: %w", err)
	}
	return plegctl, nil
}

func runGo(ctx context.Context, args ...string) error {
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Stderr = os.Stderr
	return cmd.Run()
}

// Spawn starts a variant in the node, with a KubeletConfiguration, and more flags.
func (k Kubelets) Spawn(node *realnode.Node, v Variant, config string, flags ...string) (*realnode.Process, error) {
	file := filepath.Join(node.Dir(), "kubelet.yaml")
	if err := os.WriteFile(file, []byte(config), 0o600); err != nil {
		return nil, err
	}
	binary := k.Patched
	if v == Stock {
		binary = k.Stock
	}
	flags = append([]string{"--config", file, "--hostname-override", NodeName, "--node-ip", realnode.IP, "-v=2"}, flags...)
	return node.SpawnEnv([]string{"PLEGKIT_MODE=" + string(v)}, binary, flags...)
}
