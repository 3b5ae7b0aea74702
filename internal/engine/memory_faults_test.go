package engine

import (
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube/rest"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/observe"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/report"
)

var (
	errConflict = errors.New("the object has changed since it was read")
	errOutage   = errors.New("the API server does not answer")
	errKilled   = errors.New("the provider was killed")
)

// faults are what goes wrong between the engine and the memory cluster.
type faults struct {
	// forbidden holds the plurals of resources for which there is no permission to read.
	forbidden []string
	// killed is set from a kill until the end of that apply. Nothing more is written or stored.
	killed bool
	// signerFails is set while an external issuer does not answer.
	signerFails bool
	// beforeRead, if set, is called before each snapshot.
	beforeRead func()
	// beforeWrite and afterWrite, if set, are called around each write. Their error is the write's.
	beforeWrite func(object kube.Ref) error
	afterWrite  func() error
	// stale, if set, gives the next snapshot its listings.
	stale *memoryCluster
}

func (m *memoryCluster) permit(verb, plural string) error {
	if !slices.Contains(m.forbidden, plural) {
		return nil
	}
	resource := rest.Resource{APIVersion: "v1", Plural: plural}
	return &rest.Error{Verb: verb, Resource: resource, Reason: rest.Forbidden, Code: http.StatusForbidden, User: "ci"}
}

// isRefusal reports an error that asks for a missing permission.
func isRefusal(err error) bool {
	return err != nil && strings.Contains(report.Explain(err), "Grant ci the permission to")
}

// permitSecret never refuses a Secret of our own, which every role names.
func (m *memoryCluster) permitSecret(ref kube.Ref) error {
	if ref != metricsRef {
		return nil
	}
	return m.permit("get", "secrets")
}

// Snapshot is as old as a snapshot may be: it never shows a later write.
func (m *memoryCluster) Snapshot() observe.Snapshot {
	if m.beforeRead != nil {
		m.beforeRead()
	}
	snap := m.copy()
	if m.stale != nil {
		snap.holders, snap.pods, m.stale = m.stale.holders, m.stale.pods, nil
	}
	return snap
}

// copy is the cluster as it is now.
func (m *memoryCluster) copy() *memoryCluster {
	frozen := *m
	frozen.secrets, frozen.holders, frozen.pods = maps.Clone(m.secrets), maps.Clone(m.holders), slices.Clone(m.pods)
	for i, pod := range m.pods {
		frozen.pods[i] = new(*pod)
	}
	return &frozen
}

// write makes one change on the engine's behalf, and lets the pods react. The precondition may be nil.
func (m *memoryCluster) write(object kube.Ref, precondition func() bool, change func()) error {
	if m.killed {
		return errKilled
	}
	if m.beforeWrite != nil {
		if err := m.beforeWrite(object); err != nil {
			return err
		}
	}
	if precondition != nil && !precondition() {
		return errConflict
	}
	if m.watch != nil {
		defer m.watch(object)()
	}
	// A write ends a run of sleeps.
	m.clock.advance(0)
	change()
	m.runPods()
	if m.afterWrite != nil {
		return m.afterWrite()
	}
	return nil
}

// relabel is someone else's harmless write, which changes only an object's version.
func (m *memoryCluster) relabel(object kube.Ref) {
	if holder, exists := m.holders[object]; exists {
		m.patchHolder("argocd", holder, nil)
	}
	if m.secrets[object] != nil {
		m.patchSecret("argocd", object, kube.SecretFields{})
	}
}
