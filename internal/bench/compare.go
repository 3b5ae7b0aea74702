package main

import (
	"context"
	"fmt"
	"log"
	"slices"
	"strconv"
)

// A scale is a number of webhooks, and of running pods for each.
type scale struct{ size, replicas int }

func (s scale) String() string {
	if s.replicas == 0 {
		return strconv.Itoa(s.size)
	}
	return fmt.Sprintf("%d with %d pods each", s.size, s.replicas)
}

type result struct {
	scenario scenario
	stack    stack
	scale
	samples samples
}

// stacksAt has only our stacks at our own sizes, and only with no pods. The floor never has pods.
func (b *bench) stacksAt(at scale) []stack {
	return slices.DeleteFunc(slices.Clone(b.stacks), func(s stack) bool {
		if !slices.Contains(b.sizes, at.size) {
			return !s.isOurs() || at.replicas > 0
		}
		return s == floor && at.replicas > 0
	})
}

// compare measures the stacks at one scale. They take turns within each
// repetition, so that a slow minute of the machine falls on all of them.
func (b *bench) compare(ctx context.Context, at scale) ([]result, error) {
	// Plans come first: a rotation leaves previous CAs in our state, and none in the others'.
	scenarios := slices.DeleteFunc([]scenario{noOpPlan, rotation}, func(s scenario) bool { return !slices.Contains(b.cases, s) })
	if len(scenarios) == 0 {
		return nil, nil
	}
	stacks, trials := b.stacksAt(at), map[stack]*trial{}
	for _, s := range stacks {
		log.Printf("%s at %s: installing", s, at)
		t, err := b.install(ctx, s, at)
		if err != nil {
			return nil, err
		}
		trials[s] = t
	}

	var results []result
	for _, scenario := range scenarios {
		taken := map[stack]samples{}
		for range scenario.runs(b.repetitions) {
			for _, s := range stacks {
				one, err := take(ctx, trials[s], s, scenario)
				if err != nil {
					return results, err
				}
				log.Printf("%s at %s: %s in %.2f s", s, at, scenario, one.wallSeconds())
				taken[s] = append(taken[s], one)
			}
		}
		for _, s := range stacks {
			results = append(results, result{scenario, s, at, taken[s]})
		}
	}
	for _, t := range trials {
		if err := t.deleteServers(ctx); err != nil {
			return results, err
		}
	}
	return results, deleteWebhookConfigurations(ctx, b.cluster)
}

func (b *bench) install(ctx context.Context, s stack, at scale) (*trial, error) {
	t, err := b.newTrialIn(ctx, fmt.Sprintf("%s-%d-%d", s, at.size, at.replicas), string(s), at.size)
	if err != nil {
		return nil, err
	}
	t.replicas = at.replicas
	if s != floor {
		if err := t.createServers(ctx); err != nil {
			return nil, err
		}
	}
	// The hand-made stack owns its webhook configurations. Ours patch those of a chart.
	if s.isOurs() {
		if err := t.createWebhookConfigurations(ctx); err != nil {
			return nil, err
		}
	}
	if _, err = t.applyNext(ctx); err != nil {
		return nil, err
	}
	return t, t.awaitRollouts(ctx)
}

// take refuses the time of a plan of ours that did not ask every pod, and of a rotation that left work undone.
func take(ctx context.Context, t *trial, s stack, scenario scenario) (sample, error) {
	switch {
	case scenario == noOpPlan:
		one, err := t.plan(ctx)
		if pods := t.size * t.replicas; err == nil && s.isOurs() && one.podsAsked() < float64(pods) {
			err = fmt.Errorf("%s: a plan asked %.0f of %d pods", t.namespace, one.podsAsked(), pods)
		}
		return one, err
	case s == floor:
		return t.applyNext(ctx)
	}
	before, err := t.observe(ctx)
	if err != nil {
		return sample{}, err
	}
	one, err := t.applyNext(ctx)
	if err != nil {
		return sample{}, err
	}
	after, err := t.observe(ctx)
	if err != nil {
		return sample{}, err
	}
	for i, now := range after {
		if was := before[i]; now.certificate == was.certificate || now.caBundle == was.caBundle || now.generation == was.generation {
			return sample{}, fmt.Errorf("%s: the rotation missed the Secret, the caBundle or the Deployment of webhook %d", t.namespace, i)
		}
	}
	// The hand-made stack does not wait for its rollouts, which would otherwise run into the next measurement.
	return one, t.awaitRollouts(ctx)
}
