package report

import (
	"errors"
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube/rest"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/webhook"
)

// This file has what the health check, the inventory and the readiness gate say beside the verdict.

func PairUnloadable(s webhook.Secret) Finding {
	return say("pair-unloadable", "in %s and %s of %s, the certificate and private key are missing, unreadable "+
		"or do not match",
		s.Keys.Cert, s.Keys.Key, s.Ref).about(s.Ref)
}

func LeafForOthers(s webhook.Secret, host string) Finding {
	return say("leaf-for-others", "the certificate in %s is not for %s, but for %s",
		s.Ref, host, pki.NamesOf(s.Chain[0])).about(s.Ref)
}

func LeafExpired(secret kube.Ref, at time.Time) Finding {
	return say("leaf-expired", "the certificate in %s expired at %s", secret, pki.Timestamp(at)).about(secret)
}

func LeafNotYetValid(secret kube.Ref, at time.Time) Finding {
	return say("leaf-not-yet-valid", "the certificate in %s is not valid until %s", secret, pki.Timestamp(at)).
		about(secret)
}

func LeafEndsSoon(secret kube.Ref, at time.Time) Finding {
	return say("leaf-ends-soon", "the certificate in %s expires at %s, within min_remaining", secret, pki.Timestamp(at)).
		about(secret)
}

func ServiceUncalled(service kube.Ref) Finding {
	return say("service-uncalled", "nothing calls %s: no webhook configuration, CustomResourceDefinition or "+
		"APIService names it", service)
}

func CallerTrustEnds(c webhook.Caller) Finding {
	return say("caller-trust-ends", "%s stops trusting the certificate within min_remaining, when a CA or bridge on "+
		"its path expires", PlaceOf(c)).about(c.Object)
}

func PodLeafEndsSoon(e webhook.Endpoint) Finding {
	return say("pod-leaf-ends-soon", "%s serves %s, not the Secret's certificate, and that expires at %s, "+
		"within min_remaining", e.Pod.Ref, leafOf(e.Answer), pki.Timestamp(e.Answer[0].NotAfter)).about(e.Pod.Ref)
}

func PodPredatesPair(e webhook.Endpoint, secret kube.Ref, written time.Time) Finding {
	return say("pod-predates-pair", "%s was created before the certificate in %s was written at %s, and may "+
		"serve an older one%s",
		e.Pod.Ref, secret, pki.Timestamp(written), byAge(e)).about(e.Pod.Ref)
}

func MountedSecretGone(m webhook.Mount) Finding {
	return say("mounted-secret-gone", "%s, which %s uses, is missing", m.Secret, m.Pod).about(m.Secret)
}

func CallerCAsEnd(c webhook.Caller) Finding {
	return say("caller-cas-end", "%s has no CA in its caBundle that lasts beyond %s",
		PlaceOf(c), pki.Timestamp(c.Bundle.LastEnd())).about(c.Object)
}

func CallerAcceptsUntil(c webhook.Caller, at time.Time) Finding {
	return say("caller-accepts-until", "%s accepts the certificate of %s only until %s, which is within min_remaining",
		PlaceOf(c), c.Service, pki.Timestamp(at)).about(c.Object)
}

const unlisted = "The webhooks cannot be listed"

func InventoryDeferred() Finding {
	return say("inventory-deferred", "webhooks and url_callers are null, because the provider block has a value that "+
		"is not known yet. Apply what it depends on first").titled(unlisted)
}

func InventoryHidden(missing kube.Permission) Finding {
	return say("inventory-hidden", "webhooks and url_callers are null without the permission to %s",
		missing).titled(unlisted)
}

func DetailsHidden(missing kube.Permission) Finding {
	return say("details-hidden", "Some values are null without the permission to %s", missing).
		titled("Part of the inventory is hidden")
}

func NeverReady(limit time.Duration, causes []Finding) Finding {
	return say("never-ready", "after %s, %s. Repair that or raise timeouts, then apply again"+starvation,
		limit, joined(causes)).titled("The webhook is not ready")
}

func ReadinessHidden(service kube.Ref, missing kube.Permission) Finding {
	return say("readiness-hidden", "it is unknown whether %s is ready without the permission to %s. Grant it, "+
		"as the discovery roles in examples/rbac do", service, missing)
}

func ReadinessUnproven(service kube.Ref, why Reason) Finding {
	return say("readiness-unproven", "%s counts as ready, though what its pods serve is not known: %s. "+
		"Set dry_run_manifest to have the API server try it", service, why).titled("The webhook's certificate was not seen")
}

func CallersUnlisted(missing kube.Permission) Finding {
	return say("callers-unlisted", "a caller may be hidden, because the permission to %s is missing", missing)
}

func PodHasTrouble(pod kube.Pod) Finding {
	return say("pod-has-trouble", "%s reports %s", pod.Ref, pod.Trouble).about(pod.Ref)
}

func DryRunKindUnserved(m *kube.Manifest) Finding {
	return say("dry-run-kind-unserved", "the cluster serves no kind %s in %s, which dry_run_manifest names",
		m.Kind, m.APIVersion)
}

// DryRunRefused leaves out a failed write's next step, such as to exempt the object, which would defeat a dry run.
func DryRunRefused(err error) Finding {
	text := Explain(err)
	if failure, ok := errors.AsType[*rest.Error](err); ok {
		text = failure.Error()
		if failure.Withheld {
			text += serverDetail(failure)
		}
	}
	return say("dry-run-refused", "dry_run_manifest is not admitted: %s", text)
}

func DryRunHopeless(err error) Finding {
	return say("dry-run-hopeless", "dry_run_manifest is refused, and not by a webhook: %s", Explain(err)).
		titled("The dry run is refused")
}
