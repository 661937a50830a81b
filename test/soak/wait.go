package main

import (
	"context"
	"math/rand/v2"
	"time"
)

// pause returns false if ctx ends first.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}

func pauseUpTo(ctx context.Context, random *rand.Rand, longest time.Duration) bool {
	return pause(ctx, time.Duration(random.Int64N(int64(longest))))
}

// eventually returns nil once the check does, and otherwise its last error.
func eventually(ctx context.Context, patience time.Duration, check func() error) error {
	deadline := time.Now().Add(patience)
	for interval := 50 * time.Millisecond; ; interval = min(2*interval, 2*time.Second) {
		if err := check(); err == nil || time.Now().After(deadline) || !pause(ctx, interval) {
			return err
		}
	}
}

func pick[T any](random *rand.Rand, choices []T) T { return choices[random.IntN(len(choices))] }
