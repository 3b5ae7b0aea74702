package engine

import (
	"slices"
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/report"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/webhook"
)

const (
	// maxMoves bounds the restarts for pods that go on serving other leaves, as do those that make their own.
	maxMoves = 2
	// mountLag is how long a node may go on giving new pods what a Secret held before.
	mountLag = time.Minute
)

// reload is why pods must load our pair again, so that the revision has to move. The zero value is no reason.
type reload struct {
	report.Reason
	// leaf is the fingerprint of what a pod serves in place of our pair, though the Secret has held no other.
	leaf string
	// byAge is set if the pod could not be asked.
	byAge bool
}

// chainReload has a reason if a leaf stays, and is served with other intermediates.
func chainReload(before, after pki.Certs) reload {
	if after.SameLeaf(before) && !after.Equal(before) {
		return reload{Reason: report.ChainChanged}
	}
	return reload{}
}

// decideReload goes by the Secret as it is before any repair.
func (c Certificate) decideReload(seen webhook.Observation) reload {
	secret := seen.Secret
	interrupted := c.interrupted(secret)
	for _, e := range seen.Pods {
		if !e.Pod.Mounts(secret.Ref) || !e.Pod.Scheduled {
			continue
		}
		servesOther := e.Answered() && !e.Answer.SameLeaf(c.Serving.Chain)
		switch {
		case servesOther && interrupted:
			return reload{Reason: report.PodLoadedOther(e)}
		case servesOther && c.startedSinceRevision(secret, e.Pod) && c.mayMoveFor(seen, e.Answer):
			return reload{Reason: report.PodLoadedOther(e), leaf: pki.Fingerprint(e.Answer[0])}
		case servesOther:
			// An older pod is the trigger's to restart, under the revision as it is.
		case c.loadedOtherCAs(secret, e.Pod):
			return reload{Reason: report.PodLoadedOtherCAs(e.Pod.Ref, secret.Keys.CA)}
		case !e.Answered() && interrupted && secret.MayPredate(e.Pod, c.endOfInterruption(secret)):
			return reload{Reason: report.PodMayHaveLoadedOther(e), byAge: true}
		}
	}
	switch {
	case interrupted && seen.Hidden.Has(webhook.Pods):
		return reload{Reason: report.PodsUnseen(seen.Hidden)}
	case c.findsOtherLeaf(secret) && !seen.AnyAnswered():
		// Pods that read the Secret through the API show only by answering.
		return reload{Reason: report.PodsMayBeForeign(secret.Ref)}
	}
	return reload{}
}

func (c Certificate) findsOtherLeaf(secret webhook.Secret) bool {
	return len(secret.Chain) > 0 && !secret.Chain.SameLeaf(c.Serving.Chain)
}

func (c Certificate) startedSinceRevision(secret webhook.Secret, pod kube.Pod) bool {
	since, _ := c.Revision.Time()
	return !secret.MayPredate(pod, since) || !pod.Restarted.Before(since)
}

// mayMoveFor is false once a restart has been tried against this leaf. That restart may have come
// too soon for the nodes, so a leaf that a caller refuses gets another try later.
func (c Certificate) mayMoveFor(seen webhook.Observation, served pki.Certs) bool {
	if len(c.Record.MovedFor) >= maxMoves {
		return false
	}
	if !slices.Contains(c.Record.MovedFor, pki.Fingerprint(served[0])) {
		return true
	}
	tried, _ := c.Revision.Time()
	now := c.Record.Seen.At
	return now.Sub(tried) >= mountLag && slices.ContainsFunc(seen.Verdicts(now), func(v webhook.Verdict) bool {
		return v.Reason == webhook.ChainRefused && v.Endpoint.Answer.SameLeaf(served)
	})
}

// loadedOtherCAs reports a pod that started while ca.crt held CAs that do not verify our pair.
func (c Certificate) loadedOtherCAs(secret webhook.Secret, pod kube.Pod) bool {
	if !c.findsOtherCAs(secret) {
		return false
	}
	written := secret.Live.WrittenAt(secret.Keys.CA)
	return pod.Running() && (!pod.Created.Before(written) || !pod.Restarted.Before(written))
}

// findsOtherCAs reports that someone else has put CAs in ca.crt, and none of ours.
func (c Certificate) findsOtherCAs(secret webhook.Secret) bool {
	return len(secret.CAs) > 0 && c.Record.Writer != PairWriter{} &&
		!slices.ContainsFunc(secret.CAs, c.Serving.Bundle().Has)
}

// unexpectedLeaves reports on pods that serve another leaf than ours. One that no caller can accept is pending.
func (c Certificate) unexpectedLeaves(seen webhook.Observation, now time.Time) (out report.Report) {
	since, _ := c.Revision.Time()
	reported := pki.Certs{c.Serving.Chain[0]}
	for _, e := range seen.Pods {
		if !e.Serving || !e.Answered() || reported.Has(e.Answer[0]) {
			continue
		}
		reported = append(reported, e.Answer[0])
		remedy := report.RestartHelps
		if !e.Pod.Mounts(c.Spec.Secret) {
			remedy = report.PodMountsOthers(c.Spec.Secret, secretNames(e.Pod))
		} else if !seen.Secret.MayPredate(e.Pod, since) && !c.mayMoveFor(seen, e.Answer) {
			remedy = report.RestartDoesNotHelp
		}
		if err := e.Answer.Verify(e.Answer[:1], c.Spec.Names.HostFor(e.Answer), now); err != nil {
			out.Pend(report.PodServesUnusable(e, err, remedy))
		} else if !c.Record.Seen.Reload.Given() {
			out.Warn(report.PodServesOther(e, c.Spec.Secret, remedy))
		}
	}
	return out
}

func secretNames(pods ...kube.Pod) (names []string) {
	for _, pod := range pods {
		for _, ref := range pod.Secrets() {
			names = append(names, ref.Name)
		}
	}
	return names
}

// pruneHistory removes from the record what no pod can still serve.
// It returns a finding for each expired leaf that a pod is old enough to have.
func (c *Certificate) pruneHistory(seen webhook.Observation) (pending []report.Finding) {
	if seen.Secret.Chain.SameLeaf(c.Serving.Chain) && !c.Record.Seen.Reload.Given() {
		c.Record.Writer = writerOf(seen.Secret)
	}
	servesOther := func(e webhook.Endpoint) bool { return e.Answered() && !e.Answer.SameLeaf(c.Serving.Chain) }
	if seen.AnyAnswered() && !slices.ContainsFunc(seen.Pods, servesOther) {
		c.Record.MovedFor = nil
	}
	// Where the Service is known, only its own pods serve.
	routed := slices.ContainsFunc(seen.Pods, func(e webhook.Endpoint) bool { return e.Serving })
	var kept []EarlierLeaf
	for _, leaf := range c.Record.Earlier {
		i := slices.IndexFunc(seen.Pods, func(e webhook.Endpoint) bool {
			return (e.Serving || !routed && e.Pod.Ready) && !e.Answered() && seen.Secret.MayPredate(e.Pod, leaf.Replaced)
		})
		if c.Record.Seen.At.Before(leaf.End) {
			kept = append(kept, leaf)
		} else if i >= 0 {
			kept, pending = append(kept, leaf), append(pending, report.PodMayServeExpired(seen.Pods[i], leaf.End))
		}
	}
	c.Record.Earlier = kept
	return pending
}
