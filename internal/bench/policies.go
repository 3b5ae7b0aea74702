package main

import (
	"context"
	"fmt"
	"log"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster"
)

const (
	webhooksUnderPolicies = 20
	// crdWrites is how many writes are timed each time that the policies have been turned on or off.
	crdWrites = 15
)

// measurePolicies times the write of someone else's large CRD, with and without admission policies. Each webhook
// converts a CRD of its own, so every policy has a rule for CRDs. The two take turns, so that both meet the same noise.
func (b *bench) measurePolicies(ctx context.Context) ([]target, error) {
	t, err := b.newTrial(ctx, string(policies), webhooksUnderPolicies)
	if err != nil {
		return nil, err
	}
	var own []*unstructured.Unstructured
	for i := range t.size {
		crd, err := t.createOwnCRD(ctx, i)
		if err != nil {
			return nil, err
		}
		own = append(own, crd)
	}

	times := map[bool]samples{}
	for range b.repetitions {
		for _, on := range []bool{true, false} {
			if _, err := t.applyNext(ctx); err != nil {
				return nil, err
			}
			if err := testcluster.Eventually(ctx, func() error { return t.checkFilling(ctx, own, on) }); err != nil {
				return nil, err
			}
			writes, err := t.writeLargeCRD(ctx)
			if err != nil {
				return nil, err
			}
			log.Printf("policies %t: a CRD's write in %.0f ms", on, 1e3*median(writes, sample.wallSeconds))
			times[on] = append(times[on], writes...)
		}
	}
	for _, crd := range own {
		if err := t.cluster.Delete(ctx, crd); err != nil {
			return nil, err
		}
	}
	with, without := median(times[true], sample.wallSeconds), median(times[false], sample.wallSeconds)
	name := fmt.Sprintf("policies: a write of a 640 kB CRD under %d policies (%.0f ms), over one under none (%.0f ms)",
		t.size, 1e3*with, 1e3*without)
	return []target{{name, atMost, 1.2, with / without}}, nil
}

// createOwnCRD gives a webhook a small CRD to convert. No version is served, so nothing calls the webhook.
func (t *trial) createOwnCRD(ctx context.Context, i int) (*unstructured.Unstructured, error) {
	w := t.webhook(i)
	manifest := strings.NewReplacer(w.Group(), w.Name+"."+w.Group(), "served: true", "served: false").
		Replace(w.CRDManifest())
	parsed, err := testcluster.ParseYAML("", manifest)
	if err != nil {
		return nil, err
	}
	return parsed[0], t.cluster.Create(ctx, parsed[0])
}

func (t *trial) dryRunCRD(ctx context.Context, crd *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	crds := schema.GroupVersion{Group: "apiextensions.k8s.io", Version: "v1"}.WithResource("customresourcedefinitions")
	return t.cluster.Dynamic.Resource(crds).Update(ctx, crd, metav1.UpdateOptions{DryRun: []string{metav1.DryRunAll}})
}

// checkFilling refuses the figures unless the API server fills in the bundle of every webhook's CRD, or of none.
func (t *trial) checkFilling(ctx context.Context, own []*unstructured.Unstructured, want bool) error {
	caBundle := []string{"spec", "conversion", "webhook", "clientConfig", "caBundle"}
	for _, crd := range own {
		if err := t.cluster.Refresh(ctx, crd); err != nil {
			return err
		}
		unstructured.RemoveNestedField(crd.Object, caBundle...)
		admitted, err := t.dryRunCRD(ctx, crd)
		if err != nil {
			return err
		}
		if bundle, _, _ := unstructured.NestedString(admitted.Object, caBundle...); (bundle != "") != want {
			return fmt.Errorf("%s should be filled in: %t", crd.GetName(), want)
		}
	}
	return nil
}

// writeLargeCRD creates a CRD of 640 kB that calls no webhook, times its updates, and deletes it.
func (t *trial) writeLargeCRD(ctx context.Context) (writes samples, err error) {
	// Real schemas are this large through their many fields, and the cost of a policy grows with those.
	const fields = 4000
	properties := make([]string, fields)
	for n := range properties {
		properties[n] = fmt.Sprintf(`"field%04d":{"type":"string","description":%q}`, n, strings.Repeat("words ", 19))
	}
	crd := &unstructured.Unstructured{}
	err = crd.UnmarshalJSON(fmt.Appendf(nil, `{
		"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
		"metadata": {"name": "gadgets.stranger%[1]d.example.com"},
		"spec": {
			"group": "stranger%[1]d.example.com", "scope": "Namespaced",
			"names": {"kind": "Gadget", "plural": "gadgets"},
			"versions": [{"name": "v1", "served": false, "storage": true,
				"schema": {"openAPIV3Schema": {"type": "object", "properties": {%[2]s}}}}]
		}}`, t.generation, strings.Join(properties, ",")))
	if err != nil {
		return nil, err
	}
	if err := t.cluster.Create(ctx, crd); err != nil {
		return nil, err
	}
	if err := testcluster.Eventually(ctx, func() error { return t.established(ctx, crd) }); err != nil {
		return nil, err
	}
	for i := range crdWrites {
		crd.SetLabels(map[string]string{"write": fmt.Sprint(i)})
		start := time.Now()
		if err := t.cluster.Update(ctx, crd); err != nil {
			return nil, err
		}
		writes = append(writes, sample{usage: usage{wall: time.Since(start)}})
	}
	return writes, t.cluster.Delete(ctx, crd)
}

// established succeeds once the API server has made its last write to a new CRD's status.
func (t *trial) established(ctx context.Context, crd *unstructured.Unstructured) error {
	if err := t.cluster.Refresh(ctx, crd); err != nil {
		return err
	}
	if !strings.Contains(fmt.Sprint(crd.Object["status"]), "InitialNamesAccepted") {
		return fmt.Errorf("%s is not established yet", crd.GetName())
	}
	return nil
}
