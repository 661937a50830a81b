// Package oddreplies holds black-box tests of both generators against replies
// that no correct runtime sends, and against the limits on a reply's size. None
// may cause a panic, or cost another container its events.
package oddreplies
