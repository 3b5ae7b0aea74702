package main

import (
	"context"
	"fmt"
	"log"
	"strings"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster"
)

const fewEntries, manyEntries = 100, 1000

// measureEntries compares the provider's CPU time for few and for many entries in one webhook configuration.
func (b *bench) measureEntries(ctx context.Context) ([]target, error) {
	few, err := b.repairEntries(ctx, fewEntries)
	if err != nil {
		return nil, err
	}
	many, err := b.repairEntries(ctx, manyEntries)
	if err != nil {
		return nil, err
	}
	name := fmt.Sprintf("entries: provider CPU for a repair of %d (%.2f s), over that of %d (%.2f s)", manyEntries, many, fewEntries, few)
	return []target{{name, atMost, 10, many / few}}, nil
}

// repairEntries is the CPU time of an apply after a chart has emptied every caBundle.
func (b *bench) repairEntries(ctx context.Context, count int) (seconds float64, err error) {
	t, err := b.newTrial(ctx, string(entries), count)
	if err != nil {
		return 0, err
	}
	configuration := t.webhookConfiguration(0)
	entry := configuration.Webhooks[0]
	// With no rules, the entries stay under etcd's limit for one object.
	configuration.Webhooks, entry.Rules, entry.NamespaceSelector, entry.ObjectSelector = nil, nil, nil, nil
	for i := range count {
		entry.Name = fmt.Sprintf("e%d.example.com", i)
		configuration.Webhooks = append(configuration.Webhooks, entry)
	}
	var repairs samples
	for range b.repetitions + 1 {
		if err := t.cluster.Create(ctx, configuration.DeepCopy()); err != nil {
			return 0, err
		}
		one, err := t.applyNext(ctx)
		if err != nil {
			return 0, err
		}
		live, err := testcluster.Get[admissionregistrationv1.ValidatingWebhookConfiguration](ctx, t.cluster, "", configuration.Name)
		if err != nil {
			return 0, err
		}
		if len(live.Webhooks[count-1].ClientConfig.CABundle) == 0 {
			return 0, fmt.Errorf("%s: the last entry has no caBundle", t.namespace)
		}
		repairs = append(repairs, one)
		if err := t.cluster.Delete(ctx, configuration); err != nil {
			return 0, err
		}
	}
	// The first is the create.
	return median(repairs[1:], sample.providerSeconds), nil
}

// measureWait counts the listings of CRDs while a bundle waits its default five minutes for a caller that never comes.
func (b *bench) measureWait(ctx context.Context) ([]target, error) {
	log.Print("waiting five minutes for a target")
	t, err := b.newTrialIn(ctx, string(wait), string(discovery), 1)
	if err != nil {
		return nil, err
	}
	if _, err := t.applyNext(ctx); err == nil || !strings.Contains(err.Error(), "5m") {
		return nil, fmt.Errorf("%s: the apply did not time out: %w", t.namespace, err)
	}
	requests, err := t.cluster.Requests(ctx, t.namespace)
	listings := requests.Where(func(r testcluster.Request) bool { return r.Verb == "list" && r.Resource == "customresourcedefinitions" })
	return []target{{"wait: listings of CRDs in five minutes", atMost, 10, float64(len(listings))}}, err
}
