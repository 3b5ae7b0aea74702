package engine

import (
	"context"
	"slices"
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
)

// bridgeNotice is how long before a bridge ends a refresh starts to look for callers that live on it.
const bridgeNotice = 30 * 24 * time.Hour

// RefreshCertificate looks at the clock and the cluster, and keeps what it saw in the record.
func (e Engine) RefreshCertificate(ctx context.Context, snap Snapshot, c Certificate) (Certificate, Report, error) {
	var report Report
	c.Record.Seen = CertificateObservation{At: e.Clock.Now().UTC(), MayBeForeign: true}
	if e.Cluster == nil {
		report.pend(Finding{Code: ClusterUnknown})
	} else {
		live, err := e.Cluster.Secret(ctx, c.Spec.Secret)
		if err != nil {
			return c, report, err
		}
		if c.claim(live); c.Record.Owner.displacedFrom(live) {
			c.Record.Seen.MayBeForeign = false
			return c, Report{Pending: []Finding{c.about(Displaced)}}, nil
		}
		if report, err = e.observeCertificate(ctx, snap, &c, live); err != nil {
			return c, report, err
		}
	}
	report.pend(c.due()...)
	if !c.Record.Seen.At.Before(c.RenewAt()) {
		report.warn(c.caLimit())
	}
	return c, report, nil
}

// observeCertificate asks a sample of pods. It looks at all of them, and at callers, only when something hangs on that.
func (e Engine) observeCertificate(ctx context.Context, snap Snapshot, c *Certificate, live *kube.Secret) (Report, error) {
	seen := &c.Record.Seen
	c.Serving.Pair = c.Serving.WithKeyFrom(values(live)...)
	seen.KeyLost = c.Serving.KeyPEM == ""
	if noted, newer := c.notedRevision(live); c.contentOf(live) == ourLeaf && newer {
		// A repair was written, and its state was not.
		c.enter(noted, true)
		c.Record.Writer = PairWriter{}
	}
	leaving, _ := c.retirements(c.Spec.Overlap, *seen)
	expired := func(leaf EarlierLeaf) bool { return leaf.expired(seen.At) }
	scope := sample
	if len(leaving) > 0 || c.interrupted(live) || c.hasOtherCAs(live) || slices.ContainsFunc(c.Record.Earlier, expired) {
		scope = everyPod
	}
	view, err := e.viewPods(ctx, snap, *c, scope)
	if err != nil {
		return Report{}, err
	}
	if seen.MayBeForeign = false; !seen.KeyLost {
		seen.Reload = c.decideReload(live, view)
	}
	if len(leaving) > 0 {
		seen.Needed = c.needs(live, view, leaving, seen.At)
	}
	report := Report{Pending: found(c.drift(live))}
	strays := c.strays(live, view, seen.At)
	report.pend(strays.Pending...)
	report.warn(append(strays.Warnings, certManagerClaim(c.Spec.Secret, live))...)
	report.pend(c.forgetWhatIsOver(live, view))
	return report, e.observeCallers(ctx, snap, c, live, view, &report)
}

// forgetWhatIsOver drops the doubts that the pods have settled, and returns one about an expired leaf that they have not.
func (c *Certificate) forgetWhatIsOver(live *kube.Secret, view podView) (doubt Finding) {
	if live != nil && c.contentOf(live) == ourLeaf && !c.Record.Seen.Reload.Found() {
		c.Record.Writer = c.writerOf(live)
	}
	if view.anyAnswered() && !slices.ContainsFunc(view.servers, func(s server) bool { return s.answered() && !s.chain.SameLeaf(c.Serving.Chain) }) {
		c.Record.MovedFor = nil
	}
	c.Record.Earlier = slices.DeleteFunc(slices.Clone(c.Record.Earlier), func(leaf EarlierLeaf) bool {
		if !leaf.expired(c.Record.Seen.At) {
			return false
		}
		f := leaf.expiredUnder(live, view)
		if f.Found() {
			doubt = f
		}
		return !f.Found()
	})
	return doubt
}

// observeCallers finds what a staged leaf or a repair waits for, and callers that refuse a chain in service or soon will.
func (e Engine) observeCallers(ctx context.Context, snap Snapshot, c *Certificate, live *kube.Secret, view podView, report *Report) (err error) {
	s, now := c.Serving, c.Record.Seen.At
	if s.Staged && now.Before(s.End) {
		next := change{inService: []pki.Certs{s.Chain}, covers: s.Resolve(c.Spec.Request).Names.Cover, verifies: func(from caller) bool {
			return s.NextVerifies(c.Spec.Request, from.bundle(), from.Host(), now)
		}}
		if c.Record.Seen.Wait, err = e.checkChange(ctx, snap, next); err != nil {
			return err
		}
	}
	if c.contentOf(live) != ourLeaf && !c.wroteLast(live) {
		wait, err := e.checkRepair(ctx, snap, *c, live, view.servers)
		if report.pend(findingIf(wait.Found(), c.about(RepairWaits, wait))); err != nil {
			return err
		}
	}
	// A pod whose chain is not from our CAs works only as long as every caller happens to trust it.
	foreign := slices.ContainsFunc(view.servers, func(pod server) bool { return pod.answered() && pod.chain.Verify(s.Bundle(), "", now) != nil })
	if !foreign && !s.Chain.BridgeEndsBy(now.Add(bridgeNotice)) {
		return nil
	}
	callers, _, err := allCallers(ctx, snap)
	hosts := c.Hosts()
	for _, from := range callers {
		if slices.Contains(hosts, from.Host()) && !from.Unverified {
			pending, warning := from.outlook(s.Chain, from.reached(view.servers), now)
			report.pend(pending)
			report.warn(warning)
		}
	}
	return err
}

// outlook says whether the caller refuses what is served or, without an answer, our chain; or from when it will.
func (c caller) outlook(ours pki.Certs, servers []server, now time.Time) (pending, warning Finding) {
	if !slices.ContainsFunc(servers, server.answered) && ours.BridgeEndsBy(now) {
		pending = c.finding(CallerLostBridge)
		return findingIf(now.Before(ours[0].NotAfter) && !c.accepts(ours, now), pending), Finding{}
	}
	warning = c.finding(CallerLivesOnBridge)
	warning.At = ours.EndUnder(c.bundle(), c.Host(), now)
	return c.refusal(servers, now), findingIf(warning.At.Before(ours[0].NotAfter) && ours.BridgeEndsBy(now.Add(bridgeNotice)), warning)
}

// drift is how the live Secret departs from the certificate.
func (c Certificate) drift(live *kube.Secret) []Finding {
	ref, keys := c.Spec.Secret, c.Spec.Keys
	if live == nil {
		return []Finding{c.about(SecretMissing)}
	}
	want := c.fields(live, CertificateSpec{})
	pair := Finding{Code: PairAltered, Object: ref, Names: []string{keys.Cert, keys.Key}}
	if c.contentOf(live) == otherLeaf {
		pair.Code = PairForeign
	}
	return append([]Finding{
		findingIf(want.Data[keys.Cert] != nil, pair),
		findingIf(want.Data[keys.CA] != nil, Finding{Code: BundleKeyAltered, Object: ref, Entry: keys.CA}),
		findingIf(want.Data[keys.Cert] == nil && want.Data[keys.Combined] != nil, Finding{Code: CombinedAltered, Object: ref, Entry: keys.Combined}),
	}, metadataDrift(ref, live, want)...)
}
