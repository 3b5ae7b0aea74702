package engine

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
)

// Codes of the readiness gate, beside those of the health check. Object is the Service, unless that is said.
const (
	NeverReady         Code = "never-ready"           // Limit, Causes
	ReadinessHidden    Code = "readiness-hidden"      // Permission
	ReadinessUnproven  Code = "readiness-unproven"    // Causes: why a pod gave no answer
	ServiceHasNoPods   Code = "service-has-no-pods"   // It has no selector.
	CallersUnlisted    Code = "callers-unlisted"      // Permission
	PodHasTrouble      Code = "pod-has-trouble"       // Object: the pod, Names: what it says
	PodIsSilent        Code = "pod-is-silent"         // Object: the pod, Err
	DryRunKindUnserved Code = "dry-run-kind-unserved" // Names: the kind and its API version
	DryRunRefused      Code = "dry-run-refused"       // Err
	DryRunHopeless     Code = "dry-run-hopeless"      // Err
)

const (
	// silenceGrace is how long a ready pod may keep its port closed. One with no readiness probe
	// is ready before it listens, and one that listens on its own address alone never answers a port-forward.
	silenceGrace = 20 * time.Second
	// refusalGrace is how long a new role, or a webhook that fills in defaults, may take to come into force.
	refusalGrace = 3 * time.Second
	// A manifest has to pass several dry runs in a row, since the API server takes a moment to act on a new caller.
	dryRuns     = 3
	dryRunPause = 200 * time.Millisecond
)

// ReadySpec says which webhook to wait for. Manifest may be nil.
type ReadySpec struct {
	Service  kube.Ref
	Manifest *kube.Manifest
}

// dryRunner is a [Cluster] that can make dry runs.
type dryRunner interface {
	DryRun(ctx context.Context, m *kube.Manifest, namespace string) (served bool, err error)
}

var _ dryRunner = Live{}

// gate is one wait for a webhook.
type gate struct {
	Engine
	ReadySpec
	silenceGrace time.Duration
	// These are when a pod was first silent, and a dry run first refused for a lasting reason.
	silentSince, refusedSince time.Time
	// unproven is set if the last look saw no certificate, or a silent pod.
	unproven Finding
}

// AwaitReady waits until a pod is ready and the webhook works, and then until
// the API server admits the manifest in a dry run. It writes nothing.
func (e Engine) AwaitReady(ctx context.Context, spec ReadySpec, limit time.Duration) (report Report, err error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	g := &gate{Engine: e, ReadySpec: spec, silenceGrace: min(silenceGrace, limit/2)}
	var lacking []Finding
	callers := e.newFollower(everyCaller(), func(to kube.Destination) bool { return to.Service == spec.Service })
	err = callers.poll(ctx, func() (bool, error) {
		lacks, err := g.look(ctx, callers.snapshot())
		if err == nil && len(lacks) == 0 && spec.Manifest != nil {
			lacks, err = g.rehearse(ctx)
		}
		// A look that the deadline cut short says less than the one before it.
		if len(lacks) > 0 && (ctx.Err() == nil || lacking == nil) {
			lacking = lacks
			e.tell(ctx, Finding{Code: Waiting, Causes: lacking})
		}
		return len(lacks) == 0, err
	})
	switch {
	case err == nil:
		report.warn(findingIf(spec.Manifest == nil, g.unproven))
	case errors.Is(ctx.Err(), context.Canceled):
		err = fail(Finding{Code: Interrupted})
	case errors.Is(err, context.DeadlineExceeded) && ctx.Err() != nil && len(lacking) > 0:
		err = fail(Finding{Code: NeverReady, Object: spec.Service, Limit: limit, Causes: lacking})
	}
	return report, err
}

