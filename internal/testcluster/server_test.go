package testcluster_test

import (
	"context"
	"crypto/x509"
	"fmt"
	"maps"
	"net"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/testcert"
)

func newCA(t *testing.T) *testcert.Pair {
	t.Helper()
	ca, err := testcert.NewCA(testcert.Options{})
	check(t, err)
	return ca
}

func newLeaf(t *testing.T, ca *testcert.Pair, opts testcert.Options) *testcert.Pair {
	t.Helper()
	leaf, err := ca.Issue(opts)
	check(t, err)
	return leaf
}

func dataOf(ca, leaf *testcert.Pair) map[string]string {
	return map[string]string{"ca.crt": ca.CertPEM, "tls.crt": leaf.CertPEM, "tls.key": leaf.KeyPEM}
}

func with(data map[string]string, key, value string) map[string]string {
	data = maps.Clone(data)
	data[key] = value
	return data
}

// write makes data the whole content of the webhook's Secret, and returns that version.
func write(ctx context.Context, t *testing.T, w testcluster.Webhook, data map[string]string) *corev1.Secret {
	t.Helper()
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: w.Namespace, Name: w.SecretName}}
	check(t, cluster.Apply(ctx, "test", secret))
	check(t, cluster.Edit(ctx, secret, func() { secret.Data, secret.StringData = nil, data }))
	return secret
}

func TestAStrictServerRunsOnlyWithASecretThatSuitsIt(t *testing.T) {
	t.Parallel()
	ca, other := newCA(t), newCA(t)
	good := with(dataOf(ca, newLeaf(t, ca, testcert.Options{})), "ca.crt", ca.CertPEM+other.CertPEM)
	for mode, bad := range map[string]map[string]string{
		testcluster.OneCertificate: with(good, "tls.crt", good["tls.crt"]+ca.CertPEM),
		testcluster.FirstCA:        with(good, "ca.crt", other.CertPEM+ca.CertPEM),
		testcluster.PKCS1Key:       dataOf(ca, newLeaf(t, ca, testcert.Options{PKCS8: true})),
		testcluster.MutualTLS:      dataOf(ca, newLeaf(t, ca, testcert.Options{ExtKeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}})),
	} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			ctx, w := install(t, mode)
			refusal := "CrashLoopBackOff: mode " + mode
			refused := write(ctx, t, w, bad)
			startPod(ctx, t, w, "lenient")
			w.PodAnnotations = map[string]string{testcluster.StrictAnnotation: mode}
			once, follower := podOf(w, "once"), podOf(reloading(w), "follower")
			check(t, cluster.Create(ctx, once, follower))
			awaitState(ctx, t, once, refusal)

			accepted := write(ctx, t, w, good)
			awaitState(ctx, t, once, "Ready")
			awaitState(ctx, t, follower, "Ready")

			write(ctx, t, w, bad)
			awaitState(ctx, t, follower, refusal)
			awaitServed(ctx, t, w, map[string]*corev1.Secret{"lenient": refused, "once": accepted})

			write(ctx, t, w, good)
			awaitState(ctx, t, follower, "Ready")
			if crashes, restarts := cluster.Crashes(w.Namespace), follower.Status.ContainerStatuses[0].RestartCount; len(crashes) != 1 || restarts != 1 {
				t.Errorf("%d restarts after the crashes %q, want one of each", restarts, crashes)
			}
		})
	}
}

func TestAServerThatDemandsAClientCertificateShowsItsOwnFirst(t *testing.T) {
	t.Parallel()
	ctx, w := install(t, "demand")
	w.PodAnnotations = map[string]string{testcluster.StrictAnnotation: testcluster.DemandsClientCertificate}
	issue(ctx, t, w)
	leaf, err := direct().handshake(ctx, startPod(ctx, t, w, "server"), testcluster.ServicePort)
	if err == nil || !leafIn(t, secretOf(ctx, t, w)).Equal(leaf) {
		t.Errorf("the handshake ended with %v, want a refusal after the pod's leaf", err)
	}
}

func TestAServerReadsItsSecretThroughTheAPI(t *testing.T) {
	t.Parallel()
	ctx, w := install(t, "reader")
	w.ReadsSecret = true
	pod := podOf(reloading(w), "server")
	check(t, cluster.Create(ctx, pod))
	awaitState(ctx, t, pod, `CrashLoopBackOff: secrets "tls" not found`)
	if len(pod.Spec.Volumes) > 0 {
		t.Errorf("the pod has the volumes %v", pod.Spec.Volumes)
	}
	for range 2 {
		issue(ctx, t, w)
		awaitServed(ctx, t, w, map[string]*corev1.Secret{"server": secretOf(ctx, t, w)})
	}
}

