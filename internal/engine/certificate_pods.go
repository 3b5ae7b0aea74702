package engine

import (
	"context"
	"slices"
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
)

const (
	// maxMoves bounds the restarts for pods that go on serving other leaves, as do those that make their own.
	maxMoves = 2
	// maxServices bounds the Services of one leaf whose pods are asked.
	maxServices = 16
	// maxEarlier bounds the earlier leaves that are remembered.
	maxEarlier = 8
)

// podView is the pods that may serve a certificate's pair.
type podView struct {
	servers []server
	// unseen is set if the pods that mount the Secret may not be listed.
	unseen Finding
}

// viewPods asks the pods behind the Services. For [everyPod] it adds those that
// only mount the Secret, or one that we wrote under an earlier name.
func (e Engine) viewPods(ctx context.Context, snap Snapshot, c Certificate, scope scope) (view podView, err error) {
	unknown, services := Finding{Code: PodNotBehindService}, c.Serving.Services(c.Spec.Names)
	for i, name := range services[:min(len(services), maxServices)] {
		servers, why, err := e.servers(ctx, snap, podQuery{service: kube.ServiceRef(c.Spec.Names.Namespace, name), scope: scope})
		if err != nil {
			return view, err
		}
		if i == 0 && why.Found() {
			unknown = why
		}
		// A further Service may lead to pods with a certificate of their own.
		view.servers = append(view.servers, slices.DeleteFunc(servers, func(s server) bool { return i > 0 && !s.mounts(c.Spec.Secret) })...)
	}
	if scope == sample {
		return view, nil
	}
	listed := map[string]bool{}
	for _, s := range view.servers {
		listed[s.UID] = true
	}
	for _, secret := range slices.Concat([]kube.Ref{c.Spec.Secret}, c.Record.Left) {
		pods, err := snap.Pods(ctx, secret.Namespace, "")
		if permission, refused := kube.MissingPermission(err); refused {
			view.unseen = Finding{Code: PodsUnseen, Permission: permission}
		} else if err != nil {
			return view, err
		}
		for _, pod := range pods {
			if pod.Uses(secret.Use()) && !listed[pod.UID] {
				view.servers, listed[pod.UID] = append(view.servers, server{Pod: pod, unasked: unknown}), true
			}
		}
	}
	return view, nil
}

func (v podView) anyAnswered() bool { return slices.ContainsFunc(v.servers, server.answered) }

func (s server) mounts(secret kube.Ref) bool {
	return s.Namespace == secret.Namespace && s.Uses(secret.Use())
}

// interrupted reports whether the Secret may have held another pair since we last knew that it had not.
func (c Certificate) interrupted(live *kube.Secret) bool {
	found := c.Spec.Keys.found(live)
	return !c.Serving.HeldBy(found.Cert, found.Key) || c.Record.Writer != PairWriter{} && c.Record.Writer != c.writerOf(live)
}

// decideReload says why pods must load our pair again, so that the revision has to move.
// live is the Secret before any repair.
func (c Certificate) decideReload(live *kube.Secret, view podView) Finding {
	entered, _ := c.Revision.Time()
	interrupted, content := c.interrupted(live), c.contentOf(live)
	for _, s := range view.servers {
		switch {
		case !s.mounts(c.Spec.Secret) || !s.Scheduled:
		case s.answered() && !s.chain.SameLeaf(c.Serving.Chain):
			// An older pod is the trigger's to restart, under the revision as it is.
			loadedSince := !mayPredate(s.Pod, entered, bornAt(live)) || !s.Restarted.Before(entered)
			if interrupted || loadedSince && c.mayMoveFor(s.chain) {
				return s.finding(PodLoadedOther)
			}
		case c.loadedOtherCAs(live, s.Pod):
			return Finding{Code: PodLoadedOtherCAs, Object: s.Ref, Entry: c.Spec.Keys.CA}
		case !s.answered() && interrupted && c.mayHaveLoadedOther(live, s.Pod):
			return s.finding(PodMayHaveLoadedOther)
		}
	}
	if interrupted && view.unseen.Found() {
		return view.unseen
	}
	// Pods that read the Secret through the API show only by answering.
	return findingIf(content == otherLeaf && !view.anyAnswered(), c.about(PodsMayBeForeign))
}

// mayMoveFor is false once restarting has been tried against this leaf.
func (c Certificate) mayMoveFor(served pki.Certs) bool {
	return len(c.Record.MovedFor) < maxMoves && !slices.Contains(c.Record.MovedFor, pki.Fingerprint(served[0]))
}

// mayHaveLoadedOther judges a pod by age, after an interruption.
func (c Certificate) mayHaveLoadedOther(live *kube.Secret, pod kube.Pod) bool {
	switch found := c.Spec.Keys.found(live); {
	case c.Serving.HeldBy(found.Cert, found.Key):
		// Someone has put it back. A pod from that very second may be from before.
		back := live.WrittenAt(c.Spec.Keys.Cert, c.Spec.Keys.Key)
		if back.Equal(bornAt(live)) {
			return mayPredate(pod, back, back)
		}
		return !pod.Created.After(back)
	case c.contentOf(live) == otherLeaf:
		return true
	}
	// There is no pair to load, so only a pod that runs can hold one.
	return pod.Running()
}

