package engine

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/observe"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/report"
)

// Target chooses holders of one kind: by Name, by Selector, or else all.
type Target struct {
	Kind                      *kube.HolderKind
	Namespace, Name, Selector string
	// Webhooks limits it to these entries.
	Webhooks []string
	Pin      kube.Pin
	// Key and Labels are a ConfigMap's or a Secret's.
	Key    string
	Labels map[string]string
}

func (t Target) isCaller() bool { return !t.Kind.IsStore() }

// allTargets adds discovery where the configuration asks for it.
func (s BundleSpec) allTargets() []Target {
	if !s.limitsCallers() || slices.ContainsFunc(s.Targets, Target.isCaller) {
		return s.Targets
	}
	// A Service says nothing about ConfigMaps, so beside those alone it can only ask for discovery.
	return slices.Concat(s.Targets, everyCaller())
}

// everyCaller is one target for each kind of caller.
func everyCaller() (targets []Target) {
	for _, kind := range kube.CallerKinds() {
		targets = append(targets, Target{Kind: kind})
	}
	return targets
}

func place(object kube.Ref, entry string) report.Place {
	return report.Place{Object: object, Entry: entry}
}

// survey is what a bundle's targets match in the cluster.
type survey struct {
	spec BundleSpec
	// called is what each entry called at the last apply.
	called map[report.Place]kube.Destination
	// matches is in the order of patching.
	matches []kube.Match
	// missing is what the targets need and the cluster lacks. It is empty if that is allowed.
	missing []report.Finding
	// refused is what was named and cannot take a bundle.
	refused []report.Finding
	// notes are what was passed over, and what now calls somewhere else.
	notes []report.Finding
	// unverified is set if a caller was passed over because it takes no bundle.
	unverified bool
}

func (e Engine) survey(ctx context.Context, snap observe.Snapshot, spec BundleSpec, routes []Route) (survey, error) {
	s := survey{spec: spec, called: map[report.Place]kube.Destination{}}
	for _, route := range routes {
		s.called[place(route.Object, route.Entry)] = route.To
	}
	for _, target := range spec.allTargets() {
		if target.Name != "" {
			holder, err := snap.Holder(ctx, target.Kind, target.Namespace, target.Name)
			if err != nil {
				return s, err
			}
			s.addNamed(target, holder)
			continue
		}
		holders, err := snap.Holders(ctx, target.Kind, target.Namespace, target.Selector)
		if err != nil {
			return s, err
		}
		for _, holder := range holders {
			s.add(kube.Match{Holder: holder, Entries: s.choose(target, holder)})
		}
	}
	slices.SortFunc(s.matches, func(a, b kube.Match) int {
		return cmp.Or(kube.ComparePatchOrder(a.Type, b.Type), cmp.Compare(a.String(), b.String()))
	})
	if len(s.missing)+len(s.refused) == 0 {
		s.missing = s.unmet()
	}
	if spec.AllowMissing {
		s.missing = nil
		// No apply could create a ConfigMap in a namespace that is not there.
		s.matches = slices.DeleteFunc(s.matches, func(m kube.Match) bool {
			return m.Absent && e.Cluster.LacksNamespace(ctx, m.Namespace)
		})
	}
	return s, nil
}

// unmet has a finding if nothing matches, not even a caller that takes no bundle.
// A ConfigMap, which always does, cannot stand in for a webhook.
func (s survey) unmet() []report.Finding {
	targets := s.spec.allTargets()
	callers := slices.ContainsFunc(targets, Target.isCaller)
	if s.unverified || slices.ContainsFunc(s.matches, func(m kube.Match) bool { return !callers || !m.Type.IsStore() }) {
		return nil
	}
	var searches []report.Search
	for _, t := range targets {
		if t.Name == "" && t.isCaller() == callers {
			searches = append(searches, report.Search{Kind: t.Kind.String(), Selector: t.Selector})
		}
	}
	return []report.Finding{report.NothingMatches(searches, s.spec.Service, s.spec.Hosts)}
}

