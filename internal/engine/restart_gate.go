package engine

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
)

// bundleLimit bounds the wait for a bundle that is being patched side by side with a restart.
const bundleLimit = 30 * time.Second

// mountedPair is a pair that restarted pods would load.
type mountedPair struct {
	secret kube.Ref
	keys   Keys
	chain  pki.Certs
	// cas are the certificates under the Secret's other keys.
	cas       pki.Certs
	writtenAt time.Time
}

// awaitSafeRestart is the first rule for a restart. Since the revision was written,
// a chart may have overwritten the Secret or caBundle, even in this very apply.
func (r restartRun) awaitSafeRestart(ctx context.Context, w kube.Workload) error {
	limited, cancel := context.WithTimeout(ctx, bundleLimit)
	defer cancel()
	var obstacle Finding
	err := r.poll(limited, func() (bool, error) {
		next, err := r.checkRestart(ctx, w)
		if obstacle = next; obstacle.Code == CallerWouldRefuse {
			r.tell(ctx, Finding{Code: Waiting}.because(obstacle))
		}
		return obstacle.Code != CallerWouldRefuse, err
	})
	if err == nil || obstacle.Found() && errors.Is(err, context.DeadlineExceeded) {
		return fail(findingIf(obstacle.Found(), Finding{Code: RestartUnsafe}.because(obstacle)))
	}
	return waitError(err, nil, r.limit)
}

// checkRestart finds a pair that restarted pods would load, and a caller would refuse. A routine
// renewal or bridged rotation lists no callers, and what may not be read stands in no restart's way.
func (r restartRun) checkRestart(ctx context.Context, w kube.Workload) (Finding, error) {
	at, timed := r.spec.Revision.Time()
	if !timed {
		return Finding{}, nil
	}
	snap, now := r.Cluster.Snapshot(), r.Clock.Now()
	pods, err := snap.PodsOf(ctx, w)
	if _, refused := kube.MissingPermission(err); err != nil && !refused {
		return Finding{}, err
	}
	pairs, err := r.mountedPairs(ctx, r.spec.Revision, w.Namespace, pods)
	if err != nil {
		return Finding{}, err
	}
	for _, pair := range pairs {
		ours := r.spec.Revision.IsFor(pki.Fingerprint(pair.chain[0]))
		// A revision's time may lie a moment after its write.
		overwritten := !ours && !pair.writtenAt.Before(at.Add(-maxTimeWait))
		if !overwritten && (!ours || r.isRoutine(w, pair, now)) {
			continue
		}
		callers, _, err := allCallers(ctx, snap)
		if err != nil {
			return Finding{}, err
		}
		callers = slices.DeleteFunc(callers, func(c caller) bool { return !pair.chain.IsFor(c.Host()) || c.accepts(pair.chain, now) })
		if overwritten && len(callers) > 0 {
			return Finding{Code: PairForeign, Object: pair.secret, Names: []string{pair.keys.Cert, pair.keys.Key}}, nil
		}
		if obstacle, err := r.workingCaller(ctx, snap, callers, pods); obstacle.Found() || err != nil {
			return obstacle, err
		}
	}
	return Finding{}, nil
}

// isRoutine reports a new leaf that verifies under each CA beside it, for pods that were not seen to serve another than the last.
func (r restartRun) isRoutine(w kube.Workload, pair mountedPair, now time.Time) bool {
	strays := slices.ContainsFunc(slices.Concat(r.seen.of(w.Ref).Served, r.servedBy(w)), func(leaf ServedLeaf) bool {
		return !r.from.IsFor(leaf.Fingerprint) && !r.spec.Revision.IsFor(leaf.Fingerprint)
	})
	return r.event == changed && !r.samePair && !strays && len(pair.chain.Anchors(pair.cas, "", now)) == len(pair.cas)
}

// workingCaller finds one of these callers that accepts what one of these pods answers.
func (e Engine) workingCaller(ctx context.Context, snap Snapshot, callers []caller, pods []kube.Pod) (Finding, error) {
	for _, c := range callers {
		if c.Service.Name == "" {
			continue
		}
		servers, _, err := e.servers(ctx, snap, queryOf(c))
		works := slices.ContainsFunc(servers, func(s server) bool {
			return s.Ready && c.accepts(s.chain, e.Clock.Now()) && slices.ContainsFunc(pods, func(pod kube.Pod) bool { return pod.UID == s.UID })
		})
		if works || err != nil {
			return findingIf(works, c.finding(CallerWouldRefuse)), err
		}
	}
	return Finding{}, nil
}

// mountedPairs reads the Secrets that the pods use. Of one that has the revision's pair, no other counts.
func (e Engine) mountedPairs(ctx context.Context, revision pki.Revision, namespace string, pods []kube.Pod) (pairs []mountedPair, err error) {
	var names []string
	for _, pod := range pods {
		names = append(names, secretsOf(pod)...)
	}
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	for _, name := range names[:min(len(names), maxMounted)] {
		live, err := e.Cluster.Secret(ctx, kube.SecretRef(namespace, name))
		if _, refused := kube.MissingPermission(err); err != nil && !refused {
			return nil, err
		}
		held := pairsIn(live)
		if i := slices.IndexFunc(held, func(p mountedPair) bool { return revision.IsFor(pki.Fingerprint(p.chain[0])) }); i >= 0 {
			held = held[i : i+1]
		}
		pairs = append(pairs, held...)
	}
	return pairs, nil
}

// pairsIn lists the pairs that a server could load from a Secret, which may be nil.
func pairsIn(live *kube.Secret) (pairs []mountedPair) {
	keys := keysOf(live)
	private := slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return !holdsKey(live, key) })
	var cas pki.Certs
	for _, cert := range keys {
		key := slices.IndexFunc(private, func(key string) bool {
			_, err := pki.LoadPair(live.Data[cert], live.Data[key])
			return err == nil
		})
		if key < 0 {
			cas = cas.With(chainAt(live, cert)...)
			continue
		}
		pairs = append(pairs, mountedPair{
			secret: kube.SecretRef(live.Namespace, live.Name), keys: Keys{Cert: cert, Key: private[key]}, chain: chainAt(live, cert), writtenAt: live.WrittenAt(cert),
		})
	}
	for i := range pairs {
		pairs[i].cas = cas
	}
	return pairs
}
