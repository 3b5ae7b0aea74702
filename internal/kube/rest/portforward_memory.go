package rest

import (
	"context"
	"maps"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	maxForwards = 8
	// faultMemory outlasts an ordinary run, and lets a long one notice a repair.
	faultMemory = time.Minute
	// firstAnswerWait is ample for a refusal. A first attempt that takes longer has met a dead node.
	firstAnswerWait = time.Second
	// nodesForAll is how many nodes must fail, while no pod has ever been reached, to give up on all.
	nodesForAll = 2
)

// forwards is what a client's port-forwards have shown, so that a fault is paid for once.
//
// A refusal holds for its namespace, for good. A dead node and a dead route
// look alike, so a failure counts against its node alone until a second node
// confirms it. Once any pod has been reached, no number of nodes speaks for the rest.
type forwards struct {
	slots *semaphore.Weighted

	mu       sync.Mutex
	protocol protocol
	reached  bool
	// first is closed, by namespace, once the first attempt there has its answer.
	first   map[string]chan struct{}
	refused map[string]*Error
	denied  faults[string] // by namespace
	nodes   faults[string]
	stalled faults[target]
}

func newForwards() *forwards {
	return &forwards{
		slots: semaphore.NewWeighted(maxForwards), first: map[string]chan struct{}{}, refused: map[string]*Error{},
		denied: faults[string]{}, nodes: faults[string]{}, stalled: faults[target]{},
	}
}

// faults are failures that are forgotten after faultMemory.
type faults[K comparable] map[K]fault

type fault struct {
	cause error
	at    time.Time
}

func (f faults[K]) add(key K, cause error) { f[key] = fault{cause, time.Now()} }

// current drops the faults that are too old, and returns the rest.
func (f faults[K]) current() faults[K] {
	maps.DeleteFunc(f, func(_ K, old fault) bool { return time.Since(old.at) >= faultMemory })
	return f
}

// awaitFirst holds all but a namespace's first attempt back until that has
// called answered, so that a refusal takes one request. Call answered in any case.
func (f *forwards) awaitFirst(ctx context.Context, namespace string) (answered func()) {
	f.mu.Lock()
	first, begun := f.first[namespace]
	if !begun {
		first = make(chan struct{})
		f.first[namespace] = first
	}
	f.mu.Unlock()
	if !begun {
		return sync.OnceFunc(func() { close(first) })
	}
	select {
	case <-first:
	case <-ctx.Done():
	case <-time.After(firstAnswerWait):
	}
	return func() {}
}

// recall is the remembered failure that holds for this pod whatever its node, or nil.
func (f *forwards) recall(to target) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if earlier := f.refused[to.namespace]; earlier != nil {
		refusal := *earlier
		refusal.Name = to.pod
		return &refusal
	}
	if denial, ok := f.denied.current()[to.namespace]; ok {
		return to.routeError(denial.cause)
	}
	if stall, ok := f.stalled.current()[to]; ok {
		return to.routeError(stall.cause)
	}
	if f.reached || len(f.nodes.current()) < nodesForAll {
		return nil
	}
	var latest fault
	for _, down := range f.nodes {
		if down.at.After(latest.at) {
			latest = down
		}
	}
	return to.routeError(latest.cause)
}

func (f *forwards) anyNodeDown() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return len(f.nodes.current()) > 0
}

// recallNode is the remembered failure of the pod's node, or nil.
func (f *forwards) recallNode(to target, node string) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if down, ok := f.nodes.current()[node]; ok {
		return to.routeError(down.cause)
	}
	return nil
}

func (f *forwards) refuse(namespace string, refusal *Error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.refused[namespace] = refusal
}

func (f *forwards) deny(namespace string, denial error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.denied.add(namespace, denial)
}

func (f *forwards) failNode(node string, cause error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.nodes.add(node, cause)
}

// stall notes silence after an upgrade. Where the route has worked, that is a hung pod, and its neighbours are still asked.
func (f *forwards) stall(to target, node string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.stalled.add(to, errStalled)
	if !f.reached {
		f.nodes.add(node, errStalled)
	}
}

func (f *forwards) reachedPod() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.reached = true
}

func (f *forwards) knownProtocol() protocol {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.protocol
}

func (f *forwards) learnProtocol(p protocol) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.protocol = p
}
