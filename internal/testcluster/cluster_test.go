package testcluster_test

import (
	"context"
	"encoding/base64"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/testcert"
)

var cluster *testcluster.Cluster

func TestMain(m *testing.M) {
	var err error
	if cluster, err = testcluster.Start(context.Background()); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer cluster.Stop()
	if os.Getenv(ownerVariable) != "" {
		holdUntilPanic()
	}
	m.Run()
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// install makes a namespace and a Service, and returns a context that ends a hopeless wait.
func install(t *testing.T, namespace string) (context.Context, testcluster.Webhook) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	ctx, cancel = cluster.Context(ctx)
	t.Cleanup(cancel)
	namespace = fmt.Sprintf("%s-%d", namespace, time.Now().UnixMilli())
	w := testcluster.Webhook{Namespace: namespace, Name: "webhook", SecretName: "tls", Replicas: 2}
	check(t, cluster.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}, w.Service()))
	return ctx, w
}

// issue puts a pair from a new CA in the webhook's Secret, and returns that CA as a caBundle.
func issue(ctx context.Context, t *testing.T, w testcluster.Webhook) string {
	t.Helper()
	ca, err := testcert.NewCA(testcert.Options{})
	check(t, err)
	leaf, err := ca.Issue(testcert.Options{DNSNames: []string{w.ServerName()}})
	check(t, err)
	check(t, cluster.Apply(ctx, "test", &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: w.Namespace, Name: w.SecretName},
		Data:       map[string][]byte{"tls.crt": []byte(leaf.CertPEM), "tls.key": []byte(leaf.KeyPEM)},
	}))
	return base64.StdEncoding.EncodeToString([]byte(ca.CertPEM))
}

func trust(ctx context.Context, t *testing.T, obj testcluster.Object, path, bundle string) {
	t.Helper()
	check(t, cluster.Patch(ctx, obj, types.JSONPatchType, fmt.Sprintf(`[{"op":"add","path":%q,"value":%q}]`, path, bundle)))
}

func awaitUnknownAuthority(ctx context.Context, t *testing.T, try func() error) {
	t.Helper()
	check(t, testcluster.Eventually(ctx, func() error {
		if got := fmt.Sprint(try()); !strings.Contains(got, "unknown authority") {
			return fmt.Errorf("got %s, want a certificate of an unknown authority", got)
		}
		return nil
	}))
}

const webhookBundle = "/webhooks/0/clientConfig/caBundle"

func TestProberTellsBypassedFailedAndAdmittedApart(t *testing.T) {
	t.Parallel()
	ctx, w := install(t, "prober")
	if got := cluster.Probe(ctx, w.Namespace, 3); got.Bypassed != 3 || got.Clean() {
		t.Errorf("with no webhook: %s", got)
	}

	check(t, cluster.Create(ctx, w.Deployment(), w.Validating()))
	trust(ctx, t, w.Validating(), webhookBundle, issue(ctx, t, w))
	check(t, cluster.AwaitRollout(ctx, testcluster.Workload{Kind: "Deployment", Namespace: w.Namespace, Name: w.Name}))
	check(t, cluster.AwaitAdmissions(ctx, w.Namespace))
	if got := cluster.StartProber(ctx, w.Namespace, testcluster.ProbeInterval).Stop(); !got.Clean() {
		t.Errorf("with working TLS: %s", got)
	}

	// The pods loaded their pair once, so a new Secret and its CA break them.
	trust(ctx, t, w.Validating(), webhookBundle, issue(ctx, t, w))
	awaitUnknownAuthority(ctx, t, func() error { return fmt.Errorf("%s", cluster.Probe(ctx, w.Namespace, 1)) })
	if got := cluster.Probe(ctx, w.Namespace, 3); got.Failed != 3 {
		t.Errorf("with stale pods: %s", got)
	}
}

func TestHotReloadingPodsFollowTheirSecret(t *testing.T) {
	t.Parallel()
	ctx, w := install(t, "reload")
	w.PodAnnotations = map[string]string{testcluster.HotReloadAnnotation: "true"}
	check(t, cluster.Create(ctx, w.Deployment(), w.Validating()))
	trust(ctx, t, w.Validating(), webhookBundle, issue(ctx, t, w))
	check(t, cluster.AwaitRollout(ctx, testcluster.Workload{Kind: "Deployment", Namespace: w.Namespace, Name: w.Name}))
	check(t, cluster.AwaitAdmissions(ctx, w.Namespace))

	next := issue(ctx, t, w)
	awaitUnknownAuthority(ctx, t, func() error { return fmt.Errorf("%s", cluster.Probe(ctx, w.Namespace, 1)) })
	trust(ctx, t, w.Validating(), webhookBundle, next)
	check(t, cluster.AwaitAdmissions(ctx, w.Namespace))
	if got := cluster.PodsStarted(w.Namespace); len(got) != 2 {
		t.Errorf("pods started: %v, want the first two only", got)
	}
}

