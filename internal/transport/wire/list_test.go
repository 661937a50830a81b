package wire

import (
	"fmt"
	"math"
	"runtime"
	"slices"
	"sync"
	"testing"
	"unsafe"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/test/wiretest"
)

const (
	frameSize       = 16 << 10
	whole, filtered = true, false
)

type (
	containers = []*runtimeapi.Container
	sandboxes  = []*runtimeapi.PodSandbox
)

func noLimits() Limits { return Limits{Items: math.MaxInt, Bytes: math.MaxInt} }

func frames(encoded []byte, size int) mem.BufferSlice {
	var row mem.BufferSlice
	for frame := range slices.Chunk(encoded, size) {
		row = append(row, mem.SliceBuffer(frame))
	}
	return row
}

// encode shuffles map entries, as a runtime does.
func encode(t testing.TB, reply proto.Message) []byte {
	encoded, err := proto.Marshal(reply)
	assert.NoError(t, err)
	return encoded
}

func receive[T Item](list *List[T], data mem.BufferSlice, reply proto.Message) error {
	if err := list.Unmarshal(data, reply); err != nil {
		return err
	}
	return list.Add(reply)
}

func listEncoded(t testing.TB, cache *Cache[*runtimeapi.Container], whole bool, encoded []byte) containers {
	list := cache.NewList(noLimits(), whole)
	assert.NoError(t, receive(list, frames(encoded, frameSize), new(runtimeapi.ListContainersResponse)))
	return list.Finish()
}

func listContainers(t testing.TB, cache *Cache[*runtimeapi.Container], whole bool, items containers) containers {
	return listEncoded(t, cache, whole, encode(t, &runtimeapi.ListContainersResponse{Containers: items}))
}

func equalItems[T Item](a, b []T) bool {
	return slices.EqualFunc(a, b, func(x, y T) bool { return proto.Equal(x, y) })
}

func TestUnchangedItemsKeepTheirPointers(t *testing.T) {
	cache, node := NewContainerCache(NewSandboxCache()), wiretest.Items(100, wiretest.Container)
	first := listContainers(t, cache, whole, node)
	require.True(t, equalItems(node, first))
	for range 5 {
		assert.True(t, slices.Equal(first, listContainers(t, cache, whole, node)))
	}

	node[7].State = runtimeapi.ContainerState_CONTAINER_EXITED
	second := listContainers(t, cache, whole, node)
	require.True(t, equalItems(node, second))
	assert.Equal(t, runtimeapi.ContainerState_CONTAINER_RUNNING, first[7].State, "an item that was handed out changed")
	assert.True(t, slices.Equal(slices.Delete(first, 7, 8), slices.Delete(second, 7, 8)))
}

func TestEverySplitIntoFramesGivesTheSameItems(t *testing.T) {
	cache, node := NewSandboxCache(), wiretest.Items(3, wiretest.Sandbox)
	var first sandboxes
	for size := 1; size < 1500; size++ {
		reply := new(runtimeapi.ListPodSandboxResponse)
		list := cache.NewList(noLimits(), whole)
		require.NoError(t, receive(list, frames(encode(t, &runtimeapi.ListPodSandboxResponse{Items: node}), size), reply))
		if first == nil {
			first = list.Finish()
			require.True(t, equalItems(node, first))
		}
		require.True(t, slices.Equal(first, list.Finish()), "frames of %d bytes", size)
	}
}

func TestAnyChangedByteIsSeen(t *testing.T) {
	original := encode(t, &runtimeapi.ListContainersResponse{Containers: wiretest.Items(1, wiretest.Container)})
	for at := range original {
		changed := slices.Clone(original)
		changed[at] ^= 1
		checkContainers(t, frameSize, original, changed)
	}
}

