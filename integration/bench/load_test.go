package main

import (
	"context"
	"errors"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestDriveLeavesOutTheWarmUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := options{warmUp: 1005 * time.Millisecond, duration: 2 * time.Second}
		warm := time.Now().Add(time.Second)
		got, err := o.drive(t.Context(), 4, 1, func(ctx context.Context, _ *rand.Rand) error {
			if time.Now().Before(warm) {
				return sleep(ctx, time.Second)
			}
			return sleep(ctx, 10*time.Millisecond)
		})
		if want := (measurement{rate: 400, p50: 10, p99: 10}); err != nil || got != want {
			t.Errorf("got %+v, %v; want %+v", got, err, want)
		}
	})
}

func TestDriveCountsFailedCalls(t *testing.T) {
	refused := errors.New("refused")
	_, err := options{duration: time.Hour}.drive(t.Context(), 3, 1, func(context.Context, *rand.Rand) error { return refused })
	if !errors.Is(err, refused) || !strings.HasPrefix(err.Error(), "3 calls failed") {
		t.Errorf("got %v", err)
	}
}
