package share

import (
	"hash/maphash"
	"maps"
	"math/rand/v2"
	"reflect"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"
	"unsafe"
	"weak"

	"github.com/stretchr/testify/assert"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

func sameString(a, b string) bool { return unsafe.StringData(a) == unsafe.StringData(b) }

func sameMap(a, b map[string]string) bool {
	return reflect.ValueOf(a).UnsafePointer() == reflect.ValueOf(b).UnsafePointer()
}

func TestOnlyShortStringsAreKept(t *testing.T) {
	for length, shared := range map[int]bool{longestString: true, longestString + 1: false} {
		first, second := strings.Repeat("x", length), strings.Repeat("x", length)
		NewPool().Strings(&first, &second)
		assert.Equal(t, shared, sameString(first, second), length)
	}
}

func TestTwoStringsThatMeetInASlotAreBothShared(t *testing.T) {
	pool := NewPool()
	slotOf := func(s string) uint64 { return maphash.String(pool.seed, s) % stringSlots }
	first, rival := "first", ""
	for n := 0; rival == "" || slotOf(rival) != slotOf(first); n++ {
		rival = "rival-" + strconv.Itoa(n)
	}
	firstAgain, rivalAgain := strings.Clone(first), strings.Clone(rival)
	pool.Strings(&first, &rival, &firstAgain, &rivalAgain)

	assert.True(t, sameString(first, firstAgain))
	assert.True(t, sameString(rival, rivalAgain))
}

func TestEntriesComeFromTheRelatedMap(t *testing.T) {
	long := strings.Repeat("x", 2*longestString)
	labels := map[string]string{"equal": strings.Clone(long), "other": "own", "empty": ""}
	NewPool().Entries(&labels, map[string]string{"equal": long, "other": "related", "absent": "related"})

	assert.Equal(t, map[string]string{"equal": long, "other": "own", "empty": ""}, labels)
	assert.True(t, sameString(long, labels["equal"]))
}

func TestEqualMapsAndMessagesBecomeOne(t *testing.T) {
	pool := NewPool()
	newContainer := func() *runtimeapi.Container {
		c := &runtimeapi.Container{Annotations: map[string]string{"a": "1", "b": "2"}, Image: &runtimeapi.ImageSpec{Image: "app"}}
		pool.Map(&c.Annotations)
		Message(pool, &c.Image)
		Message(pool, &c.Metadata)
		return c
	}
	first, second := newContainer(), newContainer()

	assert.True(t, sameMap(first.Annotations, second.Annotations))
	assert.Same(t, first.Image, second.Image)
	assert.Nil(t, second.Metadata)
}

func TestUnknownFieldsAreNotLost(t *testing.T) {
	pool, plain, newer := NewPool(), &runtimeapi.Mount{HostPath: "/a"}, &runtimeapi.Mount{HostPath: "/a"}
	newer.ProtoReflect().SetUnknown(protowire.AppendVarint(protowire.AppendTag(nil, 1000, protowire.VarintType), 1))
	Message(pool, &plain)
	Message(pool, &newer)

	assert.Empty(t, plain.ProtoReflect().GetUnknown())
	assert.NotEmpty(t, newer.ProtoReflect().GetUnknown())
}

func TestThePoolKeepsNoMessageAlive(t *testing.T) {
	pool := NewPool()
	c := &runtimeapi.Container{Annotations: map[string]string{"a": "1"}, Image: &runtimeapi.ImageSpec{Image: "app"}}
	pool.Map(&c.Annotations)
	Message(pool, &c.Image)
	container, image := weak.Make(c), weak.Make(c.Image)
	runtime.GC()

	assert.Nil(t, container.Value())
	assert.Nil(t, image.Value())
	runtime.KeepAlive(pool)
}

// There are more values than slots, and they stay alive, so they meet in the slots.
func TestSharingNeverChangesAValue(t *testing.T) {
	pool := NewPool()
	var callers sync.WaitGroup
	for seed := range uint64(2) {
		callers.Go(func() {
			random := rand.New(rand.NewPCG(seed, 0))
			word := func() string { return strconv.Itoa(random.IntN(4 * stringSlots)) }
			items := make([]*runtimeapi.Container, 2*messageSlots)
			for i := range items {
				c := &runtimeapi.Container{
					ImageRef: word(), Annotations: map[string]string{"key": word()}, Labels: map[string]string{word(): word()},
					Image: &runtimeapi.ImageSpec{Image: word()}, Metadata: &runtimeapi.ContainerMetadata{Name: word()},
				}
				want := proto.CloneOf(c)
				pool.Strings(&c.ImageRef)
				pool.Map(&c.Annotations)
				pool.Entries(&c.Labels, maps.Clone(c.Annotations))
				Message(pool, &c.Image)
				Message(pool, &c.Metadata)
				if items[i] = c; !assert.True(t, proto.Equal(want, c), "%v became %v", want, c) {
					return
				}
			}
		})
	}
	callers.Wait()
}