func TestRearrangedItemsAreNotMistakenForEachOther(t *testing.T) {
	const image, imageRef, labels, annotations, unknown = 4, 5, 8, 9, 77
	item := func(fields ...[]byte) []byte {
		return wiretest.Field(1, wiretest.Text(1, "id"), slices.Concat(fields...))
	}
	for name, pair := range map[string][2][]byte{
		"values swapped between keys": {
			item(wiretest.MapEntry(labels, "a", "1"), wiretest.MapEntry(labels, "b", "2")),
			item(wiretest.MapEntry(labels, "a", "2"), wiretest.MapEntry(labels, "b", "1")),
		},
		"entries swapped between maps": {
			item(wiretest.MapEntry(labels, "a", "1"), wiretest.MapEntry(annotations, "b", "2")),
			item(wiretest.MapEntry(labels, "b", "2"), wiretest.MapEntry(annotations, "a", "1")),
		},
		"a repeated key in another order": {
			item(wiretest.MapEntry(labels, "a", "1"), wiretest.MapEntry(labels, "a", "2")),
			item(wiretest.MapEntry(labels, "a", "2"), wiretest.MapEntry(labels, "a", "1")),
		},
		"a repeated key in the image": {
			item(wiretest.Field(image, wiretest.MapEntry(2, "a", "1"), wiretest.MapEntry(2, "a", "2"))),
			item(wiretest.Field(image, wiretest.MapEntry(2, "a", "2"), wiretest.MapEntry(2, "a", "1"))),
		},
		"two images": {
			item(wiretest.Field(image, wiretest.Text(1, "x")), wiretest.Field(image, wiretest.Text(1, "y"))),
			item(wiretest.Field(image, wiretest.Text(1, "y")), wiretest.Field(image, wiretest.Text(1, "x"))),
		},
		"a repeated field around a map": {
			item(wiretest.Text(imageRef, "x"), wiretest.MapEntry(labels, "a", "1"), wiretest.Text(imageRef, "y")),
			item(wiretest.Text(imageRef, "y"), wiretest.MapEntry(labels, "a", "1"), wiretest.Text(imageRef, "x")),
		},
		"an empty image and none": {item(wiretest.Field(image)), item()},
		"an unknown field":        {item(wiretest.Text(unknown, "x")), item(wiretest.Text(unknown, "y"))},
	} {
		t.Run(name, func(t *testing.T) {
			assert.False(t, equalItems(listEncoded(t, NewContainerCache(NewSandboxCache()), whole, pair[0]), listEncoded(t, NewContainerCache(NewSandboxCache()), whole, pair[1])))
			checkContainers(t, frameSize, pair[0], pair[1], pair[0])
		})
	}
}

// A map that cri-api adds would still be read correctly, but slowly.
func TestLayoutsNameEveryMap(t *testing.T) {
	var check func(l *layout, message protoreflect.MessageDescriptor)
	check = func(l *layout, message protoreflect.MessageDescriptor) {
		var maps fieldSet
		for i := range message.Fields().Len() {
			switch field := message.Fields().Get(i); {
			case field.IsMap():
				maps |= 1 << field.Number()
			case field.Number() == l.nestedField:
				check(l.nested, field.Message())
			case field.Message() != nil:
				check(&layout{}, field.Message())
			}
		}
		assert.Equal(t, maps, l.maps, message.FullName())
	}
	check(&NewContainerCache(NewSandboxCache()).kind.layout, new(runtimeapi.Container).ProtoReflect().Descriptor())
	check(&NewSandboxCache().kind.layout, new(runtimeapi.PodSandbox).ProtoReflect().Descriptor())
}

func TestFilteredListsEvictNothing(t *testing.T) {
	cache, node := NewContainerCache(NewSandboxCache()), wiretest.Items(10, wiretest.Container)
	first := listContainers(t, cache, whole, node[:8])
	onePod := listContainers(t, cache, filtered, node[8:])
	assert.True(t, slices.Equal(append(first, onePod...), listContainers(t, cache, whole, node)))
}

func TestSlowWholeListKeepsWhatALaterListFound(t *testing.T) {
	cache := NewContainerCache(NewSandboxCache())
	slow := cache.NewList(noLimits(), whole)
	found := listContainers(t, cache, filtered, wiretest.Items(1, wiretest.Container))[0]
	slow.Finish()
	assert.Same(t, found, cache.Get(found.Id))
}

func TestFilteredListsAloneDoNotGrowTheCacheForever(t *testing.T) {
	cache := NewContainerCache(NewSandboxCache())
	for n := range maxUnlisted + 10 {
		listEncoded(t, cache, filtered, wiretest.Field(1, wiretest.Text(1, fmt.Sprint(n))))
	}
	assert.Len(t, cache.entries, maxUnlisted)
}

func TestItemsThatGoAreFreed(t *testing.T) {
	cache, node := NewContainerCache(NewSandboxCache()), wiretest.Items(100, wiretest.Container)
	gone := weak.Make(listContainers(t, cache, whole, node)[99])
	kept := listContainers(t, cache, whole, node[:2])
	runtime.GC()
	assert.Nil(t, gone.Value())
	assert.Len(t, cache.entries, 2)
	assert.True(t, slices.Equal(kept, listContainers(t, cache, whole, node[:2])))
}

