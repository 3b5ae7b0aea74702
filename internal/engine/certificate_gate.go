package engine

import (
	"context"
	"slices"
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
)

// maxWaits is how many applies in a row may wait for a caller before one fails to say so.
const maxWaits = 3

// change is a chain that is about to go into the Secret, and what it takes the place of.
type change struct {
	// inService holds the chains that the Secret has, or that its pods serve.
	inService []pki.Certs
	servers   []server
	// covers and verifies say whether the new chain is for a host, and whether a caller would accept it.
	covers   func(host string) bool
	verifies func(caller) bool
}

func (ch change) to(chain pki.Certs, now time.Time) change {
	ch.covers, ch.verifies = chain.IsFor, func(c caller) bool { return c.accepts(chain, now) }
	return ch
}

// decideChange is the first rule: it finds a caller that works now, and would not after the change.
func decideChange(ch change, callers []caller, now time.Time) Finding {
	for _, c := range callers {
		works := slices.ContainsFunc(ch.inService, func(chain pki.Certs) bool { return c.accepts(chain, now) })
		switch {
		case !works || ch.verifies(c), refusesAll(c, c.reached(ch.servers), now):
		case !ch.covers(c.Host()):
			return c.finding(CallerNeedsName)
		default:
			return c.finding(CallerWouldRefuse)
		}
	}
	return Finding{}
}

// refusesAll reports a webhook that is broken already: it has ready pods, and the caller refuses what each has answered.
func refusesAll(c caller, servers []server, now time.Time) bool {
	ready := slices.DeleteFunc(slices.Clone(servers), func(s server) bool { return !s.Ready })
	return len(ready) > 0 && !slices.ContainsFunc(ready, func(s server) bool { return !s.answered() || c.accepts(s.chain, now) })
}

// checkChange looks at the live callers. Where they may not be listed, it gives [CallersUnseen].
func (e Engine) checkChange(ctx context.Context, snap Snapshot, ch change) (Finding, error) {
	callers, unseen, err := allCallers(ctx, snap)
	if unseen.Found() || err != nil {
		return unseen, err
	}
	return decideChange(ch, callers, e.Clock.Now()), nil
}

// checkRenewal says what a new leaf of ours has to wait for, or else what went
// unchecked. The cluster is asked only if the certificates cannot show that it is safe.
func (e Engine) checkRenewal(ctx context.Context, snap Snapshot, s pki.Serving, want CertificateSpec, next pki.Certs) (wait, unchecked Finding, err error) {
	now, host := e.Clock.Now(), want.Names.HostFor(s.Chain)
	switch {
	case !now.Before(s.End), next.SafeAfter(s.Chain, s.Bundle(), now):
		return Finding{}, Finding{}, nil
	case s.Usable(host, now) && len(next.Anchors(s.Bundle(), host, now)) == 0:
		return Finding{Code: BundleFirst}, Finding{}, nil
	}
	wait, err = e.checkChange(ctx, snap, change{inService: []pki.Certs{s.Chain}}.to(next, now))
	if staging := s.Usable(host, now) && next.LosesAnchor(s.Chain, s.Bundle(), now); wait.Code == CallersUnseen && !staging {
		// Only a name or a spent bridge goes, and a role without that permission must not be stuck for good.
		return Finding{}, Finding{Code: CallersUnchecked, Object: want.Secret, Permission: wait.Permission}, err
	}
	return wait, Finding{}, err
}

// checkRepair says what the write of our chain over someone else's has to wait for.
func (e Engine) checkRepair(ctx context.Context, snap Snapshot, c Certificate, live *kube.Secret, pods []server) (Finding, error) {
	now, ours := e.Clock.Now(), c.Serving.Chain
	ch := change{servers: pods}
	found := c.Spec.Keys.found(live)
	if pair, err := pki.LoadPair(found.Cert, found.Key); err == nil {
		if pair.Chain.Equal(ours) {
			return Finding{}, nil
		}
		ch.inService = []pki.Certs{pair.Chain}
	}
	for _, pod := range pods {
		// A pod that follows its Secret drops what it serves at our write.
		if pod.answered() && pod.Uses(c.Spec.Secret.Use()) {
			ch.inService = append(ch.inService, pod.chain)
		}
	}
	ch.inService = slices.DeleteFunc(ch.inService, func(chain pki.Certs) bool {
		return !now.Before(chain[0].NotAfter) || chain.Equal(ours) || ours.SafeAfter(chain, c.Serving.Bundle(), now)
	})
	if len(ch.inService) == 0 || c.Spec.Existing == ExistingReplace {
		return Finding{}, nil
	}
	wait, err := e.checkChange(ctx, snap, ch.to(ours, now))
	if wait.Code != CallersUnseen {
		return wait, err
	}
	// Unseen callers get one apply in which the bundle can go first.
	foreign := slices.ContainsFunc(ch.inService, func(chain pki.Certs) bool {
		return chain.IsFor(c.Spec.Names.HostFor(chain)) && ours.LosesAnchor(chain, c.Serving.Bundle(), now)
	})
	return findingIf(foreign && c.Record.Waits == 0, wait), nil
}

// noteWait counts an apply that waited, and fails the one that has waited for a caller too
// often. The count then starts again: the next apply must reach the bundle, which may be what mends this.
func (c *Certificate) noteWait(wait Finding) (failure Finding) {
	if last := c.Record.WaitedFor; last.Name != "" && last != wait.Object {
		// One caller has been mended, and it is now another's turn.
		c.Record.Waits = 0
	}
	c.Record.WaitedFor = wait.Object
	switch c.Record.Waits++; {
	case !wait.Found():
		c.Record.Waits = 0
	case c.Record.Waits >= maxWaits && (wait.Code == CallerWouldRefuse || wait.Code == CallerNeedsName):
		c.Record.Waits = 0
		return c.about(WaitedTooLong, wait)
	}
	return Finding{}
}
