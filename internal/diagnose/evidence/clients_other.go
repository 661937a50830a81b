//go:build !linux

package evidence

func (*Host) leavesRepliesUnread(processTable, *hostProcess) bool { return false }
