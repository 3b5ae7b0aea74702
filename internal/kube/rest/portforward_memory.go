package rest

import (
	"fmt"
	"sync"
)

// maxTimeouts is how many port-forwards may time out before a client that has reached no pod stops trying.
const maxTimeouts = 3

var errNotTried = fmt.Errorf("it was not tried, because %d others timed out and none has worked", maxTimeouts)

// forwardMemory spares a run the port-forwards that are sure to fail. It has two rules: a refusal
// holds for its namespace, and after a few timeouts with no success no other pod is asked.
type forwardMemory struct {
	mu       sync.Mutex
	refusals map[string]*Error
	timeouts int
	reached  bool
}

// recall returns the error that a port-forward to this pod would end with, or nil if it is worth trying.
func (m *forwardMemory) recall(to target) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if earlier := m.refusals[to.namespace]; earlier != nil {
		refusal := *earlier
		refusal.Name = to.pod
		return &refusal
	}
	if !m.reached && m.timeouts >= maxTimeouts {
		return to.routeError(errNotTried)
	}
	return nil
}

func (m *forwardMemory) noteRefusal(refusal *Error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.refusals == nil {
		m.refusals = map[string]*Error{}
	}
	m.refusals[refusal.Namespace] = refusal
}

func (m *forwardMemory) noteTimeout() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.timeouts++
}

func (m *forwardMemory) noteSuccess() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.reached = true
}