func TestUnfinishedListLeavesTheCacheAlone(t *testing.T) {
	cache, node := NewContainerCache(NewSandboxCache()), wiretest.Items(10, wiretest.Container)
	listContainers(t, cache, whole, node[:2])
	list := cache.NewList(Limits{Items: 5, Bytes: math.MaxInt}, whole)
	data := frames(encode(t, &runtimeapi.ListContainersResponse{Containers: node[2:]}), frameSize)
	assert.Equal(t, &LimitError{Unit: UnitItems, Reached: 6, Limit: 5}, receive(list, data, new(runtimeapi.ListContainersResponse)))
	assert.Len(t, cache.entries, 2)
}

func TestConcurrentListsEachGetTheirOwnReply(t *testing.T) {
	cache := NewContainerCache(NewSandboxCache())
	var lists sync.WaitGroup
	for caller := range 4 {
		lists.Go(func() {
			node := wiretest.Items(10+caller, wiretest.Container)
			for round := range 20 {
				node[round%10].CreatedAt += int64(caller)
				assert.True(t, equalItems(node, listContainers(t, cache, caller%2 == 0, node)))
			}
		})
	}
	lists.Wait()
}

func TestUnchangedListAllocatesTheSameAtAnySize(t *testing.T) {
	allocations := func(count int) float64 {
		cache, reply := NewContainerCache(NewSandboxCache()), new(runtimeapi.ListContainersResponse)
		data := frames(encode(t, &runtimeapi.ListContainersResponse{Containers: wiretest.Items(count, wiretest.Container)}), frameSize)
		return testing.AllocsPerRun(3, func() {
			list := cache.NewList(noLimits(), whole)
			if receive(list, data, reply) != nil || len(list.Finish()) != count {
				t.Fail()
			}
		})
	}
	small := allocations(50)
	assert.LessOrEqual(t, small, 4.0)
	assert.InDelta(t, small, allocations(1000), 0)
}

func TestItemsShareRepeatedStrings(t *testing.T) {
	// With only one string, none can displace another.
	item := func(id string) []byte {
		return wiretest.Field(1, wiretest.Text(1, id), wiretest.Text(5, "repeated"), wiretest.MapEntry(8, "repeated", "repeated"))
	}
	copies := map[*byte]bool{}
	for _, item := range listEncoded(t, NewContainerCache(NewSandboxCache()), whole, slices.Concat(item("a"), item("b"))) {
		copies[unsafe.StringData(item.ImageRef)] = true
		for key, value := range item.Labels {
			copies[unsafe.StringData(key)], copies[unsafe.StringData(value)] = true, true
		}
	}
	assert.Len(t, copies, 1)
}

func TestStringsThatAreNotUTF8AreRepaired(t *testing.T) {
	encoded := wiretest.Field(1, wiretest.Text(1, "id"), wiretest.Field(3, wiretest.Text(1, "caf\xe9")), wiretest.MapEntry(8, "note", "é\xff\xfe"))
	original := slices.Clone(encoded)
	want := &runtimeapi.Container{
		Id:       "id",
		Metadata: &runtimeapi.ContainerMetadata{Name: "caf?"},
		Labels:   map[string]string{"note": "é??"},
	}
	assert.True(t, equalItems(containers{want}, listEncoded(t, NewContainerCache(NewSandboxCache()), whole, encoded)))
	assert.Equal(t, original, encoded, "gRPC's buffers are read-only")
}

func BenchmarkUnchangedContainerList(b *testing.B) {
	encoded := encode(b, &runtimeapi.ListContainersResponse{Containers: wiretest.Items(500, wiretest.Container)})
	b.Run("reader=wire", func(b *testing.B) {
		b.ReportAllocs()
		cache, data := NewContainerCache(NewSandboxCache()), frames(encoded, frameSize)
		listEncoded(b, cache, whole, encoded)
		for b.Loop() {
			list := cache.NewList(noLimits(), whole)
			require.NoError(b, receive(list, data, new(runtimeapi.ListContainersResponse)))
			list.Finish()
		}
	})
	b.Run("reader=generated", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			require.NoError(b, proto.Unmarshal(encoded, new(runtimeapi.ListContainersResponse)))
		}
	})
}
