package oddreplies

import (
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/plegkit/plegkit/test/fakenode"
	"github.com/plegkit/plegkit/test/wiretest"
)

// overlay decodes arbitrary bytes on top of a true reply, as far as they go.
func overlay[T any, M interface {
	*T
	proto.Message
}](encoded []byte) func(*T) {
	return func(message *T) { _ = proto.UnmarshalOptions{Merge: true}.Unmarshal(encoded, M(message)) }
}

// FuzzReplies feeds the engine fuzzed replies about one container and its sandbox.
// The script switches between those, the known oddities and the truth, and has the
// container, a reader and time act in between.
func FuzzReplies(f *testing.F) {
	exited, notReady := []byte{0x30, 0x02}, []byte{0x18, 0x01}
	f.Add(true, []byte{0, 4, 12, 5, 2, 4}, exited, notReady, []byte{0x18, 0x03}, notReady, wiretest.Text(1, "phantom"))
	f.Add(false, []byte{3, 9, 200, 4, 0, 6, 7}, wiretest.MapEntry(8, podUIDLabel, otherUID), wiretest.Field(2, wiretest.Text(2, "")),
		wiretest.Text(1, ""), wiretest.Field(5, wiretest.Text(1, "::")), wiretest.Field(4))
	known := oddities()

	f.Fuzz(func(t *testing.T, stream bool, script, container, sandbox, status, podStatus, event []byte) {
		const longestScript = 32
		fuzzed := &oddity{
			container:       editItem(overlay[listedContainer](container)),
			sandbox:         editItem(overlay[listedSandbox](sandbox)),
			containerStatus: edit(overlay[containerStatus](status)),
			sandboxStatus:   edit(overlay[sandboxStatus](podStatus)),
			event:           edit(overlay[streamEvent](event)),
		}
		synctest.Test(t, func(t *testing.T) {
			n := startOddNode(t, fakenode.EventedIf(stream), fuzzed)
			actions := []func(){
				func() { n.runtime.oddity.Store(fuzzed) },
				func() { n.runtime.oddity.Store(&oddity{}) },
				func() { n.odd.Exit(137) },
				n.odd.SetUnknown,
				func() { fakenode.Pass(1100 * time.Millisecond) },
				func() { n.RequestReinspect(oddUID) },
				func() { _, _ = n.fresh(t, oddUID) },
				func() { _, _ = n.fresh(t, otherUID) },
			}
			for _, step := range script[:min(len(script), longestScript)] {
				if step < 128 {
					actions[int(step)%len(actions)]()
				} else {
					n.runtime.oddity.Store(&known[int(step-128)%len(known)])
				}
				fakenode.Pass(time.Millisecond)
			}
			n.requireBystandersUnharmed(t)
			n.requireRecovery(t)
		})
	})
}
