package main

import (
	"context"
	"fmt"
	"os"
	"reflect"
	"regexp"
	"strings"

	imageutils "k8s.io/kubernetes/test/utils/image"

	"github.com/plegkit/plegkit/test/realnode"
)

// registry stands in for every registry. Nothing listens there, so the pull of an
// image that is not loaded fails at once.
const registry = "localhost/"

// nmeter stands in for the busybox command, which Debian's build lacks. The
// lifecycle specs use it only for the time of day with its fraction.
const nmeter = `#!/bin/sh
now=$EPOCHREALTIME
echo "$(date -u -d "@${now%.*}" +%T).${now#*.}"
`

// pause exits with 0 on SIGTERM, as the real one does.
const pause = `#!/bin/sh
trap 'exit 0' TERM INT
while :; do sleep 86400 & wait; done
`

// writeRepoList writes the file for KUBE_TEST_REPO_LIST.
func writeRepoList(path string) error {
	var list strings.Builder
	for field := range reflect.TypeFor[imageutils.RegistryList]().Fields() {
		fmt.Fprintf(&list, "%s: %s%s\n", field.Tag.Get("yaml"), registry, strings.ToLower(field.Name))
	}
	return os.WriteFile(path, []byte(list.String()), 0o600)
}

// loadImages gives the node the images that the specs use, under their names in
// the repo list.
func loadImages(ctx context.Context, node *realnode.Node, repoList string) error {
	path, err := realnode.KubernetesProgram("node-e2e", "agnhost")
	if err != nil {
		return err
	}
	agnhost, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	imageutils.Init(repoList)
	for id, spec := range map[imageutils.ImageID]realnode.ImageSpec{
		imageutils.BusyBox: {Programs: map[string][]byte{"bin/nmeter": []byte(nmeter)}, Cmd: []string{"sh"}},
		imageutils.Pause:   {Programs: map[string][]byte{"pause": []byte(pause)}, Entrypoint: []string{"/pause"}},
		imageutils.Agnhost: {
			Programs:   map[string][]byte{"bin/nmeter": []byte(nmeter), "agnhost": agnhost},
			Entrypoint: []string{"/agnhost"},
			Cmd:        []string{"pause"},
		},
	} {
		spec.Name = imageutils.GetE2EImage(id)
		if !strings.HasPrefix(spec.Name, registry) {
			return fmt.Errorf("the repo list has no effect: the specs would use %s", spec.Name)
		}
		if err := node.LoadImage(ctx, spec); err != nil {
			return err
		}
	}
	return nil
}

// pullPattern captures the image in containerd's log line for a pull.
var pullPattern = regexp.MustCompile(`msg="PullImage \\"([^\\]+)\\"`)

// checkPulls fails if containerd was asked for an image from an outside registry.
// The node has no route to one, but a spec that tries must join the exclusions.
func checkPulls(containerdLog []byte) error {
	for _, match := range pullPattern.FindAllSubmatch(containerdLog, -1) {
		if image := string(match[1]); !strings.HasPrefix(image, registry) {
			return fmt.Errorf("a spec tried to pull %s from an outside registry", image)
		}
	}
	return nil
}
