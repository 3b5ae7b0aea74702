package inspect

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/clock"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube/rest"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/observe"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/report"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/testcert"
)

const day = 24 * time.Hour

var (
	start      = time.Now().Truncate(time.Second)
	deployment = kube.Ref{Kind: "Deployment", Namespace: "policy", Name: "webhook"}
)

// scene is a cluster with one namespace, whose Services all lead to the same pods. It starts with a healthy webhook.
type scene struct {
	observe.Snapshot
	t        *testing.T
	ca, leaf *testcert.Pair
	slots    []kube.Slot
	injector string
	// secrets are mounted in the order of their names. A nil one does not exist.
	secrets map[string]*kube.Secret
	pods    int
	unready bool
	// served is what every pod presents. If it is nil, a port-forward is refused.
	served    *testcert.Pair
	workloads []kube.Workload
	// refused is a resource that may not be read, such as "secrets".
	refused string
}

func newScene(t *testing.T) *scene {
	s := &scene{t: t, pods: 2, workloads: []kube.Workload{{Ref: deployment}}}
	s.ca = s.newCA(10 * 365 * day)
	s.install(s.issue(s.ca, 90*day))
	s.addCaller("webhook")
	return s
}

func (s *scene) newCA(left time.Duration) *testcert.Pair {
	ca, err := testcert.NewCA(testcert.Options{NotAfter: start.Add(left)})
	s.check(err)
	return ca
}

// issue makes a pair for the Services webhook and second, unless options change that.
func (s *scene) issue(ca *testcert.Pair, left time.Duration, options ...func(*testcert.Options)) *testcert.Pair {
	opts := testcert.Options{NotAfter: start.Add(left), DNSNames: []string{"webhook.policy.svc", "second.policy.svc"}}
	for _, option := range options {
		option(&opts)
	}
	leaf, err := ca.Issue(opts)
	s.check(err)
	return leaf
}

func (s *scene) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

// install has kubectl put a pair into the only Secret, and the pods serve it.
func (s *scene) install(leaf *testcert.Pair) {
	s.leaf, s.served, s.secrets = leaf, leaf, map[string]*kube.Secret{"tls": s.holding(leaf)}
	writtenBy("kubectl-create")(s)
}

func (s *scene) holding(leaf *testcert.Pair) *kube.Secret {
	return secretWith(map[string]string{"tls.crt": leaf.CertPEM, "tls.key": leaf.KeyPEM, "ca.crt": s.ca.CertPEM})
}

func secretWith(data map[string]string) *kube.Secret {
	secret := &kube.Secret{Secret: corev1.Secret{Data: map[string][]byte{}}}
	for key, value := range data {
		secret.Data[key] = []byte(value)
	}
	return secret
}

func (s *scene) secret() *kube.Secret { return s.secrets["tls"] }

func (s *scene) addCaller(service string) {
	s.slots = append(s.slots, kube.Slot{
		Name: fmt.Sprint("entry", len(s.slots)), Bundle: []byte(s.ca.CertPEM), Port: 443,
		Destination: kube.Destination{Service: kube.ServiceRef("policy", service)},
	})
}

func (s *scene) trust(bundle string) {
	for i := range s.slots {
		s.slots[i].Bundle = []byte(bundle)
	}
}

// change alters a scene.
type change = func(*scene)

func all(changes ...change) change {
	return func(s *scene) {
		for _, apply := range changes {
			apply(s)
		}
	}
}

func annotated(key, value string) change {
	return func(s *scene) { metav1.SetMetaDataAnnotation(&s.secret().ObjectMeta, key, value) }
}

func withValue(key string, value func(*scene) string) change {
	return func(s *scene) { s.secret().Data[key] = []byte(value(s)) }
}

func refusing(resource string) change { return func(s *scene) { s.refused = resource } }

func ownedBy(kind string) change {
	return func(s *scene) { s.secret().OwnerReferences = []metav1.OwnerReference{{Kind: kind, Name: "webhook"}} }
}

func claim(manager, fields string) metav1.ManagedFieldsEntry {
	return metav1.ManagedFieldsEntry{
		Manager: manager, Time: &metav1.Time{Time: start.Add(-day)}, FieldsV1: metav1.NewFieldsV1(fields),
	}
}

// writtenBy makes a manager the only one on record, and the writer of the certificate.
func writtenBy(manager string) change {
	return func(s *scene) {
		s.secret().ManagedFields = []metav1.ManagedFieldsEntry{claim(manager, `{"f:data":{"f:tls.crt":{}}}`)}
	}
}

