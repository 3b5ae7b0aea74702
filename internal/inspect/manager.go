package inspect

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/webhook"
)

// Manager is who writes a webhook's certificate. It is empty if the Secret is hidden.
type Manager string

// The managers. Configurations compare these texts, so none changes.
const (
	ManagedByProvider    Manager = "webhooktls"
	ManagedByCertManager Manager = "cert-manager"
	ManagedByOpenShift   Manager = "openshift"
	ManagedByHelm        Manager = "helm"
	ManagedByServer      Manager = "self"
	ManagedByUnknown     Manager = "unknown"
)

const helmLabel = "app.kubernetes.io/managed-by"

// manager goes by the marks on the Secret: the first case that fits decides.
func (w *Webhook) manager() Manager {
	secret := w.Secret
	if !secret.Exists() {
		return w.managerWithoutSecret()
	}
	writer := strings.ToLower(secret.Writer())
	ownedByServer := slices.ContainsFunc(secret.Live.OwnerReferences, func(owner metav1.OwnerReference) bool {
		return slices.Contains(w.Workloads, kube.Ref{Kind: owner.Kind, Namespace: secret.Ref.Namespace, Name: owner.Name})
	})
	switch {
	case secret.Mark() != "" && secret.IsNoted(secret.Chain):
		return ManagedByProvider
	case secret.Controller() == webhook.CertManager:
		return ManagedByCertManager
	case secret.Controller() == webhook.OpenShift:
		return ManagedByOpenShift
	case secret.Mark() != "":
		// Whoever overwrote our pair, the next apply puts it back.
		return ManagedByProvider
	case strings.Contains(writer, "helm"):
		return ManagedByHelm
	case secret.Controller() == webhook.OwnRotation || ownedByServer:
		return ManagedByServer
	case !secret.IsInHelmRelease():
		return ManagedByUnknown
	case writer == "" || isKubectl(writer) || secret.Live.IsLabelledBy(secret.Writer(), helmLabel):
		// Argo CD and kubectl apply what Helm only renders. They write the label together with the certificate.
		return ManagedByHelm
	}
	// The chart rendered the Secret, and an operator has filled it.
	return ManagedByServer
}

// isKubectl reports a field manager that writes only when someone runs it, such as kubectl-create.
func isKubectl(manager string) bool {
	return manager == "kubectl" || strings.HasPrefix(manager, "kubectl-")
}

func (w *Webhook) managerWithoutSecret() Manager {
	injectedBy := func(domain string) bool {
		return slices.ContainsFunc(w.Callers, func(c webhook.Caller) bool {
			return strings.HasPrefix(c.Injector, domain)
		})
	}
	switch {
	case w.Hidden.Has(webhook.Services, webhook.Pods, webhook.Secrets):
		return ""
	case injectedBy("cert-manager.io/"):
		return ManagedByCertManager
	case injectedBy("service.beta.openshift.io/"):
		return ManagedByOpenShift
	}
	return ManagedByUnknown
}
