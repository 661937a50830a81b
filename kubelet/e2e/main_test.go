package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/plegkit/plegkit/test/realnode"
)

// The paths of the two kubelets.
var stockKubelet, patchedKubelet = os.Getenv("PLEGKIT_STOCK_KUBELET"), os.Getenv("PLEGKIT_KUBELET")

func TestMain(m *testing.M) {
	if os.Getenv(realnode.OptInEnv) == "1" {
		dir, err := os.MkdirTemp("", "plegkit-e2e-")
		if err == nil {
			err = buildKubelets(dir)
		}
		if err != nil {
			_ = os.RemoveAll(dir)
			fmt.Fprintln(os.Stderr, "cannot build the kubelets:", err)
			os.Exit(1)
		}
		defer func() { _ = os.RemoveAll(dir) }()
	}
	m.Run()
}

func buildKubelets(dir string) error {
	if stockKubelet == "" {
		stockKubelet = filepath.Join(dir, "stock-kubelet")
		if err := goInModule("build", "-trimpath", "-buildvcs=false", "-o", stockKubelet, "k8s.io/kubernetes/cmd/kubelet"); err != nil {
			return err
		}
	}
	if patchedKubelet == "" {
		patchedKubelet = filepath.Join(dir, "kubelet")
		return goInModule("run", "./cmd/build-kubelet", "-o", patchedKubelet)
	}
	return nil
}

func goInModule(args ...string) error {
	cmd := exec.Command("go", args...)
	cmd.Dir, cmd.Stderr = "..", os.Stderr
	return cmd.Run()
}
