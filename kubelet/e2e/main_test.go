package e2e

import (
	"context"
	"fmt"
	"os"
	"testing"

	"github.com/plegkit/plegkit/kubelet/test/cluster"
	"github.com/plegkit/plegkit/test/realnode"
)

var kubelets cluster.Kubelets

func TestMain(m *testing.M) {
	if os.Getenv(realnode.OptInEnv) == "1" {
		dir, err := os.MkdirTemp("", "plegkit-e2e-")
		if err == nil {
			kubelets, err = cluster.BuildKubelets(context.Background(), dir)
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
