package main

// suiteFiles holds the specs for container lifecycle, init and ephemeral
// containers, termination, resize and restart rules.
var suiteFiles = []string{
	"e2e_node/container_lifecycle_test.go",
	"e2e_node/deleted_pods_test.go",
	"e2e_node/pods_lifecycle_termination_test.go",
	"e2e_node/terminate_pods_test.go",
	"common/node/init_container.go",
	"common/node/ephemeral_containers.go",
	"common/node/pod_resize.go",
	"common/node/container_restart_policy.go",
}

// labelFilter leaves out the specs that restart the kubelet, which they do through
// systemd, and those that need a feature gate that is off.
const labelFilter = "!Serial && !Disruptive && Feature: isSubsetOf InPlacePodVerticalScaling"

// exclusions holds the specs that cannot run in a test node, by a regexp.
var exclusions = []struct{ pattern, reason string }{
	{"deleted while pending", "it names an image in an outside registry"},
	{"running only regular containers when the regular container has its image updated should", "PullAlways needs a registry"},
	{"Pod InPlace Resize .*guaranteed (qos|pods)", "they check for a negative oom_score_adj, which a test node does not set"},
}
