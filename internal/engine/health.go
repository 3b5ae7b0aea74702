package engine

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
)

// HealthSpec says which webhook to check.
type HealthSpec struct {
	Service, Secret kube.Ref
	Keys            Keys
	MinRemaining    time.Duration
	// HotReload is set if the pods follow their Secret.
	HotReload bool
}

// Health is the result of a check.
type Health struct {
	// Chain is the Secret's. It may be empty.
	Chain    pki.Certs
	Problems []Finding
}

// healthFacts is all that the checks go by.
type healthFacts struct {
	HealthSpec
	now   time.Time
	live  *kube.Secret
	chain pki.Certs
	// callers are those of the Service, and those whose host the Secret's leaf names.
	callers []caller
	// routes has each Service that is called, and the one that was asked about. It is nil for one that is missing.
	routes map[kube.Ref]*kube.Service
	// pods are those behind the Service that was asked about.
	pods []kube.Pod
	// servers has pods with their answers, by the Service and port that are called.
	servers map[podQuery][]server
}

// healthChecks may return zero findings, which are dropped.
var healthChecks = []func(healthFacts) []Finding{
	healthFacts.pairLoads,
	healthFacts.leafIsForService,
	healthFacts.leafLasts,
	healthFacts.serviceIsCalled,
	healthFacts.callersReachService,
	healthFacts.callersTrustChain,
	healthFacts.podIsReady,
	healthFacts.callersTrustPods,
	healthFacts.podsHavePair,
}

// CheckHealth says whether a webhook's Secret, callers and pods agree. It goes by the cluster alone.
func (e Engine) CheckHealth(ctx context.Context, snap Snapshot, spec HealthSpec) (Health, error) {
	if e.Cluster == nil {
		return Health{Problems: []Finding{{Code: ClusterUnknown}}}, nil
	}
	facts, err := e.gatherHealth(ctx, snap, spec)
	if err != nil {
		return Health{}, err
	}
	health := Health{Chain: facts.chain}
	for _, check := range healthChecks {
		health.Problems = append(health.Problems, found(check(facts))...)
	}
	return health, nil
}

func (e Engine) gatherHealth(ctx context.Context, snap Snapshot, spec HealthSpec) (f healthFacts, err error) {
	f = healthFacts{HealthSpec: spec, now: e.Clock.Now(), routes: map[kube.Ref]*kube.Service{}, servers: map[podQuery][]server{}}
	if f.live, err = e.Cluster.Secret(ctx, spec.Secret); err != nil {
		return f, err
	}
	f.chain = spec.Keys.found(f.live).Chain()
	hosts := f.chain.Hosts()
	for _, kind := range kube.CallerKinds() {
		holders, err := snap.Holders(ctx, kind, "", "")
		if err != nil {
			return f, err
		}
		f.callers = append(f.callers, slices.DeleteFunc(callersIn(holders), func(c caller) bool {
			return c.Service != spec.Service && !slices.Contains(hosts, c.Host())
		})...)
	}
	queries := []podQuery{{service: spec.Service}}
	if slices.ContainsFunc(f.callers, f.callsService) {
		queries = nil
	}
	for _, c := range f.callers {
		queries = append(queries, f.queryOf(c))
	}
	for _, q := range queries {
		if err := e.gatherServers(ctx, snap, &f, q); err != nil {
			return f, err
		}
	}
	return f, nil
}

func (f healthFacts) callsService(c caller) bool { return c.Service == f.Service }

// queryOf takes a caller by URL to reach the pods of the Service that was asked about.
func (f healthFacts) queryOf(c caller) podQuery {
	if c.URL != "" {
		return podQuery{service: f.Service}
	}
	return queryOf(c)
}

func (e Engine) gatherServers(ctx context.Context, snap Snapshot, f *healthFacts, q podQuery) error {
	routes, err := snap.Service(ctx, q.service)
	if _, refused := kube.MissingPermission(err); refused && q.service != f.Service {
		// A role need only name the Service that was asked about.
		return nil
	}
	if f.routes[q.service] = routes; err != nil || routes == nil {
		return err
	}
	pods, err := snap.Pods(ctx, q.service.Namespace, routes.Selector)
	if err != nil {
		return err
	}
	if routes.Selector == "" {
		// The Service names no pods, so those that load the Secret stand in.
		pods = slices.DeleteFunc(pods, func(pod kube.Pod) bool { return !pod.Uses(f.Secret.Use()) })
	}
	if q.service == f.Service {
		f.pods = pods
	}
	f.servers[q], err = e.ask(ctx, snap, pods, routes, q)
	return err
}

// onlyByURL reports a webhook that needs neither its Service nor that Service's name.
func (f healthFacts) onlyByURL() bool {
	return len(f.callers) > 0 && !slices.ContainsFunc(f.callers, func(c caller) bool { return c.URL == "" })
}

func (f healthFacts) pairLoads() []Finding {
	if f.live == nil {
		return []Finding{{Code: SecretMissing, Object: f.Secret}}
	}
	found := f.Keys.found(f.live)
	_, err := pki.LoadPair(found.Cert, found.Key)
	return []Finding{findingIf(err != nil, Finding{Code: PairUnloadable, Object: f.Secret, Names: []string{f.Keys.Cert, f.Keys.Key}, Err: err})}
}