func (s *survey) addNamed(target Target, holder *kube.Holder) {
	ref := target.Kind.Ref(target.Namespace, target.Name)
	absent := holder == nil
	if absent && target.isCaller() {
		s.missing = append(s.missing, report.ObjectMissing(ref))
		return
	}
	if absent {
		holder = &kube.Holder{Ref: ref, Type: target.Kind}
	}
	refused := len(s.refused)
	entries := s.choose(target, *holder)
	s.add(kube.Match{Holder: *holder, Entries: entries, Absent: absent})
	for _, name := range target.Webhooks {
		if !slices.ContainsFunc(holder.Slots, func(slot kube.Slot) bool { return slot.Name == name }) {
			s.missing = append(s.missing, report.EntryMissing(ref, name))
		}
	}
	switch {
	case len(entries) > 0 || len(s.refused) > refused:
	case len(holder.Slots) == 0:
		s.missing = append(s.missing, report.TargetCallsNothing(ref))
	case s.spec.limitsCallers():
		s.missing = append(s.missing, report.TargetCallsOthers(ref, s.spec.Service, s.spec.Hosts))
	}
}

// wants reports whether the bundle is for callers of this destination.
func (s BundleSpec) wants(to kube.Destination) bool {
	return !s.limitsCallers() || to.URL == "" && to.Service == s.Service || slices.Contains(s.Hosts, to.Host())
}

func (s BundleSpec) limitsCallers() bool { return s.Service.Name != "" || s.Hosts != nil }

func (s *survey) choose(target Target, holder kube.Holder) []kube.Entry {
	if !target.isCaller() {
		// A certificate's Secret has its own ca.crt, and the two would take turns at it.
		if isPrivateKey(holder.Data[target.Key]) || holder.Meta.Annotations[kube.RevisionAnnotation] != "" {
			s.refused = append(s.refused, report.TargetHoldsKey(place(holder.Ref, target.Key)))
			return nil
		}
		return []kube.Entry{{Slot: holder.Key(target.Key)}}
	}
	var entries []kube.Entry
	for _, slot := range holder.Slots {
		if len(target.Webhooks) > 0 && !slices.Contains(target.Webhooks, slot.Name) {
			continue
		}
		called, known := s.called[place(holder.Ref, slot.Name)]
		rerouted := known && called != slot.Destination && s.spec.wants(called)
		if rerouted && !target.Pin.Routes() {
			s.notes = append(s.notes, report.TargetRerouted(place(holder.Ref, slot.Name), called, slot.Destination))
		}
		// insecureSkipTLSVerify is left alone: clearing it would break its owner's next apply.
		switch {
		case !s.spec.wants(slot.Destination) && (!rerouted || !target.Pin.Routes()):
		case slot.Unverified && target.Name != "":
			s.refused = append(s.refused, report.TargetUnverified(holder.Ref))
		case slot.Unverified:
			s.notes, s.unverified = append(s.notes, report.TargetUnverified(holder.Ref)), true
		default:
			entries = append(entries, kube.Entry{Slot: slot, Pin: target.Pin})
		}
	}
	return entries
}

// staleVersion makes any write a conflict, and so leads to a fresh read.
const staleVersion = "1"

// add merges the entries of targets that overlap. Where their pins do, the later one wins.
func (s *survey) add(more kube.Match) {
	if len(more.Entries) == 0 {
		return
	}
	i := slices.IndexFunc(s.matches, func(m kube.Match) bool { return m.Ref == more.Ref })
	if i < 0 {
		s.matches = append(s.matches, more)
		return
	}
	match := &s.matches[i]
	if match.Meta.ResourceVersion != more.Meta.ResourceVersion {
		// It changed between two reads, so the entries' positions may disagree.
		match.Meta.ResourceVersion = staleVersion
	}
	for _, entry := range more.Entries {
		j := slices.IndexFunc(match.Entries, func(e kube.Entry) bool { return e.Name == entry.Name })
		if j < 0 {
			match.Entries = append(match.Entries, entry)
			continue
		}
		merged := kube.Pin{}
		maps.Copy(merged, match.Entries[j].Pin)
		maps.Copy(merged, entry.Pin)
		match.Entries[j].Pin = merged
	}
}

