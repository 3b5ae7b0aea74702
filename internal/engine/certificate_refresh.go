package engine

import (
	"context"
	"slices"
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/observe"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/report"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/webhook"
)

// bridgeNotice is how long before a bridge ends a refresh starts to warn of callers that depend on it.
const bridgeNotice = 30 * 24 * time.Hour

// RefreshCertificate looks at the clock and the cluster, and keeps what it saw in the record.
func (e Engine) RefreshCertificate(
	ctx context.Context, snap observe.Snapshot, c Certificate,
) (Certificate, report.Report, error) {
	c.Record.Seen = CertificateObservation{At: e.Clock.Now().UTC(), MayBeForeign: e.Cluster == nil}
	out := clusterUnknown()
	if e.Cluster != nil {
		observer := e.Observer(snap)
		secret, err := observer.Secret(ctx, c.Spec.Secret, c.Spec.Keys)
		if err != nil {
			return c, report.Report{}, err
		}
		if err := c.learnFromRequest(ctx, observer); err != nil {
			return c, report.Report{}, err
		}
		c.learnFrom(secret)
		if c.Record.Owner.displacedFrom(secret) {
			c.Record.Seen.KeyLost, c.Record.Seen.Displaced = false, true
			return c, report.Report{Pending: []report.Finding{report.Displaced(secret.Ref)}}, nil
		}
		seen, err := c.observe(ctx, observer, secret, c.depthFor(secret))
		if err != nil {
			return c, report.Report{}, err
		}
		out = c.record(seen)
	}
	out.Pend(c.due()...)
	if !c.Record.Seen.At.Before(c.RenewAt()) {
		out.Warn(c.caLimit()...)
	}
	return c, out, nil
}

// learnFrom takes from the Secret what state does not have, or has lost.
func (c *Certificate) learnFrom(secret webhook.Secret) {
	c.recoverOwner(secret)
	c.Serving.Pair = c.Serving.WithKeyFrom(secret.Texts()...)
	c.Record.Seen.KeyLost, c.Record.Seen.OtherLeaf = c.Serving.KeyPEM == "", c.findsOtherLeaf(secret)
	if c.Record.Owner.marked(secret) && c.hasNewerRevision(secret) {
		// A repair was written, and its state was not.
		c.arrive(secret.NotedRevision(), true)
		c.Record.Writer = PairWriter{}
	}
}

// depthFor asks only a sample of the pods, unless a single pod can overturn a decision.
func (c Certificate) depthFor(secret webhook.Secret) observe.Depth {
	leaving, _ := c.retirements(c.Spec.Overlap, c.Record.Seen)
	expired := slices.ContainsFunc(c.Record.Earlier, func(leaf EarlierLeaf) bool {
		return !c.Record.Seen.At.Before(leaf.End)
	})
	if len(leaving) > 0 || expired || c.Phase() == Staged || c.interrupted(secret) || c.findsOtherCAs(secret) {
		return observe.Thorough
	}
	return observe.Sample
}

// record keeps what a plan needs of an observation, and reports what is wrong in it.
func (c *Certificate) record(seen webhook.Observation) (out report.Report) {
	kept, secret, s := &c.Record.Seen, seen.Secret, c.Serving
	now := kept.At
	if !kept.KeyLost {
		kept.Reload = c.decideReload(seen).Reason
	}
	if leaving, _ := c.retirements(c.Spec.Overlap, *kept); len(leaving) > 0 {
		kept.Needed = c.guardRetirements(seen, leaving, now)
	}
	if c.Phase() == Staged && now.Before(s.End) {
		kept.Wait = c.guardPair(seen, pki.Forecast{Serving: s, Request: c.Spec.Request}, now)
	}
	for _, caller := range seen.SeenCallers() {
		works := !caller.Route.DeadEnd() && s.Chain.Verify(caller.Bundle, caller.Host(), now) == nil
		if works && !slices.Contains(kept.Called, caller.Host()) {
			kept.Called = append(kept.Called, caller.Host())
		}
	}
	kept.ForeignChain = len(seen.NeededBeyond(s.Bundle(), now)) > 0
	switch secret.Controller() {
	case webhook.CertManager, webhook.OpenShift:
		out.Warn(report.ControllerWrites(secret))
	case webhook.OwnRotation:
		// A chart may have left its ca.key, which matters only once the leaf is replaced.
		kept.Controller = report.ControllerWrites(secret).Reason()
	}
	kept.noteController(*c, secret)

	out.Pend(c.drift(secret)...)
	if !c.wroteLast(secret) && c.needsGuard(secret, s.Chain, now) {
		if wait := c.guardPair(seen, s.Chain, now); wait.Given() {
			kept.RepairWaits = !kept.KeyLost
			if c.Phase() != Staged {
				// A staged leaf takes the place of this pair, and has its own reason to wait.
				out.Pend(report.RepairWaits(secret.Ref, wait.Reason))
			}
		}
	}
	out.Add(c.unexpectedLeaves(seen, now))
	out.Add(c.judgeCallers(seen, now))
	out.Pend(c.pruneHistory(seen)...)
	return out
}

// judgeCallers reports the verdicts. A fault is pending if it lies with what the pods serve, and else a warning.
func (c Certificate) judgeCallers(seen webhook.Observation, now time.Time) (out report.Report) {
	chain := c.Serving.Chain
	for _, v := range seen.Verdicts(now) {
		caller, e := v.Caller, v.Endpoint
		refused := v.Reason == webhook.ChainRefused
		lostBridge := refused && chain.BridgeEndsBy(now) && chain.LeadsTo(caller.Bundle)
		switch {
		case caller.Assumed:
		case refused && e.Answered() && (lostBridge || e.Answer.Verify(c.Serving.Bundle(), "", now) != nil):
			out.Pend(report.Fault(v))
		case lostBridge && now.Before(chain[0].NotAfter):
			out.Pend(report.CallerLostBridge(caller))
		case chain.BridgeEndsBy(now.Add(bridgeNotice)) && !v.Broken():
			if until := chain.EndUnder(caller.Bundle, caller.Host(), now); until.Before(chain[0].NotAfter) {
				out.Warn(report.CallerLivesOnBridge(caller, until))
			}
		default:
			out.Warn(report.Alarms(v)...)
		}
	}
	return out
}

// drift is how the Secret departs from the certificate.
func (c Certificate) drift(secret webhook.Secret) (drift []report.Finding) {
	if !secret.Exists() {
		return []report.Finding{report.SecretMissing(secret.Ref)}
	}
	want := c.fields(secret, CertificateSpec{})
	switch {
	case c.findsOtherLeaf(secret):
		drift = append(drift, report.PairForeign(secret))
	case !secret.Holds(c.Serving.Chain):
		drift = append(drift, report.PairAltered(secret))
	case want.Data[secret.Keys.Combined] != nil:
		drift = append(drift, report.CombinedAltered(secret))
	}
	if want.Data[secret.Keys.CA] != nil {
		drift = append(drift, report.BundleKeyAltered(secret))
	}
	return append(drift, metadataDrift(secret, want)...)
}

// noteController records that the Secret's pair is a controller's, if the certificate is to leave such a pair alone.
func (o *CertificateObservation) noteController(c Certificate, secret webhook.Secret) {
	if c.Spec.YieldsToControllers && c.isControlled(secret) {
		o.Controller, o.Yields = report.ControllerWrites(secret).Reason(), true
	}
}
