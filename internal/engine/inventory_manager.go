package engine

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
)

// Manager is who writes a webhook's certificate. It is empty if the Secret is hidden.
type Manager string

// The managers. Configurations compare these texts, so none changes.
const (
	ManagedByProvider    Manager = "webhooktls"
	ManagedByCertManager Manager = "cert-manager"
	ManagedByHelm        Manager = "helm"
	ManagedByServer      Manager = "self"
	ManagedByUnknown     Manager = "unknown"
)

// manager goes by the marks on the Secret: the first row that fits decides.
// injected is set if cert-manager is asked to write a caller's bundle.
func (s *sighting) manager(workloads []kube.Ref, injected bool) Manager {
	switch {
	case s.podsHidden || s.secretHidden:
		return ""
	case s.live == nil && injected:
		return ManagedByCertManager
	case s.live == nil:
		return ManagedByUnknown
	}
	ownedByServer := slices.ContainsFunc(s.live.OwnerReferences, func(owner metav1.OwnerReference) bool {
		return slices.Contains(workloads, kube.Ref{Kind: owner.Kind, Namespace: s.Secret.Namespace, Name: owner.Name})
	})
	marked := markOn(s.live) != ""
	for _, row := range []struct {
		fits    bool
		manager Manager
	}{
		{marked && isMarked(s.live, s.chain), ManagedByProvider},
		{certManagerClaim(s.Secret, s.live).Found(), ManagedByCertManager},
		// Whoever overwrote our pair, the next apply puts it back.
		{marked, ManagedByProvider},
		{strings.Contains(strings.ToLower(s.live.Writer(s.Keys.Cert)), "helm"), ManagedByHelm},
		// A chart often renders an empty Secret, with Helm's marks, for its server to fill.
		{len(s.live.Data["ca.key"]) > 0 || ownedByServer, ManagedByServer},
		{s.live.Labels["app.kubernetes.io/managed-by"] == "Helm" || s.live.Annotations["meta.helm.sh/release-name"] != "", ManagedByHelm},
	} {
		if row.fits {
			return row.manager
		}
	}
	return ManagedByUnknown
}

// injectedByCertManager has the Services with a caller whose bundle cert-manager writes.
func injectedByCertManager(holders []kube.Holder) map[kube.Ref]bool {
	injected := map[kube.Ref]bool{}
	for _, holder := range holders {
		for _, slot := range holder.Slots {
			injected[slot.Service] = injected[slot.Service] || strings.HasPrefix(holder.Injector(), "cert-manager.io/")
		}
	}
	return injected
}
