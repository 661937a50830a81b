package lease

import (
	"testing"

	"github.com/stretchr/testify/assert"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

func on(lease int, createdAt int64) received {
	return received{lease: lease, event: &runtimeapi.ContainerEventResponse{ContainerId: "app", CreatedAt: createdAt}}
}

func TestACopyIsKnownAfterTheOldLeaseHasEnded(t *testing.T) {
	var c copies
	c.beginOverlap()
	c.note(on(1, 100))
	c.endOverlap()

	assert.True(t, c.isCopy(on(2, 100)))
	assert.False(t, c.isCopy(on(2, 101)), "another event")
	assert.False(t, c.isCopy(on(1, 100)), "the runtime's own repeat")
}

func TestOnlyTheLatestOverlapIsRemembered(t *testing.T) {
	var c copies
	c.beginOverlap()
	c.note(on(1, 100))
	c.endOverlap()
	c.note(on(2, 101))
	assert.Len(t, c.firstOn, 1)

	c.beginOverlap()
	assert.Empty(t, c.firstOn)
}
