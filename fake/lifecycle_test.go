package fake_test

import (
	"net"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/pleg"
)

func TestItemsLookLikeTheKubelets(t *testing.T) {
	rt := fake.New(fake.Options{})
	pod := rt.AddPods(1, 1)[0]
	sandboxes, err := rt.ListPodSandbox(t.Context(), nil)
	require.NoError(t, err)
	containers, err := rt.ListContainers(t.Context(), nil)
	require.NoError(t, err)
	sandbox, container := sandboxes[0], containers[0]

	assert.InDelta(t, 1200, proto.Size(sandbox), 100)
	assert.InDelta(t, 1450, proto.Size(container), 50)
	assert.Regexp(t, `^[0-9a-f]{64}$`, sandbox.GetId())
	assert.Regexp(t, `^[0-9a-f]{64}$`, container.GetId())
	assert.Equal(t, sandbox.GetId(), container.GetPodSandboxId())
	assert.Equal(t, pod.UID(), sandbox.GetMetadata().GetUid())

	labels := map[string]string{
		"io.kubernetes.pod.name": "pod-1", "io.kubernetes.pod.namespace": "default", "io.kubernetes.pod.uid": pod.UID(),
	}
	assert.Subset(t, sandbox.GetLabels(), labels)
	labels["io.kubernetes.container.name"] = "app"
	assert.Equal(t, labels, container.GetLabels())
	assert.Equal(t, "api", sandbox.GetAnnotations()["kubernetes.io/config.source"])
	_, err = strconv.ParseUint(container.GetAnnotations()["io.kubernetes.container.hash"], 16, 64)
	require.NoError(t, err)

	// What cri-client refuses a status without.
	status := pod.Container("app").Status()
	for _, field := range []string{status.GetMetadata().GetName(), status.GetImage().GetImage(), status.GetImageRef()} {
		assert.NotEmpty(t, field)
	}
	assert.Positive(t, status.GetCreatedAt())
	assert.Positive(t, pod.Sandbox().Status().GetCreatedAt())
}

func TestSpecsShapeTheItems(t *testing.T) {
	labels := map[string]string{"team": "a"}
	pod := fake.New(fake.Options{}).AddPod(fake.PodSpec{
		Name: "etcd", Namespace: "kube-system", UID: "u", Static: true, Labels: labels,
		Containers: []fake.ContainerSpec{
			{Name: "etcd", Image: "localhost:5000/etcd:3", TerminationMessageFile: "/tmp/message"},
			{Name: "stray", Unlabelled: true, Labels: labels},
		},
	})
	labels["team"] = "changed afterwards"

	assert.Equal(t, pleg.PodRef{UID: "u", Namespace: "kube-system", Name: "etcd"}, pod.Ref())
	assert.Equal(t, "a", pod.Sandbox().Status().GetLabels()["team"])
	assert.Equal(t, "file", pod.Sandbox().Status().GetAnnotations()["kubernetes.io/config.source"])
	assert.Equal(t, map[string]string{"team": "a"}, pod.Container("stray").Status().GetLabels())

	etcd := pod.Container("etcd").Status()
	assert.Regexp(t, `^localhost:5000/etcd@sha256:[0-9a-f]{64}$`, etcd.GetImageRef())
	assert.Equal(t, "/var/log/pods/kube-system_etcd_u/etcd/0.log", etcd.GetLogPath())
	mount := etcd.GetMounts()[len(etcd.GetMounts())-1]
	assert.Equal(t, etcd.GetAnnotations()["io.kubernetes.container.terminationMessagePath"], mount.GetContainerPath())
	assert.Equal(t, "/tmp/message", mount.GetHostPath())

	etcd.Labels["io.kubernetes.pod.uid"] = "a copy"
	assert.Equal(t, "u", pod.Container("etcd").Status().GetLabels()["io.kubernetes.pod.uid"])
}

func TestStepsThatDoNotApplyDoNothing(t *testing.T) {
	rt := fake.New(fake.Options{})
	pod := rt.AddPod(fake.PodSpec{})
	c := pod.CreateContainer(fake.ContainerSpec{})
	c.Exit(1)
	assert.Equal(t, created, c.Status().GetState())
	c.Start()
	c.FailStart("too late")
	assert.Equal(t, running, c.Status().GetState())
	c.Exit(2)
	c.Exit(3)
	c.Start()
	assert.Equal(t, exited, c.Status().GetState())
	assert.EqualValues(t, 2, c.Status().GetExitCode())

	pod.Remove()
	pod.Remove()
	c.Remove()
	assert.Nil(t, c.Status())
	assert.Nil(t, pod.Sandbox().Status())
	assert.Nil(t, c.Restart().Status())
	assert.Nil(t, rt.Container(c.ID()))
	assert.Nil(t, rt.Pod(pod.UID()))
	assert.Empty(t, rt.Pods())

	pod.AddSandbox()
	assert.Equal(t, []*fake.Pod{pod}, rt.Pods())
}

