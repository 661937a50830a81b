package wire

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/test/wiretest"
)

// comparison reads replies through one pair of caches, as a client does, and holds each
// result to the generated decoder's.
type comparison struct {
	t         *testing.T
	frameSize int
	codec     StatusCodec
	// results holds all that was handed out, which no later reply may change.
	results []result
}

type result struct{ got, want proto.Message }

func newComparison(t *testing.T, frameSize int) *comparison {
	sandboxes := NewSandboxCache()
	c := &comparison{t: t, frameSize: frameSize, codec: StatusCodec{Sandboxes: sandboxes, Containers: NewContainerCache(sandboxes)}}
	t.Cleanup(func() {
		for _, r := range c.results {
			assert.True(t, proto.Equal(r.want, r.got), "%v has changed to %v", r.want, r.got)
		}
	})
	return c
}

// check judges what our decoder made of the bytes.
func (c *comparison) check(encoded []byte, got proto.Message, err error) {
	want := got.ProtoReflect().New().Interface()
	wantErr := proto.Unmarshal(encoded, want)
	if wantErr != nil && strings.Contains(wantErr.Error(), "invalid UTF-8") {
		// Only we accept these. Item by item, we must read them as we do in one piece.
		wantErr = decode(encoded, want)
	}
	if wantErr != nil {
		require.Error(c.t, err, "the generated decoder says: %v", wantErr)
		return
	}
	require.NoError(c.t, err)
	if isList(want) {
		want.ProtoReflect().SetUnknown(nil) // A list is only its items.
	}
	require.True(c.t, proto.Equal(want, got), "got %v, want %v", got, want)
	c.results = append(c.results, result{got: got, want: want})
}

func isList(reply proto.Message) bool {
	return itemsOf[*runtimeapi.PodSandbox](reply) != nil || itemsOf[*runtimeapi.Container](reply) != nil
}

// compareList returns the items of one list, or nil if it is malformed.
func compareList[T Item](c *comparison, cache *Cache[T], reply proto.Message, encoded []byte, whole bool) []T {
	list := cache.NewList(noLimits(), whole)
	// gRPC uses its buffers again, so no item may point into them.
	buffer := slices.Clone(encoded)
	err := receive(list, frames(buffer, c.frameSize), reply)
	clear(buffer)
	var items []T
	if err == nil {
		items = list.Finish()
	}
	*itemsOf[T](reply) = items
	c.check(encoded, reply, err)
	return items
}

func (c *comparison) sandboxes(encoded []byte, whole bool) sandboxes {
	return compareList(c, c.codec.Sandboxes, new(runtimeapi.ListPodSandboxResponse), encoded, whole)
}

func (c *comparison) containers(encoded []byte, whole bool) containers {
	return compareList(c, c.codec.Containers, new(runtimeapi.ListContainersResponse), encoded, whole)
}

func (c *comparison) status(encoded []byte, reply proto.Message) {
	c.check(encoded, reply, c.codec.Unmarshal(frames(encoded, c.frameSize), reply))
}

// checkContainers reads the replies in turn through one cache.
func checkContainers(t *testing.T, frameSize int, replies ...[]byte) {
	c := newComparison(t, frameSize)
	for _, encoded := range replies {
		c.containers(encoded, whole)
	}
}

// shuffleFields reorders the fields of each item, and of what is nested in it.
// Random bytes would hardly ever come that close to an item in the cache.
func shuffleFields(random *rand.Rand, encoded []byte, depth int) []byte {
	var fields [][]byte
	for rest := encoded; len(rest) > 0; {
		number, value, size := nextField(rest)
		if size < 0 {
			return encoded
		}
		field := rest[:size]
		if value != nil && depth > 0 {
			field = wiretest.Field(number, shuffleFields(random, value, depth-1))
		}
		fields, rest = append(fields, field), rest[size:]
	}
	if len(fields) > 1 {
		i := random.IntN(len(fields) - 1)
		fields[i], fields[i+1] = fields[i+1], fields[i]
	}
	return slices.Concat(fields...)
}

