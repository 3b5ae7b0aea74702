package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"path/filepath"
	"slices"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/cli"
)

const (
	gapLimitMS = 250
	// gapProbeInterval is the resolution of an outage's length.
	gapProbeInterval = 10 * time.Millisecond
)

// gapResult is for one way of following the release: "watch", or "poll" without that permission.
type gapResult struct {
	method string
	// emptyMS is how long caBundle was empty in each upgrade. outageMS is from the
	// last admission before the first failed one to the first after the last. Both are sorted.
	emptyMS, outageMS []float64
}

// gapTrial is examples/helm-release, installed in a namespace of its own.
type gapTrial struct {
	cluster   *testcluster.Cluster
	workspace *cli.Workspace
	namespace string
}

// measureGaps times upgrades by hashicorp/helm in which the chart stops rendering caBundle.
func (b *bench) measureGaps(ctx context.Context) (results []gapResult, err error) {
	if err := b.runner.RequirePeers("helm"); err != nil {
		return nil, err
	}
	for _, method := range []string{"watch", "poll"} {
		t, err := b.newGapTrial(ctx, method)
		if err != nil {
			return results, err
		}
		r := gapResult{method: method}
		for range b.repetitions {
			empty, outage, err := t.dropCABundle(ctx)
			if err != nil {
				return results, fmt.Errorf("%s: %w", t.namespace, err)
			}
			log.Printf("gap, %s: caBundle empty for %s, admissions out for %s", method, empty, outage)
			r.emptyMS, r.outageMS = append(r.emptyMS, 1e3*empty.Seconds()), append(r.outageMS, 1e3*outage.Seconds())
		}
		slices.Sort(r.emptyMS)
		slices.Sort(r.outageMS)
		results = append(results, r)
	}
	return results, deleteWebhookConfigurations(ctx, b.cluster)
}

func (b *bench) newGapTrial(ctx context.Context, method string) (*gapTrial, error) {
	t := &gapTrial{cluster: b.cluster, namespace: "gap-" + method}
	user, err := b.cluster.NewIdentity(t.namespace)
	if err != nil {
		return nil, err
	}
	if t.workspace, err = b.runner.NewWorkspace(cli.Default()); err != nil {
		return nil, err
	}
	verbs := []string{"get", "list", "create", "patch"}
	if method == "watch" {
		verbs = append(verbs, "watch")
	}
	err = errors.Join(
		user.Grant(ctx, "", rbacv1.PolicyRule{APIGroups: []string{"*"}, Resources: []string{"*"}, Verbs: verbs}),
		t.workspace.CopyFrom("examples", "."),
		t.workspace.WriteFile("helm-release/provider.tf", fmt.Sprintf("provider \"webhooktls\" {\n  config_path = %q\n}\n", user.Kubeconfig)))
	if err != nil {
		return nil, err
	}
	t.workspace.Dir = filepath.Join(t.workspace.Dir, "helm-release")
	t.workspace.Env["KUBE_CONFIG_PATH"], t.workspace.Env["TF_VAR_namespace"] = b.cluster.Admin.Kubeconfig, t.namespace
	if _, err := t.workspace.Init(ctx); err != nil {
		return nil, err
	}
	_, err = t.workspace.Apply(ctx)
	return t, err
}

// dropCABundle has the chart render caBundle, and then measures the upgrade in which it stops.
func (t *gapTrial) dropCABundle(ctx context.Context) (empty, outage time.Duration, err error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Minute)
	defer cancel()
	live, err := testcluster.Get[admissionregistrationv1.ValidatingWebhookConfiguration](ctx, t.cluster, "", t.namespace)
	if err != nil {
		return 0, 0, err
	}
	if _, err := t.workspace.Apply(ctx, fmt.Sprintf("-var=values={tls: {caBundle: %q}}", live.Webhooks[0].ClientConfig.CABundle)); err != nil {
		return 0, 0, err
	}
	if err := t.cluster.AwaitAdmissions(ctx, t.namespace); err != nil {
		return 0, 0, err
	}
	resource := admissionregistrationv1.SchemeGroupVersion.WithResource("validatingwebhookconfigurations")
	// Version 0 starts from the API server's cache, which may time out waiting to be any newer.
	events, err := t.cluster.Dynamic.Resource(resource).Watch(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + t.namespace, ResourceVersion: "0"})
	if err != nil {
		return 0, 0, err
	}
	defer events.Stop()

	upgraded, outages := make(chan struct{}), make(chan time.Duration, 1)
	go func() { outages <- t.timeOutage(ctx, upgraded) }()
	upgrade := make(chan error, 1)
	go func() {
		_, err := t.workspace.Apply(ctx)
		close(upgraded)
		if upgrade <- err; err != nil {
			cancel()
		}
	}()
	empty, err = timeEmptyField(events)
	outage = <-outages
	return empty, outage, errors.Join(<-upgrade, err, ctx.Err())
}

// timeEmptyField returns the time between the event in which caBundle goes and the one in which it is back.
func timeEmptyField(events watch.Interface) (time.Duration, error) {
	var dropped time.Time
	for event := range events.ResultChan() {
		at := time.Now()
		var config admissionregistrationv1.ValidatingWebhookConfiguration
		object, ok := event.Object.(*unstructured.Unstructured)
		if !ok || runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &config) != nil || len(config.Webhooks) == 0 {
			return 0, fmt.Errorf("the watch gave %v", event.Object)
		}
		switch empty := len(config.Webhooks[0].ClientConfig.CABundle) == 0; {
		case empty && dropped.IsZero():
			dropped = at
		case !empty && !dropped.IsZero():
			return at.Sub(dropped), nil
		}
	}
	return 0, errors.New("caBundle was not seen to go and come back")
}

// timeOutage probes until the upgrade is over and the webhook admits. It returns 0 if no probe failed.
func (t *gapTrial) timeOutage(ctx context.Context, upgraded <-chan struct{}) (outage time.Duration) {
	lastGood, failing := time.Now(), false
	for failed := false; ctx.Err() == nil; time.Sleep(gapProbeInterval) {
		if !t.cluster.Probe(ctx, t.namespace, 1).Clean() {
			failed, failing = true, true
			continue
		}
		if failing {
			outage, failing = time.Since(lastGood), false
		} else if !failed {
			lastGood = time.Now()
		}
		select {
		case <-upgraded:
			return outage
		default:
		}
	}
	return outage
}

func (r report) gapTable() string {
	spread := func(sorted []float64) string {
		return fmt.Sprintf("%.0f (%.0f to %.0f)", sorted[len(sorted)/2], sorted[0], sorted[len(sorted)-1])
	}
	var rows [][]string
	for _, g := range r.gaps {
		rows = append(rows, []string{g.method, spread(g.emptyMS), spread(g.outageMS)})
	}
	return table("An upgrade drops caBundle", []string{"method", "field empty, ms", "admissions out, ms"}, rows)
}

func (r report) gapTargets() (targets []target) {
	for _, g := range r.gaps {
		targets = append(targets, target{"gap with a " + g.method + ": longest time without caBundle, ms", atMost, gapLimitMS, slices.Max(g.emptyMS)})
	}
	return targets
}