func TestAServerThatManagesItsSecretReplacesWhatItCannotVerify(t *testing.T) {
	t.Parallel()
	ctx, w := install(t, "rotator")
	w.PodAnnotations = map[string]string{testcluster.OwnRotationAnnotation: w.ServerName()}
	expectRotations := func(want int) {
		t.Helper()
		check(t, testcluster.Eventually(ctx, func() error {
			if got := cluster.OwnRotations(w.Namespace); got != want {
				return fmt.Errorf("%d rotations, want %d", got, want)
			}
			return nil
		}))
		secret := secretOf(ctx, t, w)
		awaitServed(ctx, t, w, map[string]*corev1.Secret{"a": secret, "b": secret})
	}
	write(ctx, t, w, nil)
	check(t, cluster.Create(ctx, podOf(w, "a"), podOf(w, "b")))
	expectRotations(1)

	ca, other := newCA(t), newCA(t)
	opts := testcert.Options{DNSNames: []string{w.ServerName()}}
	good := with(dataOf(ca, newLeaf(t, ca, opts)), "ca.key", ca.KeyPEM)
	appended := write(ctx, t, w, with(good, "ca.crt", ca.CertPEM+other.CertPEM))
	// A pod that starts has looked at the Secret.
	check(t, cluster.Delete(ctx, startPod(ctx, t, w, "c")))
	awaitServed(ctx, t, w, map[string]*corev1.Secret{"a": appended, "b": appended})
	expectRotations(1)

	write(ctx, t, w, with(good, "ca.key", other.KeyPEM))
	expectRotations(2)
	write(ctx, t, w, with(dataOf(ca, newLeaf(t, other, opts)), "ca.key", ca.KeyPEM))
	expectRotations(3)
}

const chartPod = `apiVersion: v1
kind: Pod
metadata:
  name: operator
  labels: {app: webhook}
spec:
  initContainers:
    - {name: migrate, image: example.com/migrate, volumeMounts: [{name: database, mountPath: /database}]}
    - {name: logs, image: example.com/logs, restartPolicy: Always}
  containers:
    - {name: agent, image: example.com/agent, volumeMounts: [{name: database, mountPath: /database}]}
    - name: manager
      image: example.com/manager
      ports: [{name: metrics, containerPort: 8080}, {name: webhook-server, containerPort: 9443}]
      volumeMounts:
        - {name: password, mountPath: /password}
        - {name: authority, mountPath: /authority}
        - {name: serving, mountPath: /serving}
  volumes:
    - {name: database, secret: {secretName: database}}
    - {name: password, secret: {secretName: password}}
    - {name: authority, secret: {secretName: authority}}
    - {name: extra, secret: {secretName: extra, optional: true}}
    - {name: access, projected: {sources: [{configMap: {name: kube-root-ca.crt}}]}}
    - {name: serving, projected: {sources: [{secret: {name: tls}}]}}
`

func TestAThirdPartyChartsPodServesItsPair(t *testing.T) {
	t.Parallel()
	ctx, w := install(t, "chart")
	ca := newCA(t)
	for name, data := range map[string]map[string]string{
		"database":   dataOf(ca, newLeaf(t, ca, testcert.Options{})),
		"password":   {"password": "example"},
		"authority":  dataOf(ca, ca),
		w.SecretName: dataOf(ca, newLeaf(t, ca, testcert.Options{DNSNames: []string{w.ServerName()}})),
	} {
		write(ctx, t, testcluster.Webhook{Namespace: w.Namespace, SecretName: name}, data)
	}
	service := w.Service()
	check(t, cluster.Refresh(ctx, service))
	port := int32(443)
	if l, err := new(net.ListenConfig).Listen(ctx, "tcp4", service.Spec.ClusterIP+":443"); err == nil {
		check(t, l.Close())
	} else {
		port = 4443
		t.Logf("using port %d: %v", port, err)
	}
	check(t, cluster.Edit(ctx, service, func() {
		service.Spec.Ports = []corev1.ServicePort{{Port: port, TargetPort: intstr.FromString("webhook-server")}}
	}))
	config := w.Validating()
	config.Webhooks[0].ClientConfig.Service.Port, config.Webhooks[0].ClientConfig.CABundle = &port, []byte(ca.CertPEM)
	check(t, cluster.Create(ctx, config))
	check(t, cluster.ApplyYAML(ctx, "test", w.Namespace, chartPod))

	pod := podOf(w, "operator")
	awaitState(ctx, t, pod, "Ready")
	check(t, cluster.AwaitAdmissions(ctx, w.Namespace))
	if statuses := pod.Status.InitContainerStatuses; len(statuses) != 2 || statuses[0].State.Terminated == nil || statuses[1].State.Running == nil {
		t.Errorf("init containers: %v, want one that has ended and a sidecar that runs", statuses)
	}
}

func TestAnAnnotationReplacesTheDeclaredPorts(t *testing.T) {
	t.Parallel()
	ctx, w := install(t, "annotated")
	issue(ctx, t, w)
	plain := w
	plain.SecretName, plain.PodAnnotations = "password", map[string]string{testcluster.PortsAnnotation: "none"}
	write(ctx, t, plain, map[string]string{"password": "example"})
	startPod(ctx, t, plain, "plain")

	w.PodAnnotations = map[string]string{testcluster.PortsAnnotation: "9443"}
	pod := startPod(ctx, t, w, "server")
	_, err := direct().handshake(ctx, pod, 9443)
	check(t, err)
	if _, err := direct().handshake(ctx, pod, testcluster.ServicePort); !strings.Contains(fmt.Sprint(err), "connection refused") {
		t.Errorf("the declared port gave %v, want a refusal", err)
	}
}