// loadedOtherCAs reports a pod that started while ca.crt held CAs that do not verify our pair.
func (c Certificate) loadedOtherCAs(live *kube.Secret, pod kube.Pod) bool {
	if !c.hasOtherCAs(live) {
		return false
	}
	written := live.WrittenAt(c.Spec.Keys.CA)
	return pod.Running() && (!pod.Created.Before(written) || !pod.Restarted.Before(written))
}

// hasOtherCAs reports that someone else has put CAs in ca.crt, and none of ours.
func (c Certificate) hasOtherCAs(live *kube.Secret) bool {
	cas, _ := pki.LoadCerts(c.Spec.Keys.found(live).CA)
	return len(cas) > 0 && c.Record.Writer != PairWriter{} && !slices.ContainsFunc(cas, c.Serving.Bundle().Has)
}

// needs says, by fingerprint, why each previous CA may still be needed if the CAs in leaving go.
func (c Certificate) needs(live *kube.Secret, view podView, leaving pki.Certs, now time.Time) map[string]Finding {
	doubt := view.unseen
	if c.contentOf(live) == otherLeaf {
		doubt = c.about(PodsMayBeForeign)
	}
	needed := map[string]Finding{}
	for _, previous := range c.Serving.Previous {
		need := doubt
		for i := 0; i < len(view.servers) && !need.Found(); i++ {
			need = c.needOf(view.servers[i], previous, leaving, live, view, now)
		}
		if need.Found() {
			needed[pki.Fingerprint(previous.CA)] = need
		}
	}
	return needed
}

// needOf says why one pod may need a previous CA.
func (c Certificate) needOf(s server, previous pki.Previous, leaving pki.Certs, live *kube.Secret, view podView, now time.Time) Finding {
	if s.answered() && (s.chain.Verify(pki.Certs{previous.CA}, "", now) != nil || s.chain.Verify(c.Serving.Bundle().Without(leaving), "", now) == nil) {
		return Finding{}
	}
	switch left := slices.IndexFunc(c.Record.Left, s.mounts); {
	case left >= 0 && s.Running():
		return Finding{Code: PodOnOldSecret, Object: s.Ref, Other: c.Record.Left[left], Names: []string{c.Spec.Secret.Name}}
	case s.answered():
		return s.finding(PodServesUnderCA)
	case mayPredate(s.Pod, previous.Replaced, bornAt(live)):
		return s.finding(PodIsOld)
	case c.interrupted(live) && s.mounts(c.Spec.Secret) && c.mayHaveLoadedOther(live, s.Pod):
		return s.finding(PodMayHaveLoadedOther)
	}
	// Its mount may be stale, and in a moment it can be asked.
	starting := s.Scheduled && !s.Ready && s.Restarts == 0 && (s.unasked.Code == PodNotRunning || s.unasked.Code == ProbeFailed)
	return findingIf(starting && view.anyAnswered(), Finding{Code: PodIsStarting, Object: s.Ref})
}

// strays reports on ready pods that serve another leaf than ours. One that no caller can accept is pending.
func (c Certificate) strays(live *kube.Secret, view podView, now time.Time) (report Report) {
	entered, _ := c.Revision.Time()
	reported := map[string]bool{}
	for _, s := range view.servers {
		if !s.Ready || !s.answered() || s.chain.SameLeaf(c.Serving.Chain) || reported[pki.Fingerprint(s.chain[0])] {
			continue
		}
		reported[pki.Fingerprint(s.chain[0])] = true
		remedy := Finding{Code: RestartHelps}
		switch {
		case !s.mounts(c.Spec.Secret):
			remedy = Finding{Code: PodMountsOthers, Other: c.Spec.Secret, Names: secretsOf(s.Pod)}
		case !mayPredate(s.Pod, entered, bornAt(live)) && !c.mayMoveFor(s.chain):
			remedy.Code = RestartDoesNotHelp
		}
		f := s.finding(PodServesOther).because(remedy)
		f.Other, f.Err = c.Spec.Secret, s.chain.Verify(s.chain[:1], c.Spec.Names.HostFor(s.chain), now)
		switch {
		case f.Err != nil:
			f.Code = PodServesUnusable
			report.pend(f)
		case !c.Record.Seen.Reload.Found():
			report.warn(f)
		}
	}
	return report
}

func secretsOf(pod kube.Pod) (names []string) {
	for _, use := range pod.Used {
		if use.IsSecret() && !slices.Contains(names, use.Name) {
			names = append(names, use.Name)
		}
	}
	return names
}

func (l EarlierLeaf) expired(now time.Time) bool { return !now.Before(l.End) }

// expiredUnder finds a ready pod that gave no answer, and whose age allows that it serves this leaf.
func (l EarlierLeaf) expiredUnder(live *kube.Secret, view podView) Finding {
	// Where the Service is known, only its own pods serve.
	known := slices.ContainsFunc(view.servers, func(s server) bool { return s.unasked.Code != PodNotBehindService })
	for _, s := range view.servers {
		if s.Ready && !s.answered() && (!known || s.unasked.Code != PodNotBehindService) && mayPredate(s.Pod, l.Replaced, bornAt(live)) {
			f := s.finding(PodMayServeExpired)
			f.At = l.End
			return f
		}
	}
	return Finding{}
}