// encodeStably sorts map entries, so that an input always takes the same path.
func encodeStably(t testing.TB, message proto.Message) []byte {
	encoded, err := proto.MarshalOptions{Deterministic: true}.Marshal(message)
	require.NoError(t, err)
	return encoded
}

// exercise lists the first reply, near copies of it and the second, so that each meets
// the others' items in the cache.
func exercise[T Item](t *testing.T, list func([]byte, bool) []T, random *rand.Rand, first, second []byte) {
	const inItems, inTheirFields = 1, 2
	items := list(first, whole)
	for _, encoded := range [][]byte{first, shuffleFields(random, first, inItems), shuffleFields(random, first, inTheirFields), second} {
		list(encoded, random.IntN(2) == 0)
		list(first, whole)
	}

	// As a runtime would encode them, items with ids of their own are decoded only once.
	var usual []byte
	seen := map[string]bool{}
	for _, item := range items {
		if !seen[item.GetId()] {
			usual = append(usual, wiretest.Field(itemsField, encodeStably(t, item))...)
		}
		seen[item.GetId()] = true
	}
	decoded := list(usual, whole)
	require.True(t, slices.Equal(decoded, list(usual, whole)), "an unchanged item was decoded again")
}

// listSeed is a node's two lists, and the same a moment later.
type listSeed struct{ sandboxes, laterSandboxes, containers, laterContainers []byte }

func usualLists(t testing.TB) listSeed {
	sandboxList := &runtimeapi.ListPodSandboxResponse{Items: wiretest.Items(1, wiretest.Sandbox)}
	containerList := &runtimeapi.ListContainersResponse{Containers: wiretest.Items(2, wiretest.Container)}
	seed := listSeed{sandboxes: encodeStably(t, sandboxList), containers: encodeStably(t, containerList)}
	sandboxList.Items[0].State = runtimeapi.PodSandboxState_SANDBOX_NOTREADY
	containerList.Containers[0].State = runtimeapi.ContainerState_CONTAINER_EXITED
	seed.laterSandboxes = encodeStably(t, sandboxList)
	seed.laterContainers = encodeStably(t, containerList)
	return seed
}

// oddLists are valid, though no runtime's encoder would write them.
func oddLists() []listSeed {
	const (
		sandboxLabels, sandboxAnnotations     = 5, 6
		sandboxID, image, labels, annotations = 2, 4, 8, 9
		imageAnnotations, unknown             = 2, 77
	)
	entry := wiretest.MapEntry
	item := func(fields ...[]byte) []byte {
		return wiretest.Field(itemsField, wiretest.Text(idField, "a"), slices.Concat(fields...))
	}
	group := slices.Concat(
		protowire.AppendTag(nil, unknown, protowire.StartGroupType),
		wiretest.Text(1, "longer than the header of any field"),
		protowire.AppendTag(nil, unknown, protowire.EndGroupType))
	number := protowire.AppendVarint(protowire.AppendTag(nil, itemsField, protowire.VarintType), 1)
	unknownFields := slices.Concat(wiretest.Field(itemsField), group, item(group, wiretest.Text(idField, "b")), number)
	return []listSeed{
		{},
		{sandboxes: unknownFields, containers: unknownFields},
		{ // A key that repeats.
			sandboxes:       item(entry(sandboxLabels, "k", "1"), entry(sandboxLabels, "k", "2")),
			laterSandboxes:  item(entry(sandboxLabels, "k", "2"), entry(sandboxLabels, "k", "1")),
			containers:      item(entry(labels, "k", "1"), entry(labels, "k", "2")),
			laterContainers: item(entry(labels, "k", "2"), entry(labels, "k", "1")),
		},
		{ // One key in several maps, and in a container and its sandbox.
			sandboxes:       item(entry(sandboxLabels, "k", "1"), entry(sandboxAnnotations, "k", "2")),
			laterSandboxes:  item(entry(sandboxLabels, "k", "2"), entry(sandboxAnnotations, "k", "1")),
			containers:      item(wiretest.Text(sandboxID, "a"), entry(labels, "k", "1"), entry(annotations, "k", "2")),
			laterContainers: item(wiretest.Text(sandboxID, "a"), entry(labels, "k", "2"), entry(annotations, "k", "1")),
		},
		{ // A message in two parts.
			containers:      item(wiretest.Field(image, entry(imageAnnotations, "k", "1")), wiretest.Field(image, entry(imageAnnotations, "l", "2"))),
			laterContainers: item(wiretest.Field(image, entry(imageAnnotations, "k", "1"), entry(imageAnnotations, "l", "2"))),
		},
	}
}

