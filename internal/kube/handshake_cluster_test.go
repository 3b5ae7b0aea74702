package kube_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime/pprof"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/faultproxy"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/testcert"
)

const handshakeAgent = "terraform-provider-webhooktls/test"

// servingPod is a pod on a real API server's stand-in node.
type servingPod struct {
	ctx     context.Context
	cluster *testcluster.Cluster
	ref     kube.Ref
	leaf    []byte
}

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func succeed(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func startServingPod(t *testing.T) servingPod {
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	t.Cleanup(cancel)
	cluster := must(testcluster.Start(ctx))(t)
	t.Cleanup(cluster.Stop)
	w := testcluster.Webhook{Namespace: "policy", Name: "webhook", SecretName: "tls", Replicas: 1}
	leaf := must(must(testcert.NewCA(testcert.Options{}))(t).Issue(testcert.Options{DNSNames: []string{w.ServerName()}}))(t)
	secret := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: w.Namespace, Name: w.SecretName},
		StringData: map[string]string{"tls.crt": leaf.CertPEM, "tls.key": leaf.KeyPEM},
	}
	succeed(t, cluster.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: w.Namespace}}, secret, w.Deployment()))
	workload := testcluster.Workload{Kind: "Deployment", Namespace: w.Namespace, Name: w.Name}
	succeed(t, cluster.AwaitRollout(ctx, workload))
	name := must(cluster.Pods(ctx, workload))(t)[0].Name
	return servingPod{ctx, cluster, kube.Ref{Kind: "Pod", Namespace: w.Namespace, Name: name}, leaf.Cert.Raw}
}

func (p servingPod) connect(t *testing.T, c kube.Connection) *kube.Client {
	t.Helper()
	if c.ClusterCA = p.cluster.CAPEM; c.Host == "" {
		c.Host = p.cluster.Host
	}
	return must(kube.NewClient(c, handshakeAgent, 0))(t)
}

// ask returns nil only if the pod showed its leaf.
func (p servingPod) ask(client *kube.Client) error {
	chain, err := client.Handshake(p.ctx, p.ref, testcluster.ServicePort, "webhook.policy.svc")
	if err == nil && !bytes.Equal(chain[0], p.leaf) {
		return errors.New("the pod showed another leaf")
	}
	return err
}

func TestHandshakesThroughARealAPIServer(t *testing.T) {
	p := startServingPod(t)
	t.Run("work with every kind of connection", p.testConnections)
	t.Run("use WebSocket where it is served, and else SPDY from then on", p.testProtocol)
	t.Run("need the permission, and ask for it once", p.testRefusal)
	t.Run("tell a silent pod from a broken route", p.testFailures)
	t.Run("leave no goroutine", p.testNoLeak)
}

func (p servingPod) testConnections(t *testing.T) {
	proxy := must(faultproxy.Start(p.cluster))(t)
	defer proxy.Close()
	tunnel := faultproxy.StartTunnel(p.cluster)
	defer tunnel.Close()
	plugin := func(status string) *kube.Exec {
		const version = "client.authentication.k8s.io/v1"
		credential := fmt.Sprintf(`{"apiVersion":%q,"kind":"ExecCredential","status":{%s}}`, version, status)
		return &kube.Exec{APIVersion: version, Command: "printenv", Args: []string{"CREDENTIAL"}, Env: map[string]string{"CREDENTIAL": credential}}
	}
	type identity = *testcluster.Identity
	for name, connection := range map[string]func(identity) kube.Connection{
		"token": func(id identity) kube.Connection { return kube.Connection{Token: id.Token} },
		"token-file": func(id identity) kube.Connection {
			file := filepath.Join(t.TempDir(), "token")
			succeed(t, os.WriteFile(file, []byte(id.Token), 0o600))
			return kube.Connection{TokenFile: file}
		},
		"certificate": func(id identity) kube.Connection {
			return kube.Connection{ClientCertificate: id.CertPEM, ClientKey: id.KeyPEM}
		},
		"exec": func(id identity) kube.Connection {
			return kube.Connection{Exec: plugin(fmt.Sprintf(`"token":%q`, id.Token))}
		},
		"exec-certificate": func(id identity) kube.Connection {
			return kube.Connection{Exec: plugin(fmt.Sprintf(`"clientCertificateData":%q,"clientKeyData":%q`, id.CertPEM, id.KeyPEM))}
		},
		"proxy": func(id identity) kube.Connection { return kube.Connection{Token: id.Token, ProxyURL: tunnel.URL} },
		"path": func(id identity) kube.Connection {
			return kube.Connection{Token: id.Token, Host: proxy.ServeUnder("/clusters/one")}
		},
	} {
		id := must(p.cluster.NewAdmin(name))(t)
		if err := p.ask(p.connect(t, connection(id))); err != nil {
			t.Errorf("%s: %v", name, err)
		}
		requests := must(p.cluster.Requests(p.ctx, id.Name))(t)
		if len(requests) == 0 || len(requests.FromProvider().Where(testcluster.Request.IsPortForward)) != len(requests) {
			t.Errorf("%s: the audit log has %v, want only port-forwards with our User-Agent", name, requests)
		}
	}
	if tunnel.Connections() == 0 {
		t.Error("nothing went through the proxy")
	}
}

