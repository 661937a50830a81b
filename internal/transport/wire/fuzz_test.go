package wire

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/test/wiretest"
)

// checkAgainstDecoder reads the replies in turn through one cache. Whenever the
// generated decoder accepts one, both must give the same items.
func checkAgainstDecoder[T Item](t *testing.T, cache *Cache[T], reply proto.Message, frameSize int, replies [][]byte) {
	t.Helper()
	for i, encoded := range replies {
		list := cache.NewList(noLimits(), whole)
		err := receive(list, frames(encoded, frameSize), reply)
		var got []T
		if err == nil {
			got = list.Finish()
		}
		if proto.Unmarshal(encoded, reply) != nil {
			continue
		}
		require.NoError(t, err, "reply %d", i)
		if want := *itemsOf[T](reply); !equalItems(want, got) {
			t.Fatalf("reply %d: got %v, want %v", i, got, want)
		}
	}
}

func checkContainers(t *testing.T, frameSize int, replies ...[]byte) {
	t.Helper()
	checkAgainstDecoder(t, NewContainerCache(NewSandboxCache()), new(runtimeapi.ListContainersResponse), frameSize, replies)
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

func FuzzListAgreesWithTheGeneratedDecoder(f *testing.F) {
	group := slices.Concat(
		protowire.AppendTag(nil, 9, protowire.StartGroupType),
		wiretest.Text(1, "longer than the header of any field"),
		protowire.AppendTag(nil, 9, protowire.EndGroupType))
	for i, seed := range [][]byte{
		encode(f, &runtimeapi.ListContainersResponse{Containers: wiretest.Items(2, wiretest.Container)}),
		encode(f, &runtimeapi.ListPodSandboxResponse{Items: wiretest.Items(2, wiretest.Sandbox)}),
		wiretest.Field(1, wiretest.MapEntry(8, "a", "1"), wiretest.MapEntry(8, "a", "2")),
		wiretest.Field(1, wiretest.MapEntry(5, "a", "1"), wiretest.MapEntry(6, "a", "2")),
		wiretest.Field(1, wiretest.Field(4, wiretest.MapEntry(2, "a", "1")), wiretest.Field(4, wiretest.MapEntry(2, "b", "2"))),
		slices.Concat(wiretest.Field(1), group, wiretest.Field(1, group, wiretest.Text(1, "a"), wiretest.Text(1, "b")), []byte{0x08, 0x01}),
		wiretest.Field(1, wiretest.Text(1, "\xff")),
		{0x0a, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0x01},
	} {
		f.Add(seed, seed, uint8(i), uint64(i))
	}
	f.Fuzz(func(t *testing.T, first, second []byte, frameSize uint8, seed uint64) {
		random := rand.New(rand.NewPCG(seed, 0))
		replies := [][]byte{first, first, shuffleFields(random, first, 1), first, shuffleFields(random, first, 2), first, second}
		checkContainers(t, int(frameSize)+1, replies...)
		checkAgainstDecoder(t, NewSandboxCache(), new(runtimeapi.ListPodSandboxResponse), int(frameSize)+1, replies)
	})
}
