package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"github.com/plegkit/plegkit/kubelet/test/cluster"
	"github.com/plegkit/plegkit/test/realnode"
)

// kubeletConfig leaves room for the pods of finished specs, which take a while to go.
const kubeletConfig = "maxPods: 250\n"

// suiteRun is one run of Ginkgo, on a node of its own.
type suiteRun struct {
	kubelets cluster.Kubelets
	side     cluster.Variant
	patched  bool
	// focus holds regexps, of which a spec's name must match one.
	focus []string
	procs int
	// logDir gets the node's logs and Ginkgo's report.
	logDir string
}

func (r suiteRun) run(ctx context.Context) (_ results, err error) {
	node, err := realnode.Start(ctx, realnode.Options{PatchedContainerd: r.patched})
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, os.CopyFS(r.logDir, os.DirFS(node.LogDir())), node.Close()) }()

	repoList := filepath.Join(node.Dir(), "repos.yaml")
	if err := writeRepoList(repoList); err != nil {
		return nil, err
	}
	if err := loadImages(ctx, node, repoList); err != nil {
		return nil, err
	}
	c, err := cluster.Start(ctx, node, cluster.Options{Kubelets: r.kubelets, Variant: r.side, Endpoint: node.Endpoint(), Config: kubeletConfig})
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	go sweepNamespaces(ctx, c.Client)

	ginkgo, err := r.spawnGinkgo(node, c.API, repoList)
	if err != nil {
		return nil, err
	}
	// Ginkgo fails when any spec does, so its report is what tells the two apart.
	exit := ginkgo.Wait(ctx)
	report, err := os.ReadFile(filepath.Join(node.LogDir(), "report.json"))
	if err != nil {
		return nil, errors.Join(err, exit)
	}
	select {
	case <-c.Kubelet.Done():
		return nil, fmt.Errorf("the kubelet ended:\n%s", c.Kubelet.LogTail())
	default:
	}
	log, err := os.ReadFile(filepath.Join(node.LogDir(), "containerd.log"))
	if err != nil {
		return nil, err
	}
	if err := checkPulls(log); err != nil {
		return nil, err
	}
	all, err := parseReport(report)
	if err != nil {
		return nil, fmt.Errorf("%w: see %s", err, filepath.Join(r.logDir, "ginkgo.log"))
	}
	return all, nil
}

func (r suiteRun) spawnGinkgo(node *realnode.Node, api *realnode.APIServer, repoList string) (*realnode.Process, error) {
	ginkgo, err := realnode.KubernetesProgram("node-e2e", "ginkgo")
	if err != nil {
		return nil, err
	}
	suite, err := realnode.KubernetesProgram("node-e2e", "e2e_node.test")
	if err != nil {
		return nil, err
	}
	// The default spec wants kernel options and packages that these suites do not use.
	systemSpec := filepath.Join(node.Dir(), "system.yaml")
	if err := os.WriteFile(systemSpec, []byte("os: Linux\nkernelSpec: {versions: ['.*']}\n"), 0o600); err != nil {
		return nil, err
	}
	args := []string{
		"run", "--no-color", "--silence-skips", "--timeout=3h", "--procs", strconv.Itoa(r.procs), "--label-filter", labelFilter,
		// Every side gets the specs in the same order.
		"--seed=1", "--randomize-all",
		"--output-dir", node.LogDir(), "--json-report=report.json",
	}
	for _, file := range suiteFiles {
		args = append(args, "--focus-file", file)
	}
	for _, pattern := range r.focus {
		args = append(args, "--focus", pattern)
	}
	for _, exclusion := range exclusions {
		args = append(args, "--skip", exclusion.pattern)
	}
	args = append(args, suite, "--",
		"--start-services=false", "--prepull-images=false",
		"--system-spec-file="+systemSpec, "--config-dir="+node.Dir(),
		"--host="+api.URL, "--bearer-token="+api.Token, "--node-name="+cluster.NodeName,
		"--container-runtime-endpoint="+node.Endpoint(), "--image-service-endpoint="+node.Endpoint(),
	)
	return node.SpawnEnv([]string{"KUBE_TEST_REPO_LIST=" + repoList, "TMPDIR=" + node.Dir()}, ginkgo, args...)
}
