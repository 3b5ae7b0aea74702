package engine

import (
	"slices"
	"strings"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/report"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/webhook"
)

// annotationAfter is the value that one of the Secret's annotations has once we have written it.
func (s WebhookSpec) annotationAfter(secret webhook.Secret, name string) string {
	if value, set := s.Certificate.Annotations[name]; set {
		return value
	}
	return secret.Annotation(name)
}

// otherWriters names those writers of a Secret that leave no controller's mark on it.
func otherWriters(want WebhookSpec, secret webhook.Secret) (warnings []report.Finding) {
	if secret.Mark() != "" {
		warnings = append(warnings, report.OtherWorkspaceWrites(secret.Ref))
	}
	switch {
	case secret.Annotation("helm.sh/hook") != "":
		warnings = append(warnings, report.HelmHookWrites(secret.Ref))
	case secret.Controller() == webhook.CertManager:
		// Charts have cert-manager copy their labels to the Secret.
	case secret.IsInHelmRelease() && want.HelmRelease == "":
		kept := want.annotationAfter(secret, "helm.sh/resource-policy") == "keep"
		warnings = append(warnings, report.HelmRenders(secret.Ref, kept))
	}
	return warnings
}

// reloaderRestarts reports whether Stakater's Reloader restarts the workload at each change of the Secret.
func reloaderRestarts(w kube.Workload, want WebhookSpec, secret webhook.Secret) bool {
	const domain = "reloader.stakater.com/"
	asks := func(name string) bool { return w.Annotations[name] == "true" }
	marked := func(name string) bool { return want.annotationAfter(secret, name) == "true" }
	lists := func(name string) bool {
		return slices.Contains(strings.Split(strings.ReplaceAll(w.Annotations[name], " ", ""), ","), secret.Ref.Name)
	}
	if marked(domain+"ignore") || lists("secrets.exclude."+domain+"reload") {
		return false
	}
	always := asks(domain+"auto") || asks("secret."+domain+"auto")
	return always || lists("secret."+domain+"reload") || asks(domain+"search") && marked(domain+"match")
}