// labelled gives a ConfigMap or Secret its labels, if it is ours or is about to be. former is the last apply's targets.
func (s survey) labelled(match kube.Match, owner string, former []Target) kube.Match {
	labelsIn := func(targets []Target) map[string]string {
		labels := map[string]string{}
		for _, target := range targets {
			if target.Kind.Ref(target.Namespace, target.Name) == match.Ref {
				maps.Copy(labels, target.Labels)
			}
		}
		return labels
	}
	if match.Type.IsStore() && (match.Absent || match.Owner() == owner) {
		match.Labels, match.FormerLabels = labelsIn(s.spec.Targets), labelsIn(former)
	}
	return match
}

func (s survey) matched() (refs []kube.Ref) {
	for _, match := range s.matches {
		if !match.Absent {
			refs = append(refs, match.Ref)
		}
	}
	return refs
}

// routes is what each entry calls, or will call once its pin is restored.
func (s survey) routes() (routes []Route) {
	for _, match := range s.matches {
		for _, entry := range match.Entries {
			route := Route{Object: match.Ref, Entry: entry.Name, To: entry.Destination}
			switch {
			case match.Type.IsStore():
			case !slices.Contains(entry.Drift(), "clientConfig"):
				routes = append(routes, route)
			case s.spec.Hosts != nil && s.called[place(match.Ref, entry.Name)] != kube.Destination{}:
				route.To = s.called[place(match.Ref, entry.Name)]
				routes = append(routes, route)
			case s.spec.Service.Name != "":
				route.To = kube.Destination{Service: s.spec.Service}
				routes = append(routes, route)
			}
		}
	}
	return routes
}

// mergeRoutes adds the routes of entries that known lacks.
func mergeRoutes(known, more []Route) []Route {
	places := map[report.Place]bool{}
	return slices.DeleteFunc(slices.Concat(known, more), func(route Route) bool {
		at := place(route.Object, route.Entry)
		repeated := places[at]
		places[at] = true
		return repeated
	})
}

func (s survey) observation(want pki.Certs) (seen BundleObservation) {
	for _, match := range s.matches {
		for _, entry := range match.Entries {
			d := pki.Compare(entry.Bundle, want)
			seen.Lacking = seen.Lacking || len(d.Missing) > 0
			seen.Extra = append(seen.Extra, d.Extra.Fingerprints()...)
		}
	}
	seen.Extra = sortedSet(seen.Extra)
	return seen
}

// warnings tells of what was passed over, and of other writers that will undo our
// work. expected says whether a bundle that lacks our CAs is what an apply should find there.
func (s survey) warnings(want pki.Certs, expected func(live pki.Certs) bool) []report.Finding {
	warnings := slices.Concat(s.notes, s.injectors())
	for _, match := range s.matches {
		rivalsOf := match.Rivals()
		for _, entry := range match.Entries {
			if live, _ := pki.LoadCerts(entry.Bundle); len(want.Without(live)) == 0 || len(live) > 0 && expected(live) {
				continue
			}
			if rivals := rivalsOf(entry.Slot); len(rivals) > 0 {
				warnings = append(warnings, report.RivalWrites(place(match.Ref, entry.Name), rivals))
			}
		}
	}
	return warnings
}

// injectors warns of each target whose bundle a controller is asked to write.
func (s survey) injectors() (warnings []report.Finding) {
	for _, match := range s.matches {
		if annotation := match.Injector(); annotation != "" {
			warnings = append(warnings, report.InjectorWrites(match.Ref, annotation))
		}
	}
	return warnings
}
