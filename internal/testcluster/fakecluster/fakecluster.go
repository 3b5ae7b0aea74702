// Package fakecluster is a cluster as plain data, for table tests of the code that only reads one.
//
// [New] returns a webhook that works. A test changes a few fields, and looks at it through [Cluster.Observer].
package fakecluster

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/observe"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/testcert"
)

// Where the webhook is.
const (
	Namespace = "policy"
	Host      = "webhook.policy.svc"
	// Port is the one that its pods listen on.
	Port = 8443
)

// The webhook's Service and Secret.
var (
	ServiceRef = kube.ServiceRef(Namespace, "webhook")
	SecretRef  = kube.SecretRef(Namespace, "webhook-tls")
)

// The kinds of caller.
const (
	Validating = "ValidatingWebhookConfiguration"
	Mutating   = "MutatingWebhookConfiguration"
	CRD        = "CustomResourceDefinition"
	APIService = "APIService"
)

// Cluster has a clock of its own, which moves only when something sleeps.
type Cluster struct {
	// CA and Leaf are the webhook's first certificates.
	CA, Leaf *testcert.Pair

	Secrets  map[kube.Ref]*kube.Secret
	Services map[kube.Ref]*kube.Service
	Pods     []*Pod
	Callers  []*Caller
	// Errors has the error for each read of a kind, such as "Pod", or for each "Handshake".
	Errors     map[string]error
	ProbingOff bool

	Time time.Time
	// Sleep fails if it would end after Deadline, unless that is zero.
	Deadline time.Time
}

// Pod is a pod with its servers.
type Pod struct {
	kube.Pod
	// Listeners has the server on each open port.
	Listeners map[int32]Listener
}

// Listener answers a handshake for a server name.
type Listener func(serverName string) (*testcert.Pair, error)

// Caller is an object with one slot.
type Caller struct {
	Kind, Name string
	kube.Slot
}

// New returns a cluster with the Secret, the Service, the pod "a" and the validating configuration "policy".
func New() *Cluster {
	c := &Cluster{
		CA: NewCA(), Secrets: map[kube.Ref]*kube.Secret{}, Services: map[kube.Ref]*kube.Service{},
		Errors: map[string]error{}, Time: time.Now().Truncate(time.Second),
	}
	c.Leaf = Issue(c.CA, testcert.For(Host))
	c.PutSecret(SecretRef.Name, c.CA, c.Leaf)
	c.AddService(ServiceRef.Name)
	c.AddPod("a")
	c.AddCaller(Validating, "policy")
	return c
}

// Observer looks at the cluster as it is at each read.
func (c *Cluster) Observer() observe.Observer {
	return observe.Observer{Snapshot: snapshot{Cluster: c}, Clock: c, Probe: !c.ProbingOff}
}

// Now returns the cluster's time.
func (c *Cluster) Now() time.Time { return c.Time }

// Sleep moves the time on, and returns at once.
func (c *Cluster) Sleep(ctx context.Context, d time.Duration) error {
	c.Time = c.Time.Add(d)
	if !c.Deadline.IsZero() && c.Time.After(c.Deadline) {
		return context.DeadlineExceeded
	}
	return ctx.Err()
}

// PutSecret writes a TLS Secret, a minute ago.
func (c *Cluster) PutSecret(name string, ca, leaf *testcert.Pair) *kube.Secret {
	secret := &kube.Secret{}
	secret.CreationTimestamp = metav1.NewTime(c.Time.Add(-time.Minute))
	secret.Annotations = map[string]string{}
	secret.Data = map[string][]byte{
		"tls.crt": []byte(leaf.CertPEM), "tls.key": []byte(leaf.KeyPEM), "ca.crt": []byte(ca.CertPEM),
	}
	c.Secrets[kube.SecretRef(Namespace, name)] = secret
	return secret
}

// AddService adds a Service that leads from port 443 to the webhook's pods.
func (c *Cluster) AddService(name string) kube.Ref {
	ref := kube.ServiceRef(Namespace, name)
	c.Services[ref] = &kube.Service{
		Selector: "app=webhook", Ports: []kube.ServicePort{{Port: 443, Target: intstr.FromInt32(Port)}},
	}
	return ref
}

// Service is the webhook's.
func (c *Cluster) Service() *kube.Service { return c.Services[ServiceRef] }

// AddPod adds a new, ready pod behind the Service. It mounts the Secret and serves the first leaf.
func (c *Cluster) AddPod(name string) *Pod {
	pod := &Pod{
		Pod: kube.Pod{
			Ref: kube.Ref{Kind: "Pod", Namespace: Namespace, Name: name}, UID: name,
			Created: c.Time, Since: c.Time, Scheduled: true, Ready: true,
			Labels: map[string]string{"app": "webhook"}, Ports: map[string]int32{"https": Port},
		},
		Listeners: map[int32]Listener{Port: Serving(c.Leaf)},
	}
	pod.Mount(SecretRef.Name)
	c.Pods = append(c.Pods, pod)
	return pod
}

// Mount makes the pod use these Secrets and no others.
func (p *Pod) Mount(secrets ...string) {
	p.Used = nil
	for _, name := range secrets {
		p.Used = append(p.Used, kube.SecretRef(Namespace, name).Use())
	}
}

// AddCaller adds a caller of the Service that trusts the first CA.
func (c *Cluster) AddCaller(kind, name string) *Caller {
	slot := kube.Slot{Destination: kube.Destination{Service: ServiceRef}, Port: 443, Bundle: []byte(c.CA.CertPEM)}
	if kind == Validating || kind == Mutating {
		slot.Name = "check.example.com"
	}
	caller := &Caller{Kind: kind, Name: name, Slot: slot}
	c.Callers = append(c.Callers, caller)
	return caller
}

// CallURL points the caller at a host.
func (c *Caller) CallURL(host string) {
	c.Destination, c.Port = kube.Destination{URL: "https://" + host + "/check"}, 0
}

// Trust makes ca the caller's only CA.
func (c *Caller) Trust(ca *testcert.Pair) { c.Bundle = []byte(ca.CertPEM) }

// Serving presents one leaf for every server name.
func Serving(leaf *testcert.Pair) Listener {
	return func(string) (*testcert.Pair, error) { return leaf, nil }
}

// NewCA makes a CA that lasts a year.
func NewCA() *testcert.Pair { return Must(testcert.NewCA(testcert.Options{})) }

// Issue makes a leaf.
func Issue(ca *testcert.Pair, opts testcert.Options) *testcert.Pair { return Must(ca.Issue(opts)) }

// Must panics if a certificate could not be made, which only a mistake in a test can cause.
func Must(pair *testcert.Pair, err error) *testcert.Pair {
	if err != nil {
		panic(err)
	}
	return pair
}
