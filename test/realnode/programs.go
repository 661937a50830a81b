package realnode

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// BinEnv names the variable that says where "make node-tools" put its programs.
// Without it, they are looked for in bin/ of the checkout around the working
// directory.
const BinEnv = "PLEGKIT_BIN"

// RuncEnv names the variable with the path of an OCI runtime to try in runc's place, such as crun.
const RuncEnv = "PLEGKIT_RUNC"

type programs struct {
	containerd string
	// containerdDir holds the stock containerd, its shim and ctr.
	containerdDir string
	cniDir        string
	runc          string
	busybox       string
}

func findPrograms(options Options) (programs, error) {
	bin, err := binDir()
	if err != nil {
		return programs{}, err
	}
	found := programs{
		containerdDir: filepath.Join(bin, "containerd"),
		cniDir:        filepath.Join(bin, "debian/containernetworking-plugins/usr/lib/cni"),
		runc:          cmp.Or(os.Getenv(RuncEnv), filepath.Join(bin, "debian/runc/usr/sbin/runc")),
		busybox:       filepath.Join(bin, "debian/busybox-static/bin/busybox"),
	}
	switch {
	case options.Release == Containerd16 && options.PatchedContainerd:
		return programs{}, errors.New("there is no patch for containerd 1.6")
	case options.Release == Containerd16:
		found.containerdDir = filepath.Join(bin, "debian/containerd/usr/bin")
	case options.Release != "":
		found.containerdDir = filepath.Join(bin, "containerd-"+string(options.Release))
	}
	found.containerd = filepath.Join(found.containerdDir, "containerd")
	if options.PatchedContainerd {
		found.containerd = filepath.Join(bin, "containerd-patched")
	}
	for _, path := range []string{found.containerd, found.containerdDir, found.cniDir, found.runc, found.busybox} {
		if _, err := os.Stat(path); err != nil {
			return programs{}, fmt.Errorf(`run "make node-tools" first: %w`, err)
		}
	}
	return found, nil
}

// KubernetesProgram returns the path of a program that "hack/tools.sh TOOL"
// builds from Kubernetes' module.
func KubernetesProgram(tool, name string) (string, error) {
	bin, err := binDir()
	if err != nil {
		return "", err
	}
	path := filepath.Join(bin, "kubernetes", name)
	if _, err := os.Stat(path); err != nil {
		return "", fmt.Errorf(`run "hack/tools.sh %s" first: %w`, tool, err)
	}
	return path, nil
}

func binDir() (string, error) {
	if bin := os.Getenv(BinEnv); bin != "" {
		return filepath.Abs(bin)
	}
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "hack", "tools", "containerd", "go.mod")); err == nil {
			return filepath.Join(dir, "bin"), nil
		}
	}
	return "", errors.New("cannot find containerd: run inside a plegkit checkout, or set " + BinEnv + " to its bin folder")
}