func (p servingPod) testProtocol(t *testing.T) {
	var server struct{ GitVersion string }
	succeed(t, json.Unmarshal(must(p.cluster.GetPath(p.ctx, "/version"))(t), &server))
	want := []string{"GET", "GET"}
	if version.MustParse(server.GitVersion).LessThan(version.MajorMinor(1, 31)) {
		want = []string{"GET", "POST", "POST"}
	}
	proxy := must(faultproxy.Start(p.cluster))(t)
	defer proxy.Close()
	client := p.connect(t, kube.Connection{Host: proxy.URL, Token: p.cluster.Admin.Token})
	succeed(t, errors.Join(p.ask(client), p.ask(client)))
	if got := proxy.Seen(); !slices.EqualFunc(got, want, strings.HasPrefix) {
		t.Errorf("Kubernetes %s got %q, want %q", server.GitVersion, got, want)
	}
}

func (p servingPod) testRefusal(t *testing.T) {
	id := must(p.cluster.NewIdentity("refused"))(t)
	client := p.connect(t, kube.Connection{Token: id.Token})
	for range 3 {
		err := p.ask(client)
		const want = "get and create pods/portforward in namespace policy"
		got, _ := kube.MissingPermission(err)
		if got.String() != want || kube.IsRouteBroken(err) || kube.IsPodSilent(err) {
			t.Errorf("got %v", err)
		}
	}
	if requests := must(p.cluster.Requests(p.ctx, id.Name))(t); len(requests) != 2 {
		t.Errorf("the refusal took %v, want one request for each protocol", requests)
	}
	// The WebSocket is still refused, and SPDY is not.
	rule := rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"pods/portforward"}, Verbs: []string{"create"}}
	succeed(t, id.Grant(p.ctx, p.ref.Namespace, rule))
	succeed(t, p.ask(p.connect(t, kube.Connection{Token: id.Token})))
}

func (p servingPod) testFailures(t *testing.T) {
	admin := kube.Connection{Token: p.cluster.Admin.Token}
	client, gone := p.connect(t, admin), kube.Ref{Kind: "Pod", Namespace: p.ref.Namespace, Name: "gone"}
	for pod, says := range map[kube.Ref]string{gone: "not found", p.ref: "error forwarding port 9"} {
		if _, err := client.Handshake(p.ctx, pod, 9, ""); !kube.IsPodSilent(err) || kube.IsRouteBroken(err) || !strings.Contains(err.Error(), says) {
			t.Errorf("%s: got %v, want a silent pod and %q", pod, err, says)
		}
	}
	succeed(t, p.ask(client))

	restore := p.cluster.BreakPortForwards(p.ref.Namespace, testcluster.RouteFails)
	if err := p.ask(client); !kube.IsRouteBroken(err) || kube.IsPodSilent(err) {
		t.Errorf("got %v, want a broken route", err)
	}
	restore()
	succeed(t, p.ask(client))

	// These end at the caller's deadline, and must leave no connection behind.
	for _, fault := range []testcluster.RouteFault{testcluster.RouteHangs, testcluster.RouteStalls} {
		restore := p.cluster.BreakPortForwards(p.ref.Namespace, fault)
		ctx, cancel := context.WithTimeout(p.ctx, time.Second)
		_, err := client.Handshake(ctx, p.ref, testcluster.ServicePort, "")
		cancel()
		restore()
		if !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("fault %d gave %v", fault, err)
		}
	}
}

func (p servingPod) testNoLeak(t *testing.T) {
	ours := regexp.MustCompile(`moby/spdystream|coder/websocket|internal/kube/rest`)
	ctx, cancel := context.WithTimeout(p.ctx, 20*time.Second)
	defer cancel()
	// The stand-in node runs in this process, so a connection left open shows on its side too.
	succeed(t, testcluster.Eventually(ctx, func() error {
		var stacks strings.Builder
		if err := pprof.Lookup("goroutine").WriteTo(&stacks, 1); err != nil || !ours.MatchString(stacks.String()) {
			return err
		}
		return errors.New(stacks.String())
	}))
}