func (f healthFacts) leafIsForService() []Finding {
	host := kube.Destination{Service: f.Service}.Host()
	return []Finding{findingIf(len(f.chain) > 0 && !f.chain.IsFor(host) && !f.onlyByURL(), Finding{Code: LeafForOthers, Object: f.Secret, Host: host, Certs: f.chain})}
}

func (f healthFacts) leafLasts() []Finding {
	if len(f.chain) == 0 {
		return nil
	}
	switch leaf := f.chain[0]; {
	case f.now.After(leaf.NotAfter):
		return []Finding{{Code: LeafExpired, Object: f.Secret, At: leaf.NotAfter}}
	case f.now.Before(leaf.NotBefore):
		return []Finding{{Code: LeafNotYetValid, Object: f.Secret, At: leaf.NotBefore}}
	case f.now.Add(f.MinRemaining).After(leaf.NotAfter):
		return []Finding{{Code: LeafEndsSoon, Object: f.Secret, At: leaf.NotAfter}}
	}
	return nil
}

func (f healthFacts) serviceIsCalled() []Finding {
	return []Finding{findingIf(len(f.callers) == 0, Finding{Code: ServiceUncalled, Object: f.Service})}
}

func (f healthFacts) callersReachService() (problems []Finding) {
	for _, ref := range slices.SortedFunc(maps.Keys(f.routes), func(a, b kube.Ref) int { return strings.Compare(a.String(), b.String()) }) {
		problems = append(problems, findingIf(f.routes[ref] == nil && !f.onlyByURL(), Finding{Code: ServiceMissing, Object: ref}))
	}
	for _, c := range f.callers {
		problem, routes := c.finding(PortMissing), f.routes[c.Service]
		problem.Other, problem.Names = c.Service, []string{strconv.Itoa(int(c.Port))}
		problems = append(problems, findingIf(routes != nil && routes.Ports != nil && len(portsToAsk(routes, c.Port)) == 0, problem))
	}
	return problems
}

// callersTrustChain leaves the leaf's own name and dates to the checks above, so that one fault gives one finding.
func (f healthFacts) callersTrustChain() (problems []Finding) {
	current := len(f.chain) > 0 && !f.now.After(f.chain[0].NotAfter) && !f.now.Before(f.chain[0].NotBefore)
	horizon := f.now.Add(f.MinRemaining)
	for _, c := range f.callers {
		problem, bundle := c.finding(""), c.bundle()
		problem.Other, problem.Err = f.Secret, f.chain.Verify(bundle, "", f.now)
		switch {
		case c.Unverified:
		case len(bundle) == 0:
			problem.Code = CallerHasNoCA
		case !current:
		case problem.Err != nil:
			problem.Code = CallerDistrusts
		case !horizon.After(f.chain[0].NotAfter) && f.chain.Verify(bundle, "", horizon) != nil:
			problem.Code = CallerTrustEnds
		}
		problems = append(problems, problem)
	}
	return problems
}

func (f healthFacts) podIsReady() []Finding {
	ready := slices.ContainsFunc(f.pods, func(pod kube.Pod) bool { return pod.Ready })
	return []Finding{findingIf(f.routes[f.Service] != nil && !ready, Finding{Code: NoPodReady, Object: f.Service})}
}

// callersTrustPods leaves a pod that serves the Secret's chain to the checks of that.
func (f healthFacts) callersTrustPods() (problems []Finding) {
	for _, c := range f.callers {
		others := slices.DeleteFunc(slices.Clone(f.servers[f.queryOf(c)]), func(s server) bool { return s.chain.Equal(f.chain) })
		problems = append(problems, findingIf(len(c.bundle()) > 0, c.refusal(others, f.now)))
	}
	return problems
}

// podsHavePair gives one finding for each pod: by its answer if it gave one, or else by its age.
func (f healthFacts) podsHavePair() (problems []Finding) {
	judged := map[string]bool{}
	for _, q := range slices.SortedFunc(maps.Keys(f.servers), podQuery.compare) {
		for _, s := range f.servers[q] {
			if !judged[s.UID] && (q.service == f.Service || s.mounts(f.Secret)) {
				problems, judged[s.UID] = append(problems, f.podProblem(s)), true
			}
		}
	}
	return problems
}

func (f healthFacts) podProblem(s server) Finding {
	if s.answered() {
		end := s.chain[0].NotAfter
		return findingIf(!s.chain.SameLeaf(f.chain) && f.now.Before(end) && f.now.Add(f.MinRemaining).After(end), s.finding(PodLeafEndsSoon))
	}
	if f.HotReload || len(f.chain) == 0 || !s.Running() || s.unasked.Code == PodNotSampled {
		return Finding{}
	}
	problem := s.finding(PodPredatesPair)
	_, problem.At = f.Keys.revisionOf(f.live, pki.Fingerprint(f.chain[0]))
	if mark := markOn(f.live); mark != "" && !strings.HasPrefix(mark, adoptedPrefix) && f.live.Writer(f.Keys.Cert) != kube.FieldManager {
		// We wrote this pair, and someone else has written it again.
		problem.At = later(problem.At, f.live.WrittenAt(f.Keys.Cert))
	}
	problem.Other = f.Secret
	return findingIf(mayPredate(s.Pod, problem.At, bornAt(f.live)), problem)
}
