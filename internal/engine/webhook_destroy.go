package engine

import (
	"cmp"
	"context"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/observe"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/report"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/webhook"
)

// DestroyWebhook deletes the admission policy, and the Secrets unless anything may still need them.
func (e Engine) DestroyWebhook(ctx context.Context, w Webhook) (out report.Report, err error) {
	if out, err = e.DestroyBundle(ctx, w.bundle()); err != nil {
		return out, err
	}
	stays, err := e.whySecretsStay(ctx, e.Cluster.Snapshot(), w, report.SecretsStay)
	out.Warn(stays...)
	if err != nil || len(stays) > 0 || w.Spec.Certificate.KeepSecret {
		return out, err
	}
	part, err := e.DestroyCertificate(ctx, w.Certificate)
	out.Add(part)
	if err != nil || w.CA == nil {
		return out, err
	}
	part, err = e.DestroyCA(ctx, *w.CA)
	out.Add(part)
	return out, err
}

// PreviewWebhookDestroy says if anything needs the Secrets. The same apply may remove that first, as it does a release.
func (e Engine) PreviewWebhookDestroy(ctx context.Context, snap observe.Snapshot, w Webhook) ([]report.Finding, error) {
	return e.whySecretsStay(ctx, snap, w, report.SecretsMayStay)
}

// whySecretsStay has a warning if a workload uses the Secret or a caller names the Service, or if we cannot tell.
func (e Engine) whySecretsStay(ctx context.Context, snap observe.Snapshot, w Webhook,
	inUse func(secret, user kube.Ref) report.Finding,
) ([]report.Finding, error) {
	c := w.Certificate.Spec
	if c.KeepSecret {
		return nil, nil
	}
	user, err := e.userOf(ctx, snap, w)
	if missing, refused := kube.Refused(err); refused {
		return []report.Finding{report.SecretsStayUnchecked(c.Secret, missing)}, nil
	}
	if err != nil || user.Name == "" {
		return nil, err
	}
	return []report.Finding{inUse(c.Secret, user)}, nil
}

// userOf returns a workload, pod or caller that needs the webhook's Secret, or nothing.
func (e Engine) userOf(ctx context.Context, snap observe.Snapshot, w Webhook) (user kube.Ref, err error) {
	c := w.Certificate
	workloads, _, err := w.trigger().Spec.find(ctx, snap)
	if err != nil || len(workloads) > 0 {
		return append(workloads, kube.Workload{})[0].Ref, err
	}
	pods, err := snap.Pods(ctx, c.Spec.Secret.Namespace, "")
	if err != nil {
		return user, err
	}
	for _, pod := range pods {
		if pod.Mounts(c.Spec.Secret) {
			return pod.Ref, nil
		}
	}
	callers, hidden, err := e.Observer(snap).Callers(ctx, w.bundle().Spec.wants)
	if len(callers) > 0 {
		return callers[0].Object, nil
	}
	refusal, _ := hidden.Of(webhook.Configurations, webhook.OtherCallers)
	return user, cmp.Or(err, refusal.Err)
}
