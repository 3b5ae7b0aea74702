package engine

import (
	"context"
	"slices"
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/observe"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/report"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/webhook"
)

// maxWaits is how many applies in a row may hold a pair back before one fails to say so.
const maxWaits = 3

// observe looks at the certificate's webhook.
func (c Certificate) observe(
	ctx context.Context, observer observe.Observer, secret webhook.Secret, depth observe.Depth,
) (webhook.Observation, error) {
	secret.Earlier = c.earlierPairs(secret)
	hosts := slices.Concat(c.Serving.Chain.Hosts(), c.Hosts())
	query := observe.Query{Secret: secret, Hosts: hosts, Former: c.Record.Left, Depth: depth}
	for _, name := range c.Serving.Services(c.Spec.Names) {
		query.Services = append(query.Services, kube.ServiceRef(c.Spec.Names.Namespace, name))
	}
	return observer.Webhook(ctx, query)
}

// earlierPairs is what the record knows of the pairs that the Secret has held.
func (c Certificate) earlierPairs(secret webhook.Secret) (earlier []webhook.Earlier) {
	for _, previous := range c.Serving.Previous {
		if !previous.Replaced.IsZero() {
			earlier = append(earlier, webhook.Earlier{CA: previous.CA, Until: previous.Replaced})
		}
	}
	if c.interrupted(secret) {
		earlier = append(earlier, webhook.Earlier{Until: c.endOfInterruption(secret)})
	}
	if !secret.Holds(c.Serving.Chain) {
		earlier = append(earlier, webhook.Earlier{Chain: c.Serving.Chain, Until: webhook.Forever})
	}
	return earlier
}

// interrupted reports whether the Secret may have held another pair since we last knew that it had not.
func (c Certificate) interrupted(secret webhook.Secret) bool {
	return !secret.Holds(c.Serving.Chain) || c.Record.Writer != PairWriter{} && c.Record.Writer != writerOf(secret)
}

// endOfInterruption is the time from which a new pod can only have loaded our pair.
func (c Certificate) endOfInterruption(secret webhook.Secret) time.Time {
	if !secret.Holds(c.Serving.Chain) {
		return webhook.Forever
	}
	back := secret.Live.WrittenAt(secret.Keys.Cert, secret.Keys.Key)
	if back.Equal(secret.CreatedAt()) {
		return back
	}
	// A pod from that very second may be from before the write.
	return back.Add(time.Second)
}

// needsGuard reports whether a write of this chain could fail a call. If the certificates alone
// show that it cannot, as in a renewal or a bridged rotation, the cluster need not be looked at.
func (c Certificate) needsGuard(secret webhook.Secret, chain pki.Certs, now time.Time) bool {
	if c.Spec.Existing == ExistingReplace && !secret.Chain.SameLeaf(c.Serving.Chain) {
		return false
	}
	present := secret.Pair.Chain
	return present == nil || !present.Equal(chain) && !chain.SafeAfter(present, c.Serving.Bundle(), now)
}

// Hold is why a pair cannot go into the Secret yet. The zero value holds nothing back.
type Hold struct {
	report.Reason
	// Caller is the one that would refuse it, if we saw one.
	Caller kube.Ref `json:"object,omitzero"`
}

// guardPair asks the guard whether a chain may go into the Secret.
func (c Certificate) guardPair(seen webhook.Observation, next webhook.NextChain, now time.Time) Hold {
	write := webhook.PutPair{Chain: next, KnownCAs: c.Serving.Bundle().With(seen.Secret.CAs...)}
	if c.Record.Waits > 0 && !seen.Secret.Holds(c.Serving.Chain) {
		// A repair gives hidden callers one apply to get our bundle, and then goes ahead.
		write.Delivered = c.Serving.Bundle()
	}
	call, unsafe := seen.Guard(write, now)
	if !unsafe {
		return Hold{}
	}
	return Hold{report.WouldRefuse(call, next, seen.Hidden), call.Caller.Object}
}

// guardRetirements says, by fingerprint, why each previous CA has to stay if those in leaving go.
func (c Certificate) guardRetirements(
	seen webhook.Observation, leaving pki.Certs, now time.Time,
) map[string]report.Reason {
	needed := map[string]report.Reason{}
	for _, previous := range c.Serving.Previous {
		staying := c.Serving.Bundle().Without(leaving.With(previous.CA))
		call, unsafe := seen.Guard(webhook.RemoveCA{CA: previous.CA, Staying: staying, Ours: true}, now)
		if unsafe {
			needed[pki.Fingerprint(previous.CA)] = c.whyNeeded(call, seen)
		}
	}
	return needed
}

func (c Certificate) whyNeeded(call webhook.Call, seen webhook.Observation) report.Reason {
	pod := call.Endpoint.Pod
	if i := slices.IndexFunc(c.Record.Left, pod.Mounts); i >= 0 {
		return report.PodOnOldSecret(pod.Ref, c.Record.Left[i], c.Spec.Secret)
	}
	if call.Evidence == webhook.OldEnough && call.CA == nil {
		return report.PodMayHaveLoadedOther(call.Endpoint)
	}
	return report.NeedsCA(call, seen.Hidden)
}

// countWait counts an apply that held a pair back, and fails the third in a row. The count then
// starts again, because the next apply must reach the bundle, which may be what ends the wait.
func (c *Certificate) countWait(wait Hold) error {
	if last := c.Record.WaitedFor; last.Name != "" && last != wait.Caller {
		// One caller has been repaired, and it is now another's turn.
		c.Record.Waits = 0
	}
	c.Record.WaitedFor = wait.Caller
	c.Record.Waits++
	switch {
	case !wait.Given():
		c.Record.Waits = 0
	case c.Record.Waits >= maxWaits && wait.Reason != report.BundleFirst:
		c.Record.Waits = 0
		return report.WaitedTooLong(c.Spec.Secret, wait.Reason).Err()
	}
	return nil
}