func TestExits(t *testing.T) {
	for name, c := range map[string]struct {
		end    func(*fake.Container)
		code   int32
		reason string
	}{
		"success":      {func(c *fake.Container) { c.Exit(0) }, 0, "Completed"},
		"failure":      {func(c *fake.Container) { c.Exit(1) }, 1, "Error"},
		"OOM":          {func(c *fake.Container) { c.ExitWith(fake.Exit{Code: 137, Reason: "OOMKilled"}) }, 137, "OOMKilled"},
		"early reason": {func(c *fake.Container) { c.SetReason("OOMKilled"); c.Exit(137) }, 137, "OOMKilled"},
		"late reason":  {func(c *fake.Container) { c.Exit(137); c.SetReason("OOMKilled") }, 137, "OOMKilled"},
		"pod stopped":  {func(c *fake.Container) { c.Sandbox().Stop() }, 137, "Error"},
		"via unknown":  {func(c *fake.Container) { c.SetUnknown(); c.Exit(255) }, 255, "Error"},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, fake.Options{}, func(t *testing.T, _ *fake.Runtime, app, _ *fake.Container) {
				c.end(app)
				got := app.Status()
				assert.Equal(t, exited, got.GetState())
				assert.Equal(t, c.code, got.GetExitCode())
				assert.Equal(t, c.reason, got.GetReason())
				assert.IsIncreasing(t, []int64{got.GetCreatedAt(), got.GetStartedAt(), got.GetFinishedAt()})
			})
		})
	}
}

func TestFailedStart(t *testing.T) {
	fail := func(options fake.Options) *runtimeapi.ContainerStatus {
		c := fake.New(options).AddPod(fake.PodSpec{}).CreateContainer(fake.ContainerSpec{})
		c.FailStart("no such file")
		return c.Status()
	}
	got := fail(fake.Options{})
	assert.Equal(t, fake.Exit{Code: 128, Reason: "StartError", Message: "no such file"},
		fake.Exit{Code: got.GetExitCode(), Reason: got.GetReason(), Message: got.GetMessage()})
	assert.Zero(t, got.GetStartedAt())
	assert.Nil(t, fail(crio))
}

func TestRestartMakesTheNextAttemptInTheNewestSandbox(t *testing.T) {
	pod := fake.New(fake.Options{}).AddPods(1, 1)[0]
	first := pod.Container("app")
	first.Resize(&runtimeapi.LinuxContainerResources{CpuShares: 7})
	second := first.Restart()
	assert.Equal(t, []*fake.Container{first, second}, pod.Containers())
	assert.Equal(t, exited, first.Status().GetState())

	pod.Sandbox().Stop()
	sandbox := pod.AddSandbox()
	second.Remove()
	third := second.Restart()
	assert.Same(t, third, pod.Container("app"))
	assert.Same(t, sandbox, third.Sandbox())
	assert.EqualValues(t, 1, sandbox.Status().GetMetadata().GetAttempt())
	got := third.Status()
	assert.Equal(t, running, got.GetState())
	assert.EqualValues(t, 2, got.GetMetadata().GetAttempt())
	assert.Equal(t, "2", got.GetAnnotations()["io.kubernetes.container.restartCount"])
	assert.EqualValues(t, 7, got.GetResources().GetLinux().GetCpuShares())
}

func TestAddresses(t *testing.T) {
	rt := fake.New(fake.Options{})
	seen := map[string]bool{}
	for range 600 {
		network := rt.AddPod(fake.PodSpec{DualStack: true}).Sandbox().Status().GetNetwork()
		v4, v6 := network.GetIp(), network.GetAdditionalIps()[0].GetIp()
		require.NotNil(t, net.ParseIP(v4).To4(), v4)
		require.NotNil(t, net.ParseIP(v6), v6)
		seen[v4], seen[v6] = true, true
	}
	assert.Len(t, seen, 1200)

	host := rt.AddPod(fake.PodSpec{HostNetwork: true}).Sandbox().Status()
	assert.Empty(t, host.GetNetwork().GetIp())
	assert.Equal(t, runtimeapi.NamespaceMode_NODE, host.GetLinux().GetNamespaces().GetOptions().GetNetwork())

	late := rt.AddPod(fake.PodSpec{NoIPs: true}).Sandbox()
	assert.Empty(t, late.Status().GetNetwork().GetIp())
	late.SetIPs("10.0.0.1")
	late.Die()
	assert.Equal(t, "10.0.0.1", late.Status().GetNetwork().GetIp())
	late.Stop()
	assert.Empty(t, late.Status().GetNetwork().GetIp())

	kept := fake.New(crio).AddPod(fake.PodSpec{IPs: []string{"10.0.0.2"}}).Sandbox()
	kept.Stop()
	assert.Equal(t, "10.0.0.2", kept.Status().GetNetwork().GetIp())
}

func TestClocks(t *testing.T) {
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	rt := fake.New(fake.Options{Clock: clocktesting.NewFakeClock(now)})
	createdAt := func() time.Time { return time.Unix(0, rt.AddPod(fake.PodSpec{}).Sandbox().Status().GetCreatedAt()) }
	assert.WithinDuration(t, now, createdAt(), time.Microsecond)
	rt.StepClock(-40 * time.Second)
	assert.WithinDuration(t, now.Add(-40*time.Second), createdAt(), time.Microsecond)
}

func TestUnknownProfileIsNamed(t *testing.T) {
	rt := fake.New(fake.Options{Profile: "docker"})
	_, listErr := rt.ListContainers(t.Context(), nil)
	_, listenErr := rt.Listen(filepath.Join(t.TempDir(), "s"))
	for _, err := range []error{listErr, listenErr} {
		var optionErr *pleg.OptionError
		require.ErrorAs(t, err, &optionErr)
		assert.ErrorContains(t, err, `Profile: "docker"`)
	}
}