func TestEachWorkloadKindRollsOutOnceReleased(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"Deployment", "StatefulSet", "DaemonSet"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			ctx, w := install(t, strings.ToLower(kind))
			obj := map[string]testcluster.Object{"Deployment": w.Deployment(), "StatefulSet": w.StatefulSet(), "DaemonSet": w.DaemonSet()}[kind]
			workload := testcluster.Workload{Kind: kind, Namespace: w.Namespace, Name: w.Name}
			check(t, cluster.Create(ctx, obj))
			issue(ctx, t, w)
			check(t, cluster.AwaitRollout(ctx, workload))

			release := cluster.HoldPods(w.Namespace)
			check(t, cluster.Patch(ctx, obj, types.MergePatchType, `{"spec":{"template":{"metadata":{"annotations":{"a":"b"}}}}}`))
			briefly, cancel := context.WithTimeout(ctx, 2*time.Second)
			defer cancel()
			if cluster.AwaitRollout(briefly, workload) == nil {
				t.Fatal("the rollout finished although its pods were held")
			}
			release()
			check(t, cluster.AwaitRollout(ctx, workload))
			rollouts, err := cluster.Rollouts(ctx, workload)
			check(t, err)
			if started := cluster.PodsStarted(w.Namespace); rollouts != 1 || len(started) != 4 {
				t.Errorf("%d rollouts started %v, want 1 and four pods", rollouts, started)
			}
		})
	}
}

func TestConversionAndAggregationVerifyTheirBundle(t *testing.T) {
	t.Parallel()
	ctx, w := install(t, "extensions")
	check(t, cluster.Create(ctx, w.Deployment()))
	check(t, cluster.ApplyYAML(ctx, "test", "", w.CRDManifest()+"---\n"+w.APIServiceManifest()))
	bundle := issue(ctx, t, w)
	conversion := func() error { return cluster.ProbeConversion(ctx, w) }
	aggregation := func() error { return cluster.ProbeAggregation(ctx, w) }
	awaitUnknownAuthority(ctx, t, conversion)
	awaitUnknownAuthority(ctx, t, aggregation)

	crd := testcluster.Ref("apiextensions.k8s.io/v1", "CustomResourceDefinition", "", "widgets."+w.Group())
	trust(ctx, t, crd, "/spec/conversion/webhook/clientConfig/caBundle", bundle)
	trust(ctx, t, testcluster.Ref("apiregistration.k8s.io/v1", "APIService", "", "v1.metrics."+w.Group()), "/spec/caBundle", bundle)
	check(t, testcluster.Eventually(ctx, conversion))
	check(t, testcluster.Eventually(ctx, aggregation))
}

func TestAnIdentityHasOnlyItsGrantsAndIsAudited(t *testing.T) {
	t.Parallel()
	ctx, w := install(t, "identity")
	id, err := cluster.NewIdentity(w.Namespace)
	check(t, err)
	client, err := dynamic.NewForConfig(&rest.Config{
		Host: cluster.Host, BearerToken: id.Token, TLSClientConfig: rest.TLSClientConfig{CAData: []byte(cluster.CAPEM)},
	})
	check(t, err)
	get := func() error {
		_, err := client.Resource(corev1.SchemeGroupVersion.WithResource("services")).Namespace(w.Namespace).Get(ctx, w.Name, metav1.GetOptions{})
		return err
	}

	if err := get(); !apierrors.IsForbidden(err) {
		t.Errorf("before the grant: %v, want 403", err)
	}
	check(t, id.Grant(ctx, w.Namespace, rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"services"}, Verbs: []string{"get"}}))
	check(t, get())
	requests, err := cluster.Requests(ctx, id.Name)
	check(t, err)
	if len(requests) != 2 || requests[0].Code != 403 || requests[1].Code != 200 || requests[1].Name != w.Name || len(requests.Writes()) != 0 {
		t.Errorf("audit log: %v, want a refused and an allowed get", requests)
	}

	check(t, cluster.RevokeToken(ctx, id.Token))
	if err := get(); !apierrors.IsUnauthorized(err) {
		t.Errorf("after revocation: %v, want 401", err)
	}
}

// Not parallel: it takes the API server away.
func TestPodsStillStartAfterTheAPIServerRestarts(t *testing.T) {
	ctx, w := install(t, "restart")
	issue(ctx, t, w)
	check(t, cluster.RestartAPIServer(ctx))
	check(t, cluster.Create(ctx, w.Deployment()))
	check(t, cluster.AwaitRollout(ctx, testcluster.Workload{Kind: "Deployment", Namespace: w.Namespace, Name: w.Name}))
}
