package liststream

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/reflect/protoreflect"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

func TestStreamedAndUnaryListsHaveOneEncoding(t *testing.T) {
	file := new(runtimeapi.Container).ProtoReflect().Descriptor().ParentFile()
	methods := file.Services().ByName("RuntimeService").Methods()
	if methods.ByName("StreamContainerStats") == nil {
		t.Skip("this cri-api has no streamed lists: hack/check-newest.sh runs the test on one that has")
	}
	for streamedName, unaryName := range map[protoreflect.Name]protoreflect.Name{Sandboxes: "ListPodSandbox", Containers: "ListContainers"} {
		streamed, unary := methods.ByName(streamedName), methods.ByName(unaryName)
		require.NotNil(t, streamed, streamedName)
		assert.True(t, streamed.IsStreamingServer())
		assert.Equal(t, encoding(unary.Input()), encoding(streamed.Input()))
		assert.Equal(t, encoding(unary.Output()), encoding(streamed.Output()))
	}
}

type field struct {
	number      protoreflect.FieldNumber
	cardinality protoreflect.Cardinality
	kind        protoreflect.Kind
	message     protoreflect.FullName
}

// encoding is a message's fields without their names.
func encoding(message protoreflect.MessageDescriptor) []field {
	var fields []field
	for i := range message.Fields().Len() {
		described := message.Fields().Get(i)
		f := field{number: described.Number(), cardinality: described.Cardinality(), kind: described.Kind()}
		if described.Message() != nil {
			f.message = described.Message().FullName()
		}
		fields = append(fields, f)
	}
	return fields
}
