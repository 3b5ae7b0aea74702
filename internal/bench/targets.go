package main

import "fmt"

type bound string

const (
	atLeast bound = "at least"
	atMost  bound = "at most"
)

type target struct {
	name            string
	bound           bound
	limit, measured float64
}

func (t target) met() bool {
	if t.bound == atLeast {
		return t.measured >= t.limit
	}
	return t.measured <= t.limit
}

// Below this many webhooks, a run's time is mostly that of starting processes.
const smallestJudgedSize = 30

// goals are for each of our stacks. Requests are those of a plan for each webhook, beside one for each pod.
var goals = map[stack]struct {
	speedUp      map[scenario]float64
	planRequests float64
}{
	oneResource:   {map[scenario]float64{noOpPlan: 4, rotation: 15}, 7},
	fourResources: {map[scenario]float64{noOpPlan: 1.5, rotation: 3}, 6},
}

// speedUpSize is the number of webhooks at which the speed-ups are judged.
const speedUpSize = 100

// targets leaves out those that this run has no figures for.
func (r report) targets() []target {
	var targets []target
	for _, judge := range []func(result) []target{r.speedUp, planRequests, r.growth, r.aboveFloor} {
		for _, one := range r.results {
			if one.stack.isOurs() && one.size >= smallestJudgedSize {
				targets = append(targets, judge(one)...)
			}
		}
	}
	targets = append(targets, r.gapTargets()...)
	targets = append(targets, r.loads...)
	if d := r.discovery; d != nil {
		targets = append(targets,
			target{"discovery: lists of one kind in a refresh", atMost, 1, greatest(d.plans, sample.listsOfOneKind)},
			target{"discovery: provider's peak MB", atMost, 300, max(d.apply.peakMB(), greatest(d.plans, sample.peakMB))})
	}
	return append(targets, target{"binary, MB", atMost, 35, r.setting.binaryMB})
}

func (r report) speedUp(one result) []target {
	other, ok := r.find(one.scenario, handMade, one.scale)
	if !ok || one.size != speedUpSize {
		return nil
	}
	limit := goals[one.stack].speedUp[one.scenario]
	return []target{{one.label("times faster than hand-made"), atLeast, limit, other.wall() / one.wall()}}
}

func planRequests(one result) []target {
	if one.scenario != noOpPlan {
		return nil
	}
	others := func(s sample) float64 { return s.requestCount() - s.podsAsked() }
	targets := []target{
		{one.label("requests for each webhook"), atMost, goals[one.stack].planRequests, one.perWebhook(others)},
		{one.label("writes"), atMost, 0, greatest(one.samples, sample.writeCount)},
	}
	if one.replicas > 0 {
		perPod := one.perWebhook(sample.podsAsked) / float64(one.replicas)
		targets = append(targets, target{one.label("requests for each pod"), atMost, 1, perPod})
	}
	return targets
}

// growth compares the cost of one webhook with that at the next smaller size.
func (r report) growth(one result) []target {
	var smaller result
	for _, other := range r.results {
		alike := other.scenario == one.scenario && other.stack == one.stack && other.replicas == one.replicas
		if alike && other.size < one.size && other.size > smaller.size {
			smaller = other
		}
	}
	if smaller.size < smallestJudgedSize {
		return nil
	}
	ratio := func(what string, value func(sample) float64) target {
		name := one.label(fmt.Sprintf("%s for each webhook, over that at %d", what, smaller.size))
		return target{name, atMost, 1, one.perWebhook(value) / smaller.perWebhook(value)}
	}
	return []target{
		ratio("provider CPU", sample.providerSeconds), ratio("requests", sample.requestCount),
	}
}

func (r report) aboveFloor(one result) []target {
	// The floor has four resources for each webhook.
	other, ok := r.find(one.scenario, floor, one.scale)
	if !ok || one.stack != fourResources {
		return nil
	}
	return []target{{one.label("times the floor (an aim)"), atMost, 2, one.wall() / other.wall()}}
}

func (r report) find(scenario scenario, s stack, at scale) (result, bool) {
	for _, one := range r.results {
		if one.scenario == scenario && one.stack == s && one.scale == at {
			return one, true
		}
	}
	return result{}, false
}

func (r result) label(figure string) string {
	return fmt.Sprintf("%s, %s at %s: %s", r.stack, r.scenario, r.scale, figure)
}

func (r result) wall() float64 { return median(r.samples, sample.wallSeconds) }

func (r result) perWebhook(value func(sample) float64) float64 {
	return median(r.samples, value) / float64(r.size)
}
