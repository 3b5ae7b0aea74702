package inspect

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/clock"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/observe"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/report"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/webhook"
)

const (
	// silenceGrace is how long every ready pod may keep its port closed. One with no readiness probe
	// is ready before it listens, and one that listens on its own address alone never answers a port-forward.
	silenceGrace = 20 * time.Second
	// refusalGrace is how long a new role, or a webhook that fills in defaults, may take to come into force.
	refusalGrace = 3 * time.Second
	// A manifest has to pass several dry runs in a row, since the API server takes a moment to act on a new caller.
	dryRuns     = 3
	dryRunPause = 200 * time.Millisecond
)

// Gate waits for a webhook to work. It writes nothing.
type Gate struct {
	Service kube.Ref
	// Manifest, if set, has to pass a dry run too.
	Manifest *kube.Manifest
	DryRun   func(ctx context.Context, m *kube.Manifest, namespace string) (served bool, err error)

	Clock clock.Clock
	// Observer returns one with a new snapshot.
	Observer func() observe.Observer
	Progress func(context.Context, report.Finding)
}

// wait is one wait at a gate.
type wait struct {
	Gate
	silenceGrace time.Duration
	// silentPod has kept its port closed since silentSince.
	silentPod   string
	silentSince time.Time
	// refusedSince is when a dry run was first refused for a lasting reason.
	refusedSince time.Time
	// warnings are from the last look.
	warnings []report.Finding
}

// Await returns once no caller is broken and the API server admits the manifest in a dry run.
func (g Gate) Await(ctx context.Context, limit time.Duration) (warnings []report.Finding, err error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	w := &wait{Gate: g, silenceGrace: min(silenceGrace, limit/2)}
	var lacking []report.Finding
	err = clock.Poll(ctx, g.Clock, func() (bool, error) {
		lacks, err := w.look(ctx, g.Observer())
		if err == nil && len(lacks) == 0 && g.Manifest != nil {
			lacks, err = w.rehearse(ctx)
		}
		// A look that the deadline cut short says less than the one before it.
		if len(lacks) > 0 && (ctx.Err() == nil || lacking == nil) {
			lacking = report.Distinct(lacks)
			g.Progress(ctx, report.Waiting(lacking...))
		}
		return len(lacks) == 0, err
	})
	switch {
	case err == nil:
		return w.warnings, nil
	case errors.Is(ctx.Err(), context.Canceled):
		return nil, report.Interrupted().Err()
	case errors.Is(err, context.DeadlineExceeded) && len(lacking) > 0:
		return nil, report.NeverReady(limit, lacking).Err()
	}
	return nil, err
}

// look says what keeps the webhook from working.
func (w *wait) look(ctx context.Context, observer observe.Observer) ([]report.Finding, error) {
	// Pods take the longest, and cost the least to watch, so callers are not listed until one is ready.
	withoutAsking := observer
	withoutAsking.Probe = false
	query := observe.Query{Services: []kube.Ref{w.Service}, Callers: []webhook.Caller{}, FindSecret: true}
	seen, err := withoutAsking.Webhook(ctx, query)
	if err != nil {
		return nil, err
	}
	if lacks := w.faults(seen); len(lacks) > 0 {
		// A pod that becomes ready again has a new server, which gets a new grace.
		w.silentPod = ""
		return lacks, nil
	}

	query.Callers, query.Hosts = nil, seen.Secret.Chain.Hosts()
	if seen, err = observer.Webhook(ctx, query); err != nil {
		return nil, err
	}
	seen.Callers = slices.DeleteFunc(seen.Callers, func(c webhook.Caller) bool {
		return c.URL == "" && c.Service != w.Service
	})
	if refusal, hidden := seen.Hidden.Of(webhook.Services, webhook.Pods, webhook.Configurations); hidden {
		return nil, report.ReadinessHidden(w.Service, refusal.Permission).Err()
	}
	if len(seen.SeenCallers()) == 0 {
		return uncalled(w.Service, seen.Hidden), nil
	}
	return append(w.faults(seen), w.doubts(seen)...), nil
}

func uncalled(service kube.Ref, hidden webhook.Hidden) []report.Finding {
	lacks := []report.Finding{report.ServiceUncalled(service)}
	for _, refusal := range hidden {
		if refusal.Part == webhook.OtherCallers {
			lacks = append(lacks, report.CallersUnlisted(refusal.Permission))
		}
	}
	return lacks
}

// faults words the broken verdicts, with what a pod that does not start says of that.
func (w *wait) faults(seen webhook.Observation) (lacks []report.Finding) {
	for _, v := range seen.Verdicts(w.Clock.Now()) {
		if !v.Broken() {
			continue
		}
		lacks = append(lacks, faultOf(seen, v)...)
		i := slices.IndexFunc(v.Caller.Endpoints, func(e webhook.Endpoint) bool { return e.Pod.Trouble != "" })
		if v.Reason == webhook.NoEndpoint && i >= 0 {
			lacks = append(lacks, report.PodHasTrouble(v.Caller.Endpoints[i].Pod))
		}
	}
	return lacks
}

// doubts turns unknown verdicts into warnings. It returns a pod that may yet begin to listen.
func (w *wait) doubts(seen webhook.Observation) (lacks []report.Finding) {
	now, silent := w.Clock.Now(), ""
	w.warnings = headless(seen.Callers)
	for _, v := range seen.Verdicts(now) {
		// For a caller by URL, the Service's pods stand in.
		if !v.Unknown() || v.Caller.Route == webhook.ByURL {
			continue
		}
		if w.Manifest == nil {
			w.warnings = append(w.warnings, report.ReadinessUnproven(w.Service, report.WhyUnknown(v)))
		}
		if v.Reason == webhook.AllClosed {
			silent, lacks = v.Endpoint.Pod.UID, []report.Finding{report.PodIsSilent(v.Endpoint)}
		}
	}
	if silent != w.silentPod {
		w.silentPod, w.silentSince = silent, now
	}
	if now.Sub(w.silentSince) >= w.silenceGrace {
		return nil
	}
	return lacks
}

// rehearse makes the dry runs, and says why one failed.
func (w *wait) rehearse(ctx context.Context) ([]report.Finding, error) {
	for run := range dryRuns {
		if run > 0 {
			if err := w.Clock.Sleep(ctx, dryRunPause); err != nil {
				return nil, err
			}
		}
		served, refusal := w.DryRun(ctx, w.Manifest, w.Service.Namespace)
		now := w.Clock.Now()
		w.refusedSince = clock.Sooner(w.refusedSince, now)
		if !kube.IsLasting(refusal) {
			w.refusedSince = time.Time{}
		} else if now.Sub(w.refusedSince) >= refusalGrace {
			return nil, report.DryRunHopeless(refusal).Err()
		}
		switch {
		case refusal != nil:
			return []report.Finding{report.DryRunRefused(refusal)}, nil
		case !served:
			return []report.Finding{report.DryRunKindUnserved(w.Manifest)}, nil
		}
	}
	return nil, nil
}
