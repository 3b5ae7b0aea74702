//go:build realnode

package realnode_test

import (
	"context"
	_ "embed"
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/cli"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/realnode"
)

var (
	//go:embed testdata/stack/main.tf
	stackConfig string
	//go:embed testdata/webhook/main.tf
	webhookConfig string
	//go:embed testdata/health/main.tf
	healthConfig string

	namespaces atomic.Int32
)

// server says how a webhook's pods behave. The zero value loads its pair once, and has the example's preStop sleep.
type server struct {
	// reloads follows the mounted files, and gets no restart trigger.
	reloads   bool
	noPreStop bool
}

// fixture is the quickstart's webhook in a namespace of its own, and a workspace that gives it TLS.
type fixture struct {
	t         *testing.T
	ctx       context.Context
	namespace string
	server    server
	stack     *cli.Workspace
	// certificate is the address of the resource that has cert_pem and revision.
	certificate string
}

// install is installWith the four resources.
func install(t *testing.T, s server) *fixture {
	t.Helper()
	return installWith(t, s, stackConfig, "webhooktls_certificate.this")
}

// installWebhook is installWith webhooktls_webhook.
func installWebhook(t *testing.T, s server) *fixture {
	t.Helper()
	return installWith(t, s, webhookConfig, "webhooktls_webhook.this")
}

// installWith deploys a webhook, applies once while its pods wait for their Secret, and returns when it admits.
func installWith(t *testing.T, s server, config, certificate string) *fixture {
	t.Helper()
	t.Parallel()
	f := &fixture{t: t, ctx: t.Context(), namespace: fmt.Sprint("policy-", namespaces.Add(1)), server: s}
	f.stack, f.certificate = f.workspace(config), certificate
	f.set("restart", fmt.Sprint(!s.reloads))
	f.deploy()
	f.eventually(func() error {
		if pods := f.pods(); len(pods) < 2 {
			return fmt.Errorf("there are %d pods", len(pods))
		}
		if tally := node.Probe(f.ctx, f.namespace, 1); tally.Failed() == 0 {
			return fmt.Errorf("the webhook configuration is not in force: %s", tally)
		}
		return nil
	})

	waiting, began := f.podNames(), time.Now()
	f.apply()
	f.awaitAdmissions()
	t.Logf("%s admitted %.1fs after the first apply began", f.namespace, time.Since(began).Seconds())
	f.expectSamePods(waiting)
	return f
}

func (f *fixture) deploy() {
	f.t.Helper()
	manifest, err := os.ReadFile(realnode.CheckoutFile(manifestFile))
	f.check(err)
	// The example has one name for its namespace and its webhook configuration.
	objects, err := testcluster.ParseYAML(f.namespace, strings.ReplaceAll(string(manifest), ": policy\n", ": "+f.namespace+"\n"))
	f.check(err)
	for _, object := range objects {
		if object.GetKind() != "Deployment" {
			f.check(node.API.Create(f.ctx, object))
			continue
		}
		var deployment appsv1.Deployment
		f.check(runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &deployment))
		f.server.adapt(&deployment.Spec.Template.Spec)
		f.check(node.API.Create(f.ctx, &deployment))
	}
	f.t.Cleanup(func() {
		// Idle pods would take time from the tests that follow.
		f.check(node.API.Delete(context.Background(), testcluster.Ref("apps/v1", "Deployment", f.namespace, "webhook")))
	})
}

// adapt puts a real server in place of the example's placeholder.
func (s server) adapt(pod *corev1.PodSpec) {
	// The token's volume needs the ConfigMap kube-root-ca.crt, which this very webhook may be asked to admit.
	pod.AutomountServiceAccountToken = new(false)
	container := &pod.Containers[0]
	container.Image = realnode.ServerImage
	container.Args = []string{"-warning=" + testcluster.AdmittedWarning, fmt.Sprint("-reload=", s.reloads)}
	container.ReadinessProbe = &corev1.Probe{
		ProbeHandler:   corev1.ProbeHandler{TCPSocket: &corev1.TCPSocketAction{Port: intstr.FromInt32(testcluster.ServicePort)}},
		PeriodSeconds:  1,
		TimeoutSeconds: 5,
	}
	if s.noPreStop {
		container.Lifecycle = nil
	}
}

func (f *fixture) workspace(config string) *cli.Workspace {
	f.t.Helper()
	w, err := runner.NewWorkspace(cli.Terraform)
	f.check(err)
	w.Env["TF_VAR_kubeconfig"], w.Env["TF_VAR_namespace"] = realnode.Kubeconfig, f.namespace
	f.check(w.WriteFile("main.tf", config))
	_, err = w.Init(f.ctx)
	f.check(err)
	return w
}

// set gives a value to a variable of the configuration.
func (f *fixture) set(variable, value string) { f.stack.Env["TF_VAR_"+variable] = value }

// rotateCA changes the CA's rotation_triggers.
func (f *fixture) rotateCA() { f.set("rotation", f.stack.Env["TF_VAR_rotation"]+"+") }

// rotateLeakedCA is the first step of the runbook's recipe for a leaked key.
func (f *fixture) rotateLeakedCA() {
	f.set("ca_overlap", "0s")
	f.rotateCA()
}

func (f *fixture) apply() {
	f.t.Helper()
	result, err := f.stack.Apply(f.ctx)
	f.check(err)
	f.t.Logf("an apply took %.1fs", result.Wall.Seconds())
}

func (f *fixture) plan() cli.Plan {
	f.t.Helper()
	plan, err := f.stack.Plan(f.ctx)
	f.check(err)
	return plan
}

func (f *fixture) currentCA() string {
	return attribute[string](f, f.stack, "webhooktls_ca.this", "cert_pem")
}

func (f *fixture) currentChain() string {
	return attribute[string](f, f.stack, f.certificate, "cert_pem")
}

func (f *fixture) revision() string {
	return attribute[string](f, f.stack, f.certificate, "revision")
}

// problems returns what webhooktls_health says, asked from a workspace of its own.
func (f *fixture) problems() string {
	f.t.Helper()
	w := f.workspace(healthConfig)
	w.Env["TF_VAR_hot_reload"] = fmt.Sprint(f.server.reloads)
	_, err := w.Apply(f.ctx)
	f.check(err)
	return strings.Join(attribute[[]string](f, w, "data.webhooktls_health.this", "problems"), "\n")
}

func attribute[T any](f *fixture, w *cli.Workspace, address, name string) T {
	f.t.Helper()
	state, err := w.State()
	f.check(err)
	value, err := cli.Decode[T](state.Resources[address], name)
	f.check(err)
	return value
}

// probeDuring returns what the prober saw during work, and until the pods that it replaced have gone.
func (f *fixture) probeDuring(work func()) realnode.Tally {
	f.t.Helper()
	stop := node.StartProber(f.ctx, f.namespace)
	work()
	f.awaitSteadyPods()
	tally := stop()
	f.t.Logf("admissions: %s", tally)
	return tally
}

// underProber demands that no admission fails during work.
func (f *fixture) underProber(work func()) {
	f.t.Helper()
	if tally := f.probeDuring(work); !tally.Clean() {
		f.t.Error("not every admission went through the webhook")
	}
}

func (f *fixture) eventually(try func() error) {
	f.t.Helper()
	ctx, cancel := context.WithTimeout(f.ctx, 3*time.Minute)
	defer cancel()
	f.check(testcluster.Eventually(ctx, try))
}

func (f *fixture) check(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}
