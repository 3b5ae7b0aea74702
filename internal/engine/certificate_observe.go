package engine

import (
	"context"
	"slices"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
)

// RefreshCertificate looks at the clock and the cluster, and keeps what it saw in the record.
func (e Engine) RefreshCertificate(ctx context.Context, snap Snapshot, c Certificate) (Certificate, Report, error) {
	var report Report
	c.Record.Seen = CertificateObservation{At: e.Clock.Now().UTC(), MayBeForeign: true}
	if e.Cluster == nil {
		report.pend(Finding{Code: ClusterUnknown})
	} else if err := e.observeCertificate(ctx, snap, &c, &report); err != nil {
		return c, report, err
	}
	report.pend(c.due()...)
	if !c.Record.Seen.At.Before(c.RenewAt()) {
		report.warn(c.caLimit())
	}
	return c, report, nil
}

// observeCertificate reads callers and pods only when something waits on them.
func (e Engine) observeCertificate(ctx context.Context, snap Snapshot, c *Certificate, report *Report) error {
	live, err := e.Cluster.Secret(ctx, c.Spec.Secret)
	if err != nil {
		return err
	}
	report.warn(certManagerClaim(c.Spec.Secret, live))
	seen, content := &c.Record.Seen, c.contentOf(live)
	seen.MayBeForeign = content == otherLeaf
	if noted, newer := c.notedRevision(live); content == ourLeaf && newer {
		// A repair was written, and its state was not.
		c.enter(noted, true)
	}
	if c.Serving.Staged {
		if seen.Wait, err = e.unreadyCaller(ctx, snap, c.Spec, c.Serving.Chain, c.Serving.CA.TrustedBy); err != nil {
			return err
		}
	}
	if due, _ := c.retirements(c.Spec.Overlap, *seen); len(due) > 0 {
		if seen.Needed, err = c.needs(ctx, snap, live); err != nil {
			return err
		}
	}
	report.pend(c.drift(live)...)
	return nil
}

// drift is how the live Secret departs from the certificate.
func (c Certificate) drift(live *kube.Secret) []Finding {
	ref, keys := c.Spec.Secret, c.Spec.Keys
	if live == nil {
		return []Finding{c.about(SecretMissing)}
	}
	want := c.fields(live, CertificateSpec{})
	changes, pair := live.Changes(want), Finding{Code: PairAltered, Object: ref, Names: []string{keys.Cert, keys.Key}}
	if c.contentOf(live) == otherLeaf {
		pair.Code = PairForeign
	}
	return []Finding{
		findingIf(want.Data[keys.Cert] != nil, pair),
		findingIf(want.Data[keys.CA] != nil, Finding{Code: BundleKeyAltered, Object: ref, Entry: keys.CA}),
		findingIf(len(changes.Labels) > 0, Finding{Code: LabelAltered, Object: ref, Names: changes.Labels}),
		findingIf(len(changes.Annotations) > 0, Finding{Code: AnnotationAltered, Object: ref, Names: changes.Annotations}),
	}
}

// unreadyCaller finds a caller that accepts the chain in service and is not ready for the next.
func (e Engine) unreadyCaller(ctx context.Context, snap Snapshot, spec CertificateSpec, inService pki.Certs, ready func(bundle pki.Certs) bool) (Finding, error) {
	for _, kind := range kube.CallerKinds() {
		holders, err := snap.Holders(ctx, kind, "", "")
		permission, refused := kube.MissingPermission(err)
		switch {
		case refused && kind.IsWebhook():
			return Finding{Code: CallersUnseen, Permission: permission}, nil
		case err != nil && !refused:
			// Most webhooks have no CRD or APIService, so the permission to list those is not demanded.
			return Finding{}, err
		}
		for _, c := range callersIn(holders) {
			if c.Service != spec.service() {
				continue
			}
			if bundle := c.bundle(); inService.Verify(bundle, c.Host(), e.Clock.Now()) == nil && !ready(bundle) {
				return c.finding(CallerWouldRefuse), nil
			}
		}
	}
	return Finding{}, nil
}

// needs says, by fingerprint, why each previous CA may still be needed.
func (c Certificate) needs(ctx context.Context, snap Snapshot, live *kube.Secret) (map[string]Finding, error) {
	doubt := findingIf(c.contentOf(live) == otherLeaf, c.about(PodsMayBeForeign))
	var running []kube.Pod
	for _, secret := range slices.Concat([]kube.Ref{c.Spec.Secret}, c.Record.Left) {
		if doubt.Found() {
			break
		}
		pods, err := snap.Pods(ctx, secret.Namespace, "")
		if permission, refused := kube.MissingPermission(err); refused {
			doubt = Finding{Code: PodsUnseen, Permission: permission}
		} else if err != nil {
			return nil, err
		}
		pods = slices.DeleteFunc(pods, func(pod kube.Pod) bool { return !pod.Uses(secret.Use()) || pod.Since.IsZero() })
		if secret != c.Spec.Secret && len(pods) > 0 {
			doubt = Finding{Code: PodOnOldSecret, Object: pods[0].Ref, Other: secret, Names: []string{c.Spec.Secret.Name}}
		}
		running = append(running, pods...)
	}
	needed := map[string]Finding{}
	for _, previous := range c.Serving.Previous {
		old := slices.IndexFunc(running, func(pod kube.Pod) bool { return pod.OlderThan(previous.Replaced) })
		switch fingerprint := pki.Fingerprint(previous.CA); {
		case doubt.Found():
			needed[fingerprint] = doubt
		case old >= 0:
			needed[fingerprint] = Finding{Code: PodIsOld, Object: running[old].Ref}
		}
	}
	return needed, nil
}
