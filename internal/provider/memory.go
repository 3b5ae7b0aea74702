package provider

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// memoryBudget keeps the process under 100 MB, with the binary's own pages, up to a hundred webhooks.
const memoryBudget = 66 << 20

// collectWithinBudget has garbage collected only once the budget is used up, since the framework makes much
// of it over a small live heap. The SDK keeps some memory for each call, so the limit follows a heap that outgrows it.
func collectWithinBudget() {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetMemoryLimit(max(memoryBudget, 2*int64(live[0].Value.Uint64())))
	debug.SetGCPercent(-1)
	// This runs after the next collection.
	runtime.AddCleanup(new(*byte), func(struct{}) { collectWithinBudget() }, struct{}{})
}
