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

// maxPlanRequests is for each webhook: its Secret, caller, workload, Service and pods.
const maxPlanRequests = 5

var minSpeedUp = map[scenario]float64{noOpPlan: 2.5, rotation: 3}

// targets leaves out those that this run has no figures for.
func (r report) targets() []target {
	var targets []target
	for _, judge := range []func(result) []target{r.speedUp, planRequests, memory, r.growth, r.aboveFloor} {
		for _, one := range r.results {
			if one.stack == ours && one.size >= smallestJudgedSize {
				targets = append(targets, judge(one)...)
			}
		}
	}
	targets = append(targets, r.gapTargets()...)
	targets = append(targets, r.pods.targets()...)
	targets = append(targets, r.loads...)
	if d := r.discovery; d != nil {
		targets = append(targets,
			target{"discovery: lists of one kind in a refresh", atMost, 1, greatest(d.plans, sample.listsOfOneKind)},
			target{"discovery: lists of one kind in the first apply", atMost, 3, d.apply.listsOfOneKind()},
			target{"discovery: provider's peak MB", atMost, 300, max(d.apply.peakMB(), greatest(d.plans, sample.peakMB))})
	}
	return append(targets, target{"binary, MB", atMost, 35, r.setting.binaryMB})
}

func (r report) speedUp(one result) []target {
	other, ok := r.find(one.scenario, handMade, one.size)
	if !ok {
		return nil
	}
	return []target{{one.label("times faster than hand-made"), atLeast, minSpeedUp[one.scenario], other.wall() / one.wall()}}
}

func planRequests(one result) []target {
	if one.scenario != noOpPlan {
		return nil
	}
	return []target{
		{one.label("requests for each webhook"), atMost, maxPlanRequests, one.perWebhook(sample.requestCount)},
		{one.label("writes"), atMost, 0, greatest(one.samples, sample.writeCount)},
	}
}

func memory(one result) []target {
	if one.size != 100 {
		return nil
	}
	return []target{{one.label("provider's peak MB"), atMost, 100, greatest(one.samples, sample.peakMB)}}
}

// growth compares the cost of one webhook with that at the next smaller size.
func (r report) growth(one result) []target {
	var smaller result
	for _, other := range r.results {
		if other.scenario == one.scenario && other.stack == ours && other.size < one.size && other.size > smaller.size {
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
	return []target{ratio("provider CPU", sample.providerSeconds), ratio("requests", sample.requestCount)}
}

func (r report) aboveFloor(one result) []target {
	other, ok := r.find(one.scenario, floor, one.size)
	if !ok {
		return nil
	}
	return []target{{one.label("times the floor (an aim)"), atMost, 2, one.wall() / other.wall()}}
}

func (r report) find(scenario scenario, s stack, size int) (result, bool) {
	for _, one := range r.results {
		if one.scenario == scenario && one.stack == s && one.size == size {
			return one, true
		}
	}
	return result{}, false
}

func (r result) label(figure string) string {
	return fmt.Sprintf("%s at %d: %s", r.scenario, r.size, figure)
}

func (r result) wall() float64 { return median(r.samples, sample.wallSeconds) }

func (r result) perWebhook(value func(sample) float64) float64 {
	return median(r.samples, value) / float64(r.size)
}
