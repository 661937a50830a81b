package oddreplies

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/plegkit/plegkit/pleg"
	"github.com/plegkit/plegkit/test/fakenode"
)

func forEachOddity(t *testing.T, test func(*testing.T, fakenode.Mode, *oddity)) {
	for _, odd := range oddities() {
		t.Run(odd.name, func(t *testing.T) {
			fakenode.InBothModes(t, func(t *testing.T, mode fakenode.Mode) { test(t, mode, &odd) })
		})
	}
}

func TestOddFromTheStart(t *testing.T) {
	forEachOddity(t, func(t *testing.T, mode fakenode.Mode, odd *oddity) {
		n := startOddNode(t, mode, odd)
		_, err := n.fresh(t, otherUID)
		require.NoError(t, err)
		_, _ = n.fresh(t, oddUID)
		n.requireBystandersUnharmed(t)
		n.requireRecovery(t)
	})
}

func TestOddFromAnExitOn(t *testing.T) {
	forEachOddity(t, func(t *testing.T, mode fakenode.Mode, odd *oddity) {
		n := startOddNode(t, mode, &oddity{})
		n.runtime.oddity.Store(odd)
		n.odd.Exit(1)
		n.requireBystandersUnharmed(t)
		n.requireRecovery(t)
	})
}

func TestLastingOddityCausesNoBusyLoop(t *testing.T) {
	forEachOddity(t, func(t *testing.T, mode fakenode.Mode, odd *oddity) {
		n := startOddNode(t, mode, odd)
		fakenode.Pass(time.Minute)
		calls := func() (lists, statuses int) {
			return n.runtime.Calls(pleg.CallListContainers).Total,
				n.runtime.Calls(pleg.CallContainerStatus).Total + n.runtime.Calls(pleg.CallPodSandboxStatus).Total
		}
		listsBefore, statusesBefore := calls()
		story := n.story(n.odd.ID())
		fakenode.Pass(time.Minute)
		lists, statuses := calls()
		assert.LessOrEqual(t, lists-listsBefore, 70)
		assert.LessOrEqual(t, statuses-statusesBefore, 20)
		assert.Equal(t, story, n.story(n.odd.ID()), "events from a node that did not change")
	})
}

func TestUnusableStatusIsAnErrorThatNamesItsContainer(t *testing.T) {
	for _, odd := range []oddity{
		{name: "nil", containerStatus: func(*containerStatus) *containerStatus { return nil }},
		{name: "empty", containerStatus: edit((*containerStatus).Reset)},
		{name: "another's", containerStatus: edit(func(s *containerStatus) { s.Id = "another" })},
	} {
		t.Run(odd.name, func(t *testing.T) {
			fakenode.InBothModes(t, func(t *testing.T, mode fakenode.Mode) {
				n := startOddNode(t, mode, &odd)
				_, err := n.fresh(t, oddUID)
				require.ErrorIs(t, err, pleg.ErrInvalidReply)
				var inspectErr *pleg.InspectError
				require.ErrorAs(t, err, &inspectErr)
				assert.Equal(t, n.odd.ID(), inspectErr.Container.ID)
				assert.Empty(t, n.story(n.odd.ID()), "an event ahead of the cache")
			})
		})
	}
}
