package report

import (
	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/webhook"
)

// This file says why the check command does not offer a webhook for takeover.

// The reasons that need no facts.
var (
	CalledByURL     = because("called-by-url", "it is a URL, so it is unknown which Secret its server loads")
	NoSecretMounted = because("no-secret-mounted", "its pods mount no Secret with the certificate that they serve. "+
		"The server may make its own, or read a Secret through the API")
	NoWorkloadFound = because("no-workload-found", "no Deployment, StatefulSet or DaemonSet runs its pods, so a "+
		"renewal could not restart them")
)

func RepairFirst(fault Finding) Reason {
	return because("repair-first", "it is broken: %s. Repair that first", fault)
}

func ServerUnknown(v webhook.Verdict) Reason {
	return because("server-unknown", "its status is unknown: %s", whyUnseen(v))
}

func InAWorkspace(secret kube.Ref) Reason {
	return because("in-a-workspace", "a Terraform workspace manages %s already, and a second one would fight it", secret)
}

func ControllerManages(secret webhook.Secret) Reason {
	switch secret.Controller() {
	case webhook.CertManager:
		return because("cert-manager-owns", "cert-manager manages %s through the Certificate %s, and would overwrite it",
			secret.Ref, secret.Annotation(webhook.CertManagerMark))
	case webhook.OpenShift:
		return because("openshift-owns", "OpenShift's service CA manages %s, and would overwrite it", secret.Ref)
	}
	return because("secret-has-ca-key", "%s has a ca.key, so the server may run its own rotation. "+
		"Turn that off and wait until the old pods are gone, then delete ca.key", secret.Ref)
}

func BundleIsInjected(c webhook.Caller) Reason {
	return because("bundle-is-injected", "%s has the annotation %s, so a controller writes its caBundle",
		c.Object, c.Injector)
}

func FilledByOperator(secret webhook.Secret) Reason {
	return because("filled-by-operator", "a chart renders %s, but %s wrote its certificate and may do so again. "+
		"Turn that operator's certificates off first", secret.Ref, secret.Writer())
}

func MadeByHook(secret kube.Ref) Reason {
	return because("made-by-hook", "a Helm hook makes %s, and the next upgrade would replace it", secret)
}

func WriterUnknown(secret webhook.Secret) Reason {
	return because("writer-unknown", "it is unknown what manages %s%s. If nothing will write it again, it can be "+
		"taken over", secret.Ref, prefixed(", whose certificate was written by ", secret.Writer()))
}

func ServesAnother(pod, secret kube.Ref) Reason {
	return because("serves-another", "%s does not serve the certificate in %s. Restart it, or check which file it reads",
		pod, secret)
}

func NothingToAdopt(secret kube.Ref, host string) Reason {
	return because("nothing-to-adopt", "%s has no valid certificate for %s with its private key under a data key "+
		"of its own", secret, host)
}

func CannotBeRenewed(secret kube.Ref) Reason {
	return because("cannot-be-renewed", "%s is immutable, so its certificate cannot be renewed", secret)
}

func HoldsFurtherCA(secret webhook.Secret) Reason {
	return because("holds-further-ca", "%s in %s holds a further CA, which a takeover would remove. "+
		"The server may check its clients with it", secret.Keys.CA, secret.Ref)
}

func SharedWithLeftOut(secret, service kube.Ref) Reason {
	return because("shared-with-left-out", "it shares %s with %s, which is left out", secret, service)
}
