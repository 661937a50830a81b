package crictl

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/pleg"
	"github.com/plegkit/plegkit/test/clitest"
)

// crictlFor serves the runtime, and returns a function that runs crictl on it.
func crictlFor(t *testing.T, runtime *fake.Runtime) func(args ...string) string {
	program := os.Getenv("PLEGKIT_CRICTL")
	if program == "" {
		t.Skip(`needs crictl: run "hack/tools.sh crictl", and set PLEGKIT_CRICTL to the full path of bin/crictl`)
	}
	endpoint, config := clitest.Serve(t, runtime), writeFile(t, "")
	return func(args ...string) string {
		t.Helper()
		// Without all three, crictl reads the machine's config and tries its sockets.
		flags := []string{"-c", config, "-r", endpoint, "-i", endpoint, "--timeout", "1m"}
		cmd := exec.CommandContext(t.Context(), program, append(flags, args...)...)
		cmd.Stderr = t.Output()
		output, err := cmd.Output()
		require.NoError(t, err, "crictl %q", args)
		return strings.TrimSpace(string(output))
	}
}

func writeFile(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "file.yaml")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestCrictlReadsEveryProfile(t *testing.T) {
	for _, profile := range []fake.Profile{fake.Containerd, fake.Containerd17, fake.CRIO, fake.CRIO127, fake.CRIDockerd} {
		t.Run(string(profile), func(t *testing.T) {
			runtime := fake.New(fake.Options{Profile: profile})
			crictl := crictlFor(t, runtime)
			pod := runtime.AddPod(fake.PodSpec{Name: "web", Containers: []fake.ContainerSpec{{Name: "app", Image: "shop:1"}, {Name: "job"}}})
			app, job := pod.Container("app"), pod.Container("job")
			app.SetProcess(pleg.Process{PID: 4242})
			job.Exit(3)

			assert.Equal(t, app.ID(), crictl("ps", "--quiet"))
			assert.Regexp(t, job.ID()[:13]+`.* Exited +job +0 +`+pod.Sandbox().ID()[:13]+` +web`, crictl("ps", "--all"))
			assert.Regexp(t, `Ready +web +default`, crictl("pods"))
			assert.Regexp(t, `shop +1 `, crictl("images"))
			assert.Contains(t, crictl("inspectp", pod.Sandbox().ID()), pod.Sandbox().Status().GetNetwork().GetIp())

			var inspected struct {
				Status struct {
					State    string
					ExitCode int
				}
				Info struct{ PID int }
			}
			require.NoError(t, json.Unmarshal([]byte(crictl("inspect", app.ID()[:13])), &inspected))
			assert.Equal(t, "CONTAINER_RUNNING", inspected.Status.State)
			assert.Equal(t, 4242, inspected.Info.PID)
			require.NoError(t, json.Unmarshal([]byte(crictl("inspect", job.ID())), &inspected))
			assert.Equal(t, 3, inspected.Status.ExitCode)
		})
	}
}

func TestCrictlRunsAndRemovesAPod(t *testing.T) {
	runtime := fake.New(fake.Options{})
	crictl := crictlFor(t, runtime)
	podFile := writeFile(t, "metadata: {name: web, namespace: shop, uid: web-uid}")

	sandboxID := crictl("runp", podFile)
	id := crictl("create", sandboxID, writeFile(t, "metadata: {name: app}\nimage: {image: 'shop:1'}"), podFile)
	crictl("start", id)
	assert.Equal(t, id, crictl("ps", "--quiet"))
	crictl("stop", id)
	assert.EqualValues(t, 137, runtime.Container(id).Status().GetExitCode())

	crictl("rmp", "--force", sandboxID)
	assert.Empty(t, runtime.Pods())
}
