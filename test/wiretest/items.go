// Package wiretest makes list items shaped like a kubelet's, and
// encodings that no generated type can produce, for tests of the CRI client.
package wiretest

import (
	"crypto/sha256"
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

const createdAt = 1_700_000_000_000_000_000

func digest(kind string, n int) string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, kind, n)))
}

func podLabels(pod int) map[string]string {
	return map[string]string{
		"io.kubernetes.pod.name":      fmt.Sprintf("checkout-7d4b9c8f6d-%05d", pod),
		"io.kubernetes.pod.namespace": "production",
		"io.kubernetes.pod.uid":       digest("pod", pod)[:36],
	}
}

// Sandbox returns a pod's sandbox.
func Sandbox(pod int) *runtimeapi.PodSandbox {
	labels := podLabels(pod)
	labels["app.kubernetes.io/name"] = "checkout"
	labels["pod-template-hash"] = "7d4b9c8f6d"
	return &runtimeapi.PodSandbox{
		Id: digest("sandbox", pod),
		Metadata: &runtimeapi.PodSandboxMetadata{
			Name:      labels["io.kubernetes.pod.name"],
			Namespace: labels["io.kubernetes.pod.namespace"],
			Uid:       labels["io.kubernetes.pod.uid"],
		},
		CreatedAt: createdAt + int64(pod),
		Labels:    labels,
		Annotations: map[string]string{
			"kubernetes.io/config.seen":   "2023-11-14T22:13:20.000000000Z",
			"kubernetes.io/config.source": "api",
		},
	}
}

// Container returns the nth container of a node whose pods have two each.
func Container(n int) *runtimeapi.Container {
	name := []string{"app", "sidecar"}[n%2]
	labels := podLabels(n / 2)
	labels["io.kubernetes.container.name"] = name
	image := "sha256:" + digest("image", n%2)
	return &runtimeapi.Container{
		Id:           digest("container", n),
		PodSandboxId: digest("sandbox", n/2),
		Metadata:     &runtimeapi.ContainerMetadata{Name: name},
		Image: &runtimeapi.ImageSpec{
			Image:              image,
			UserSpecifiedImage: "registry.example/shop/" + name + ":1.2.3",
			Annotations:        map[string]string{"kubernetes.io/config.source": "api", "team": "shop"},
		},
		ImageRef:  image,
		ImageId:   image,
		State:     runtimeapi.ContainerState_CONTAINER_RUNNING,
		CreatedAt: createdAt + int64(n),
		Labels:    labels,
		Annotations: map[string]string{
			"io.kubernetes.container.hash":                     "5f3a9c1e",
			"io.kubernetes.container.restartCount":             "0",
			"io.kubernetes.container.terminationMessagePath":   "/dev/termination-log",
			"io.kubernetes.container.terminationMessagePolicy": "File",
			"io.kubernetes.pod.terminationGracePeriod":         "30",
		},
	}
}

// Items returns the first count of what Sandbox or Container makes.
func Items[T any](count int, item func(int) T) []T {
	items := make([]T, count)
	for n := range items {
		items[n] = item(n)
	}
	return items
}

// Field encodes a length-delimited field that holds the parts.
func Field(number protowire.Number, parts ...[]byte) []byte {
	var value []byte
	for _, part := range parts {
		value = append(value, part...)
	}
	return protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), value)
}

// Text encodes a string field, whether or not it is UTF-8.
func Text(number protowire.Number, text string) []byte { return Field(number, []byte(text)) }

// MapEntry encodes one entry of a map of strings.
func MapEntry(number protowire.Number, key, value string) []byte {
	return Field(number, Text(1, key), Text(2, value))
}
