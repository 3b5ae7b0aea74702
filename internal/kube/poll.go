package kube

import (
	"context"
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube/rest"
)

// Poll calls check until it reports done or fails, or until ctx ends.
func Poll(ctx context.Context, check func() (done bool, err error)) error {
	for start := time.Now(); ; {
		if done, err := check(); done || err != nil {
			return err
		}
		// Quick at first, for small rollouts, and gentle on long ones.
		if err := Sleep(ctx, min(100*time.Millisecond+time.Since(start)/10, 2*time.Second)); err != nil {
			return err
		}
	}
}

// Sleep returns early, with ctx's error, if ctx ends.
func Sleep(ctx context.Context, d time.Duration) error { return rest.Sleep(ctx, d) }