// renderedBy has a manager set Helm's label.
func renderedBy(manager string) change {
	return func(s *scene) {
		fields := `{"f:metadata":{"f:labels":{"f:` + helmLabel + `":{}}}}`
		s.secret().Labels = map[string]string{helmLabel: "Helm"}
		s.secret().ManagedFields = append(s.secret().ManagedFields, claim(manager, fields))
	}
}

func unrecorded(s *scene) { s.secret().ManagedFields = nil }

func unasked(s *scene) { s.served = nil }

func unmounted(s *scene) { s.secrets = nil }

func withSecondService(s *scene) { s.addCaller("second") }

func refusal(verb, resource string) error {
	return &rest.Error{Verb: verb, Resource: rest.Resource{Plural: resource}, Reason: rest.Forbidden, Code: 403}
}

func (s *scene) Holders(_ context.Context, kind *kube.HolderKind, _, _ string) ([]kube.Holder, error) {
	if refused, _ := kube.ParseHolderKind(s.refused); refused == kind {
		return nil, refusal("list", s.refused)
	}
	if kind.String() != "ValidatingWebhookConfiguration" {
		return nil, nil
	}
	meta := metav1.ObjectMeta{Annotations: map[string]string{s.injector: "policy/webhook"}}
	return []kube.Holder{{Ref: kind.Ref("", "policy"), Type: kind, Meta: meta, Slots: s.slots}}, nil
}

func (s *scene) Service(context.Context, kube.Ref) (*kube.Service, error) {
	if s.refused == "services" {
		return nil, refusal("get", s.refused)
	}
	port := kube.ServicePort{Port: 443, Target: intstr.FromInt32(8443)}
	return &kube.Service{Selector: "app=webhook", Ports: []kube.ServicePort{port}}, nil
}

func (s *scene) Secret(_ context.Context, ref kube.Ref) (*kube.Secret, error) {
	if s.refused == "secrets" {
		return nil, refusal("get", s.refused)
	}
	return s.secrets[ref.Name], nil
}

func (s *scene) Pods(context.Context, string, string) (pods []kube.Pod, _ error) {
	for i := range s.pods {
		name := fmt.Sprint("pod", i)
		pod := kube.Pod{
			Ref: kube.Ref{Kind: "Pod", Namespace: "policy", Name: name}, UID: name,
			Labels:  map[string]string{"app": "webhook"},
			Created: start, Since: start, Scheduled: true, Ready: !s.unready,
		}
		if s.unready {
			pod.Trouble = "ContainerCreating"
		}
		for _, secret := range slices.Sorted(maps.Keys(s.secrets)) {
			pod.Used = append(pod.Used, kube.SecretRef("policy", secret).Use())
		}
		pods = append(pods, pod)
	}
	return pods, nil
}

func (s *scene) Handshake(context.Context, kube.Pod, int32, string) ([][]byte, error) {
	if s.served == nil {
		return nil, refusal("create", "pods/portforward")
	}
	return [][]byte{s.served.Cert.Raw}, nil
}

func (s *scene) Workloads(_ context.Context, q kube.WorkloadQuery) ([]kube.Workload, bool, error) {
	if q.Uses.Name == "" {
		return nil, true, nil
	}
	return s.workloads, true, nil
}

func (s *scene) observer() observe.Observer {
	return observe.Observer{Snapshot: s, Clock: clock.System{}, Probe: true}
}

// webhook takes the inventory, and returns its only webhook.
func (s *scene) webhook() Webhook {
	inventory, err := TakeInventory(s.t.Context(), s.observer(), InventorySpec{MinRemaining: 30 * day})
	s.check(err)
	return inventory.Webhooks[0]
}

func (s *scene) overview() Overview {
	overview, err := TakeOverview(s.t.Context(), s.observer(), InventorySpec{MinRemaining: 30 * day})
	s.check(err)
	return overview
}

func codesOf(findings []report.Finding) string {
	var codes []report.Code
	for _, finding := range findings {
		codes = append(codes, finding.Code)
	}
	return fmt.Sprint(codes)
}

// The marks that tools leave on a Secret.
var (
	ours        = annotated(kube.OwnerAnnotation, "id")
	certManager = annotated("cert-manager.io/certificate-name", "webhook")
	openShift   = annotated("service.beta.openshift.io/originating-service-name", "webhook")
	caKey       = withValue("ca.key", func(s *scene) string { return s.ca.KeyPEM })
	helmChart   = all(writtenBy("helm"), renderedBy("helm"))
)

func ourLeaf(s *scene) {
	annotated(kube.RevisionAnnotation, string(pki.NewRevision(start.Add(-day), pki.Fingerprint(s.leaf.Cert))))(s)
}