// look says what keeps the webhook from working. A pod's age is no evidence of that: it may have reloaded.
func (g *gate) look(ctx context.Context, snap Snapshot) ([]Finding, error) {
	secrets := g.readingOnce()
	// Pods take the longest, and cost the least to watch.
	s, err := g.sight(ctx, snap, secrets, g.Service, nil)
	switch {
	case err != nil:
		return nil, err
	case s.podsHidden:
		return nil, fail(Finding{Code: ReadinessHidden, Object: g.Service, Permission: s.hidden[0]})
	case len(s.unreachable()) > 0:
		return append(s.unreachable(), s.trouble()...), nil
	}
	callers, unlisted, err := g.callers(ctx, snap, s.chain.Hosts())
	if err == nil {
		s, err = g.sight(ctx, snap, secrets, g.Service, callers)
	}
	if err != nil {
		return nil, err
	}
	lacks := append(s.serviceIsCalled(), s.unreachable()...)
	if len(callers) == 0 {
		lacks = append(lacks, unlisted...)
	}
	for _, c := range callers {
		lacks = append(lacks, s.refusalBy(c))
	}
	g.unproven = findingIf(s.blind(), Finding{Code: ReadinessUnproven, Object: g.Service}.because(s.whyUnasked()))
	if silent := s.silence(); silent.Found() {
		g.unproven = Finding{Code: ReadinessUnproven, Object: g.Service}.because(silent)
		g.silentSince = sooner(g.silentSince, s.now)
		lacks = append(lacks, findingIf(s.now.Sub(g.silentSince) < g.silenceGrace, silent))
	}
	return found(lacks), nil
}

// callers lists those of the Service, and those by URL to one of hosts. Most webhooks
// have no CRD or APIService, so the permission to list those is not demanded.
func (g *gate) callers(ctx context.Context, snap Snapshot, hosts []string) (callers []caller, unlisted []Finding, err error) {
	for _, kind := range kube.CallerKinds() {
		holders, err := snap.Holders(ctx, kind, "", "")
		switch permission, refused := kube.MissingPermission(err); {
		case refused && kind.IsWebhook():
			return nil, nil, fail(Finding{Code: ReadinessHidden, Object: g.Service, Permission: permission})
		case refused:
			unlisted = append(unlisted, Finding{Code: CallersUnlisted, Object: g.Service, Permission: permission})
		case err != nil:
			return nil, nil, err
		}
		callers = append(callers, slices.DeleteFunc(callersIn(holders), func(c caller) bool {
			return c.Service != g.Service && (c.URL == "" || !slices.Contains(hosts, c.Host()))
		})...)
	}
	return callers, unlisted, nil
}

// rehearse makes the dry runs, and says why one failed.
func (g *gate) rehearse(ctx context.Context) ([]Finding, error) {
	cluster, ok := g.Cluster.(dryRunner)
	if !ok {
		return nil, errors.ErrUnsupported
	}
	for run := range dryRuns {
		if run > 0 {
			if err := g.Clock.Sleep(ctx, dryRunPause); err != nil {
				return nil, err
			}
		}
		served, err := cluster.DryRun(ctx, g.Manifest, g.Service.Namespace)
		if !kube.IsLasting(err) {
			g.refusedSince = time.Time{}
		} else if g.refusedSince = sooner(g.refusedSince, g.Clock.Now()); g.Clock.Now().Sub(g.refusedSince) >= refusalGrace {
			return nil, fail(Finding{Code: DryRunHopeless, Object: g.Service, Err: err})
		}
		switch {
		case err != nil:
			return []Finding{{Code: DryRunRefused, Object: g.Service, Err: err}}, nil //nolint:nilerr // A refusal is the answer, and is waited out.
		case !served:
			return []Finding{{Code: DryRunKindUnserved, Object: g.Service, Names: []string{g.Manifest.Kind, g.Manifest.APIVersion}}}, nil
		}
	}
	return nil, nil
}

// trouble is what the first pod that does not start says of that.
func (s *sighting) trouble() []Finding {
	if i := slices.IndexFunc(s.pods, func(pod kube.Pod) bool { return pod.Trouble != "" }); i >= 0 {
		return []Finding{{Code: PodHasTrouble, Object: s.pods[i].Ref, Names: []string{s.pods[i].Trouble}}}
	}
	return nil
}

// silence is a finding if a ready pod was reached, and does not speak TLS on a called port.
func (s *sighting) silence() Finding {
	for _, c := range s.callers {
		for _, pod := range s.servers[s.queryOf(c)] {
			if pod.Ready && kube.IsPodSilent(pod.unasked.Err) {
				return Finding{Code: PodIsSilent, Object: pod.Ref, Err: pod.unasked.Err}
			}
		}
	}
	return Finding{}
}

// whyUnasked says why a ready pod gave no answer.
func (s *sighting) whyUnasked() Finding {
	for _, c := range s.callers {
		if i := slices.IndexFunc(s.servers[s.queryOf(c)], server.withheld); i >= 0 {
			return s.servers[s.queryOf(c)][i].unasked
		}
	}
	return Finding{Code: ServiceHasNoPods, Object: s.Service}
}
