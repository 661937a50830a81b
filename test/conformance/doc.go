// Package conformance holds the black-box tests that both generators must pass:
// the guarantees, the faults seen in the field, and the timings that the
// documentation promises. They run in fake time against package fake, on each of its
// profiles unless they are about one runtime's habits.
//
// Besides its own assertions, every test checks that events come once, in order
// and after the cache, that no container has two uncancelled calls out, and that
// Run leaves nothing behind.
package conformance
