package engine

import (
	"context"
	"slices"
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/clock"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/observe"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/webhook"
)

// served is what a workload's pods serve. It is zero if they mount no pair, or were not looked at.
type served struct {
	webhook.Observation
	// overwritten is set if someone has replaced the pair that the revision is for.
	overwritten bool
	// unlisted is the permission for want of which the pods were not looked at.
	unlisted kube.Permission
}

// observePods looks at the webhooks that these pods serve. A trigger knows no
// Service and no Secret, but the certificates that its pods mount name theirs.
func observePods(
	ctx context.Context, observer observe.Observer, spec RestartSpec, pods []kube.Pod,
) (s served, err error) {
	secrets, err := observer.Mounted(ctx, pods)
	if err != nil {
		return s, err
	}
	query := observe.Query{FindSecret: true, Depth: observe.Thorough}
	query.Secret, s.overwritten = secretOf(spec.Revision, secrets)
	for _, secret := range append([]webhook.Secret{query.Secret}, secrets...) {
		pair, found := secret.Find(func(chain pki.Certs) bool { return len(chain.Hosts()) > 0 })
		if !found {
			continue
		}
		query.Hosts = append(query.Hosts, pair.Chain.Hosts()...)
		for _, name := range pair.Chain.ServicesIn(secret.Ref.Namespace) {
			if service := kube.ServiceRef(secret.Ref.Namespace, name); !slices.Contains(query.Services, service) {
				query.Services = append(query.Services, service)
			}
		}
	}
	if len(query.Hosts) == 0 {
		return served{}, nil
	}
	query.Hosts = append(query.Hosts, spec.Hosts...)
	s.Observation, err = observer.Webhook(ctx, query)
	if s.Secret.Mark() == "" && s.Hidden.Has(webhook.Configurations) {
		// Neither a mark nor a caller ties this Secret to the revision, so it must not block the restart for ever.
		s.overwritten = false
	}
	return s, err
}

// secretOf finds the Secret that a revision is about. It is zero for a bundle's revision.
func secretOf(revision pki.Revision, secrets []webhook.Secret) (secret webhook.Secret, overwritten bool) {
	secret, found := observe.FindPair(secrets, func(chain pki.Certs) bool {
		return revision.IsFor(pki.Fingerprint(chain[0]))
	})
	if found && !secret.Value(secret.Keys.Cert).HasPrivateKey {
		return secret, false
	}
	at, _ := revision.Time()
	for _, candidate := range secrets {
		// Only a copy of the revision's pair is left if a chart has overwritten the pair itself.
		pair, hasPair := candidate.Find(func(chain pki.Certs) bool { return len(chain.Hosts()) > 0 })
		if !hasPair || revision.IsFor(pki.Fingerprint(pair.Chain[0])) {
			continue
		}
		// A revision's time may lie a moment after its write.
		remade := pair.Mark() == "" && !pair.Live.WrittenAt(pair.Keys.Cert).Before(at.Add(-maxTimeWait))
		if remade && !isBesideOurs(pair, secrets) || pair.NotedRevision().SameContent(revision) {
			return pair, true
		}
	}
	return secret, false
}

// isBesideOurs reports whether a Secret of ours has a certificate for the same host. The pair is then a second one,
// such as for metrics, and not what has become of ours.
func isBesideOurs(pair webhook.Secret, secrets []webhook.Secret) bool {
	return slices.ContainsFunc(secrets, func(other webhook.Secret) bool {
		return other.Mark() != "" && slices.ContainsFunc(pair.Chain.Hosts(), other.Chain.IsFor)
	})
}

// has reports whether a pod is known to have the revision's chain: it answered with all of it, or it
// could not start until the Secret was created with it.
func (s served) has(revision pki.Revision, pod kube.Pod) bool {
	for _, e := range s.Pods {
		if e.Pod.UID == pod.UID && e.Answered() {
			lacksIntermediate := e.Answer.SameLeaf(s.Secret.Chain) && len(s.Secret.Chain.Without(e.Answer)) > 0
			return revision.IsFor(pki.Fingerprint(e.Answer[0])) && !lacksIntermediate
		}
	}
	at, _ := revision.Time()
	isFirstPair := len(s.Secret.Chain) > 0 && revision.IsFor(pki.Fingerprint(s.Secret.Chain[0])) &&
		!s.Secret.CreatedAt().Before(at)
	return isFirstPair && pod.Mounts(s.Secret.Ref) && !s.Secret.MayPredate(pod, at)
}

// judgePods fills in what the facts say of the workload's pods, from their age and their answers.
func (e Engine) judgePods(
	ctx context.Context, snap observe.Snapshot, spec RestartSpec, facts *workloadFacts, pods []kube.Pod, answers served,
) {
	at, _ := spec.Revision.Time()
	behind := slices.DeleteFunc(slices.Clone(pods), func(pod kube.Pod) bool { return answers.has(spec.Revision, pod) })
	facts.current = len(pods) > 0 && len(behind) == 0
	facts.old = slices.DeleteFunc(behind, func(pod kube.Pod) bool { return !isOld(ctx, snap, pod, at) })
	facts.stuck = facts.workload.Failed || e.Clock.Now().Sub(restartedAt(facts.workload)) > spec.Patience
	facts.fresh = len(facts.old) == 0 && facts.workload.HasFindablePods() && !at.After(e.Cluster.GuessTime())
}

// restartedAt is when a workload got its stamp, which can be long after the time in that stamp.
func restartedAt(w kube.Workload) time.Time {
	revised, _ := pki.Revision(w.Stamp).Time()
	return clock.Later(revised, w.StampedAt)
}

// lookAtPods is judgePods for a revision that is not new. It asks the pods only if their age alone would restart them.
func (e Engine) lookAtPods(ctx context.Context, snap observe.Snapshot, spec RestartSpec, facts *workloadFacts) error {
	if _, timed := spec.Revision.Time(); !timed {
		return nil
	}
	pods, err := snap.PodsOf(ctx, facts.workload)
	if err != nil {
		return err
	}
	e.judgePods(ctx, snap, spec, facts, pods, served{})
	if len(facts.old) == 0 || !e.Probe {
		return nil
	}
	answers, err := observePods(ctx, e.Observer(snap), spec, pods)
	e.judgePods(ctx, snap, spec, facts, pods, answers)
	return err
}

// isOld judges a pod by age. A trigger does not know which object its revision is about, so
// any that the pod reads, and that was created with the revision, may be what it waited for.
func isOld(ctx context.Context, snap observe.Snapshot, pod kube.Pod, at time.Time) bool {
	if !webhook.MayPredate(pod, at, time.Time{}) {
		return false
	}
	return pod.RanBefore(at) || !slices.ContainsFunc(pod.Used, func(use kube.Use) bool {
		// One that cannot be read has no time, and when in doubt the pod is old.
		created, _ := snap.CreatedAt(ctx, pod.Namespace, use)
		return created.Sub(at) <= maxDrift+time.Second && !webhook.MayPredate(pod, at, created)
	})
}
