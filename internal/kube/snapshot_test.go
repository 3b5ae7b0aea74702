package kube

import (
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestResourcesThatShareAListingShareItsFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var cache listCache[int]
		fault, start := errors.New("503"), time.Now()
		var resources sync.WaitGroup
		for range 10 {
			resources.Go(func() {
				_, err := cache.get(t.Context(), "pods", time.Time{}, func() (int, error) {
					time.Sleep(time.Minute)
					return 0, fault
				})
				if !errors.Is(err, fault) {
					t.Errorf("got %v", err)
				}
			})
		}
		resources.Wait()
		if took := time.Since(start); took != time.Minute {
			t.Errorf("10 resources took %s", took)
		}
		if _, err := cache.get(t.Context(), "pods", time.Time{}, func() (int, error) { return 1, nil }); err != nil {
			t.Errorf("the failure outlived the fault: %v", err)
		}
	})
}