func FuzzListAgreesWithTheGeneratedDecoder(f *testing.F) {
	for i, seed := range append(oddLists(), usualLists(f)) {
		require.NoError(f, proto.Unmarshal(slices.Concat(seed.sandboxes, seed.laterSandboxes), new(runtimeapi.ListPodSandboxResponse)))
		require.NoError(f, proto.Unmarshal(slices.Concat(seed.containers, seed.laterContainers), new(runtimeapi.ListContainersResponse)))
		f.Add(seed.sandboxes, seed.laterSandboxes, seed.containers, seed.laterContainers, uint8(i), uint64(i))
	}
	f.Fuzz(func(t *testing.T, sandboxes, laterSandboxes, containers, laterContainers []byte, frameSize uint8, seed uint64) {
		random := rand.New(rand.NewPCG(seed, 0))
		c := newComparison(t, int(frameSize)+1)
		exercise(t, c.sandboxes, random, sandboxes, laterSandboxes)
		exercise(t, c.containers, random, containers, laterContainers)
	})
}

// usualStatuses returns the statuses of the first items of usualLists.
func usualStatuses(t testing.TB) (sandbox, container []byte) {
	s := wiretest.Sandbox(0)
	sandbox = encodeStably(t, &runtimeapi.PodSandboxStatusResponse{Status: &runtimeapi.PodSandboxStatus{
		Id: s.Id, Metadata: s.Metadata, Labels: s.Labels, Annotations: s.Annotations,
		Linux: &runtimeapi.LinuxPodSandboxStatus{Namespaces: &runtimeapi.Namespace{}},
	}})
	c := wiretest.Container(0)
	container = encodeStably(t, &runtimeapi.ContainerStatusResponse{Status: &runtimeapi.ContainerStatus{
		Id: c.Id, Metadata: c.Metadata, Image: c.Image, ImageRef: c.ImageRef, Labels: c.Labels, Annotations: c.Annotations,
		Mounts:    []*runtimeapi.Mount{{ContainerPath: "/etc/hosts"}, {ContainerPath: "/etc/hosts", Readonly: true}},
		Resources: &runtimeapi.ContainerResources{Linux: &runtimeapi.LinuxContainerResources{CpuShares: 2}},
		User:      &runtimeapi.ContainerUser{},
	}})
	return sandbox, container
}

// A status shares parts with its listed item and with other statuses, so each input is
// read after the usual ones, of which it is likely to be a near copy.
func FuzzStatusAgreesWithTheGeneratedDecoder(f *testing.F) {
	lists := usualLists(f)
	usualSandbox, usualContainer := usualStatuses(f)
	f.Add(usualSandbox, usualContainer)
	f.Fuzz(func(t *testing.T, sandbox, container []byte) {
		c := newComparison(t, frameSize)
		c.sandboxes(lists.sandboxes, whole)
		c.containers(lists.containers, whole)
		for _, encoded := range [][]byte{usualSandbox, sandbox, usualSandbox} {
			c.status(encoded, new(runtimeapi.PodSandboxStatusResponse))
		}
		for _, encoded := range [][]byte{usualContainer, container, usualContainer} {
			c.status(encoded, new(runtimeapi.ContainerStatusResponse))
		}
	})
}

func TestDamagedListsAgreeWithTheGeneratedDecoder(t *testing.T) {
	hugeLength := protowire.AppendVarint(protowire.AppendTag(nil, itemsField, protowire.BytesType), 1<<63)
	notUTF8 := wiretest.Field(itemsField, wiretest.Text(idField, "\xff"))
	checkContainers(t, 1, hugeLength, notUTF8, notUTF8)
}
