package acceptance

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/cli"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/faultproxy"
)

// Names inside a fixture's namespace. Its webhook configuration is named like the namespace.
const (
	webhookName = "webhook" // the Service and the Deployment
	secretName  = "webhook-tls"
)

// fixture is one test's share of the cluster. Its methods fail the test in place
// of returning errors, so call them on the test's own goroutine.
type fixture struct {
	t *testing.T
	// ctx ends a hopeless wait long before the whole suite times out, and at once if a program of the cluster exits.
	ctx     context.Context
	cluster *testcluster.Cluster
	ns      string
	webhook testcluster.Webhook
	// identity is an admin that only this test uses. The default provider block logs in as it.
	identity *testcluster.Identity
	// connection is the body of the default provider block.
	connection string
	workspace  *cli.Workspace

	program string
	bare    bool
	users   []string
}

type fixtureOption func(*fixture)

// bareNamespace leaves out the Service, the Deployment and the webhook configuration.
func bareNamespace(f *fixture) { f.bare = true }

// hotReloading makes the pods follow their Secret.
func hotReloading(f *fixture) { f.webhook.PodAnnotations[testcluster.HotReloadAnnotation] = "true" }

// ownCluster is for a test that would disturb the others. It costs several seconds.
func ownCluster(f *fixture) { f.cluster = f.newCluster() }

func withReplicas(n int32) fixtureOption { return func(f *fixture) { f.webhook.Replicas = n } }

func withCLI(program string) fixtureOption { return func(f *fixture) { f.program = program } }

// withKeys makes the pods load their pair from these keys of the Secret.
func withKeys(cert, key string) fixtureOption {
	return func(f *fixture) { f.webhook.PodAnnotations[testcluster.KeysAnnotation] = cert + "," + key }
}

var fixtureCount atomic.Int32

// newFixture makes a namespace with a webhook that has no TLS yet: a Service, a
// Deployment whose two pods wait for their Secret, and a fail-closed validating configuration.
func newFixture(t *testing.T, options ...fixtureOption) *fixture {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	t.Cleanup(cancel)
	// Not the test's name: messages quote the namespace, and would then have the words that the test looks for.
	ns := fmt.Sprintf("ns%04d", fixtureCount.Add(1))
	f := &fixture{
		t: t, ctx: ctx, cluster: sharedCluster, ns: ns, program: cli.Default(), users: []string{ns},
		webhook: testcluster.Webhook{
			Namespace: ns, Name: webhookName, SecretName: secretName, Replicas: 2, PodAnnotations: map[string]string{},
		},
	}
	for _, option := range options {
		option(f)
	}
	f.failWithCluster()
	var err error
	f.identity, err = f.cluster.NewAdmin(ns)
	f.check(err)
	f.connection = fmt.Sprintf("config_path = %q", f.identity.Kubeconfig)
	f.workspace = f.newWorkspace()

	f.check(f.cluster.Create(f.ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: f.ns}}))
	t.Cleanup(f.emptyNamespace)
	if !f.bare {
		f.create(f.webhook.Service(), f.webhook.Deployment(), f.webhook.Validating())
	}
	return f
}

// failWithCluster ends f.ctx when a program of the cluster exits unasked. The cause is
// reported again at the end, because a killed Terraform shows only that it was killed.
func (f *fixture) failWithCluster() {
	f.t.Helper()
	f.check(f.cluster.Err())
	ctx, cancel := f.cluster.Context(f.ctx)
	f.ctx = ctx
	f.t.Cleanup(func() {
		cancel()
		f.check(f.cluster.Err())
	})
}

// emptyNamespace deletes what costs CPU or sockets. Deleting the namespace
// itself would take two requests for every kind that the cluster knows.
func (f *fixture) emptyNamespace() {
	for _, resource := range []schema.GroupVersionResource{
		appsv1.SchemeGroupVersion.WithResource("deployments"),
		appsv1.SchemeGroupVersion.WithResource("statefulsets"),
		appsv1.SchemeGroupVersion.WithResource("daemonsets"),
		corev1.SchemeGroupVersion.WithResource("services"),
	} {
		client := f.cluster.Dynamic.Resource(resource).Namespace(f.ns)
		if err := client.DeleteCollection(context.WithoutCancel(f.ctx), metav1.DeleteOptions{}, metav1.ListOptions{}); err != nil {
			f.t.Logf("cleaning up %s: %v", resource.Resource, err)
		}
	}
}

func (f *fixture) check(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

// eventually waits for try to return nil.
func (f *fixture) eventually(try func() error) {
	f.t.Helper()
	ctx, cancel := f.patience()
	defer cancel()
	f.check(testcluster.Eventually(ctx, try))
}

// patience bounds a wait for something that should take a moment.
func (f *fixture) patience() (context.Context, context.CancelFunc) {
	return context.WithTimeout(f.ctx, time.Minute)
}

// expectContains fails the test unless text has all the parts.
func (f *fixture) expectContains(text string, parts ...string) {
	f.t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			f.t.Fatalf("%q is missing from:\n%s", part, text)
		}
	}
}

// expectLacks fails the test if text has any of the parts.
func (f *fixture) expectLacks(text string, parts ...string) {
	f.t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			f.t.Fatalf("%q should not be in:\n%s", part, text)
		}
	}
}

// fork returns the same fixture with another, empty workspace.
func (f *fixture) fork() *fixture {
	f.t.Helper()
	other := *f
	other.workspace = f.newWorkspace()
	return &other
}

func (f *fixture) newWorkspace() *cli.Workspace {
	f.t.Helper()
	workspace, err := runner.NewWorkspace(f.program)
	f.check(err)
	f.t.Cleanup(func() { f.check(workspace.Remove()) })
	return workspace
}

// newCluster starts a further cluster, which ends with the test.
func (f *fixture) newCluster() *testcluster.Cluster {
	f.t.Helper()
	cluster, err := testcluster.Start(f.ctx)
	f.check(err)
	f.t.Cleanup(cluster.Stop)
	return cluster
}

// newIdentity makes a user with these rights everywhere and no others; its Grant
// adds more. Its requests count among the fixture's.
func (f *fixture) newIdentity(name string, rules ...rbacv1.PolicyRule) *testcluster.Identity {
	f.t.Helper()
	id, err := f.cluster.NewIdentity(f.ns + "-" + name)
	f.check(err)
	f.users = append(f.users, id.Name)
	if len(rules) > 0 {
		f.check(id.Grant(f.ctx, "", rules...))
	}
	return id
}

// connectAs makes later calls of configure log in as id.
func (f *fixture) connectAs(id *testcluster.Identity) {
	f.connection = fmt.Sprintf("config_path = %q", id.Kubeconfig)
}

// connectThroughProxy makes later calls of configure reach the cluster through a fault proxy.
func (f *fixture) connectThroughProxy() *faultproxy.Proxy {
	f.t.Helper()
	proxy, err := faultproxy.Start(f.cluster)
	f.check(err)
	f.t.Cleanup(proxy.Close)
	f.connection = fmt.Sprintf("host = %q\ntoken = %q\ncluster_ca_certificate = %q", proxy.URL, f.identity.Token, f.cluster.CAPEM)
	return proxy
}
