package testcluster_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	utilversion "k8s.io/apimachinery/pkg/util/version"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/client-go/transport/spdy"
	"k8s.io/streaming/pkg/httpstream"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/faultproxy"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/testcert"
)

// route is a way to the API server.
type route struct {
	config    *rest.Config
	webSocket bool
	// serverName is sent in the handshake, unless it is empty.
	serverName string
}

func configFor(host string, id *testcluster.Identity) *rest.Config {
	return &rest.Config{Host: host, BearerToken: id.Token, TLSClientConfig: rest.TLSClientConfig{CAData: []byte(cluster.CAPEM)}}
}

func direct() route { return route{config: configFor(cluster.Host, cluster.Admin)} }

func (r route) dial(pod *corev1.Pod) (httpstream.Connection, error) {
	address, err := url.Parse(r.config.Host + "/api/v1/namespaces/" + pod.Namespace + "/pods/" + pod.Name + "/portforward")
	if err != nil {
		return nil, err
	}
	transport, upgrader, err := spdy.RoundTripperFor(r.config)
	if err != nil {
		return nil, err
	}
	dialer := spdy.NewDialerForStreaming(upgrader, &http.Client{Transport: transport}, http.MethodPost, address)
	if r.webSocket {
		if dialer, err = portforward.NewSPDYOverWebsocketDialerForStreaming(address, r.config); err != nil {
			return nil, err
		}
	}
	conn, _, err := dialer.Dial(portforward.PortForwardProtocolV1Name)
	return conn, err
}

// handshake returns the leaf that a pod shows on a port, also where the handshake then fails.
func (r route) handshake(ctx context.Context, pod *corev1.Pod, port int) (leaf *x509.Certificate, err error) {
	conn, err := r.dial(pod)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	streams := map[string]httpstream.Stream{}
	for _, kind := range []string{corev1.StreamTypeError, corev1.StreamTypeData} {
		headers := http.Header{}
		headers.Set(corev1.StreamType, kind)
		headers.Set(corev1.PortHeader, strconv.Itoa(port))
		headers.Set(corev1.PortForwardRequestIDHeader, "0")
		if streams[kind], err = conn.CreateStream(headers); err != nil {
			return nil, err
		}
	}
	near, far := net.Pipe()
	defer near.Close()
	go func() { _, _ = io.Copy(streams[corev1.StreamTypeData], far) }()
	go func() {
		_, _ = io.Copy(far, streams[corev1.StreamTypeData])
		_ = far.Close()
	}()
	config := &tls.Config{ServerName: r.serverName, InsecureSkipVerify: true}
	config.VerifyConnection = func(state tls.ConnectionState) error {
		leaf = state.PeerCertificates[0]
		return nil
	}
	err = tls.Client(near, config).HandshakeContext(ctx)
	if err != nil && leaf == nil && ctx.Err() == nil && !errors.As(err, new(tls.RecordHeaderError)) {
		message, _ := io.ReadAll(streams[corev1.StreamTypeError])
		return nil, fmt.Errorf("error stream: %s", message)
	}
	return leaf, err
}

// protocols lists the values of route.webSocket that the API server supports.
func protocols(ctx context.Context, t *testing.T) []bool {
	t.Helper()
	body, err := cluster.GetPath(ctx, "/version")
	check(t, err)
	var info version.Info
	check(t, json.Unmarshal(body, &info))
	if utilversion.MustParse(info.GitVersion).LessThan(utilversion.MajorMinor(1, 31)) {
		return []bool{false}
	}
	return []bool{false, true}
}

func podOf(w testcluster.Webhook, name string) *corev1.Pod {
	template := w.PodTemplate()
	template.Namespace, template.Name = w.Namespace, name
	return &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
}

// awaitState waits until a pod is "Ready", or its first container waits for a reason that contains want.
func awaitState(ctx context.Context, t *testing.T, pod *corev1.Pod, want string) {
	t.Helper()
	check(t, testcluster.Eventually(ctx, func() error {
		if err := cluster.Refresh(ctx, pod); err != nil || len(pod.Status.ContainerStatuses) == 0 {
			return errors.Join(err, errors.New("the pod has no status"))
		}
		status := pod.Status.ContainerStatuses[0]
		if waiting := status.State.Waiting; status.Ready && want == "Ready" || waiting != nil && strings.Contains(waiting.Reason+": "+waiting.Message, want) {
			return nil
		}
		return fmt.Errorf("pod %s is %v, want %s", pod.Name, &status.State, want)
	}))
}

func startPod(ctx context.Context, t *testing.T, w testcluster.Webhook, name string) *corev1.Pod {
	t.Helper()
	pod := podOf(w, name)
	check(t, cluster.Create(ctx, pod))
	awaitState(ctx, t, pod, "Ready")
	return pod
}

func secretOf(ctx context.Context, t *testing.T, w testcluster.Webhook) *corev1.Secret {
	t.Helper()
	secret, err := testcluster.Get[corev1.Secret](ctx, cluster, w.Namespace, w.SecretName)
	check(t, err)
	return secret
}

func leafIn(t *testing.T, secret *corev1.Secret) *x509.Certificate {
	t.Helper()
	chain, err := testcert.Parse(string(secret.Data["tls.crt"]))
	check(t, err)
	return chain[0]
}

func TestAPortForwardReachesThatPodsPairOnADeclaredPortOnly(t *testing.T) {
	t.Parallel()
	ctx, w := install(t, "forward")
	leaves := map[*corev1.Pod]*x509.Certificate{}
	for _, name := range []string{"old", "new"} {
		issue(ctx, t, w)
		leaves[startPod(ctx, t, w, name)] = leafIn(t, secretOf(ctx, t, w))
	}
	w.SecretName = "absent"
	waiting := podOf(w, "waiting")
	check(t, cluster.Create(ctx, waiting))
	awaitState(ctx, t, waiting, "ContainerCreating")

	webSockets := protocols(ctx, t)
	for _, webSocket := range webSockets {
		r := route{config: direct().config, webSocket: webSocket}
		for pod, want := range leaves {
			if got, err := r.handshake(ctx, pod, testcluster.ServicePort); err != nil || !got.Equal(want) {
				t.Errorf("WebSocket %t: pod %s did not show its own leaf: %v", webSocket, pod.Name, err)
			}
		}
		for pod, port := range map[*corev1.Pod]int{podOf(w, "old"): 9999, waiting: testcluster.ServicePort} {
			if _, err := r.handshake(ctx, pod, port); !strings.Contains(fmt.Sprint(err), "error stream: error forwarding port") {
				t.Errorf("WebSocket %t: port %d of pod %s gave %v, want a refusal on the error stream", webSocket, port, pod.Name, err)
			}
		}
	}
	if got, want := cluster.Handshakes(w.Namespace), map[string]int{"old": len(webSockets), "new": len(webSockets)}; !maps.Equal(got, want) {
		t.Errorf("handshakes: %v, want %v", got, want)
	}
}

func TestABrokenRouteFailsOrHangsUntilItIsRestored(t *testing.T) {
	t.Parallel()
	ctx, w := install(t, "route")
	issue(ctx, t, w)
	pod := startPod(ctx, t, w, "server")
	for _, fault := range []testcluster.RouteFault{testcluster.RouteFails, testcluster.RouteHangs, testcluster.RouteStalls} {
		restore := cluster.BreakPortForwards(w.Namespace, fault)
		outcome := make(chan error, 1)
		go func() {
			_, err := direct().handshake(ctx, pod, testcluster.ServicePort)
			outcome <- err
		}()
		silence := time.After(2 * time.Second)
		if fault == testcluster.RouteFails {
			silence = nil
		}
		select {
		case err := <-outcome:
			if err == nil || fault != testcluster.RouteFails {
				t.Errorf("fault %d: the port-forward ended with %v", fault, err)
			}
		case <-silence:
		}
		restore()
	}
	_, err := direct().handshake(ctx, pod, testcluster.ServicePort)
	check(t, err)
}

func TestAPortForwardCrossesTheProxiesAndIsNoWrite(t *testing.T) {
	t.Parallel()
	ctx, w := install(t, "cross")
	issue(ctx, t, w)
	pod := startPod(ctx, t, w, "server")
	id, err := cluster.NewAdmin(w.Namespace)
	check(t, err)
	proxy, err := faultproxy.Start(cluster)
	check(t, err)
	defer proxy.Close()
	proxy.Add(faultproxy.Rule{Match: faultproxy.Writes(""), Fault: faultproxy.Reset()})
	proxy.Add(faultproxy.Rule{Match: faultproxy.Reads(""), Fault: faultproxy.Reset()})
	forwards := proxy.Add(faultproxy.Rule{Match: faultproxy.PortForwards, Fault: faultproxy.Before(func() {})})
	proxy.ShiftDate(time.Minute)
	tunnel := faultproxy.StartTunnel(cluster)
	defer tunnel.Close()
	address, err := url.Parse(tunnel.URL)
	check(t, err)
	tunnelled := configFor(cluster.Host, id)
	tunnelled.Proxy = http.ProxyURL(address)

	webSockets := protocols(ctx, t)
	for _, webSocket := range webSockets {
		for _, config := range []*rest.Config{configFor(proxy.ServeUnder("/clusters/one"), id), tunnelled} {
			_, err := route{config: config, webSocket: webSocket}.handshake(ctx, pod, testcluster.ServicePort)
			check(t, err)
		}
	}
	if n := len(webSockets); forwards.Hits() != n || tunnel.Connections() != n {
		t.Errorf("%d crossed the proxy and %d the tunnel, want %d each", forwards.Hits(), tunnel.Connections(), n)
	}
	requests, err := cluster.Requests(ctx, id.Name)
	check(t, err)
	if len(requests.Where(testcluster.Request.IsPortForward)) != 2*len(webSockets) || len(requests.Writes()) != 0 {
		t.Errorf("audit log: %v, want port-forwards and no write", requests)
	}
}

func TestAServiceReachesOnlyATargetPortThatThePodDeclares(t *testing.T) {
	t.Parallel()
	ctx, w := install(t, "target")
	check(t, cluster.Create(ctx, w.Validating()))
	trust(ctx, t, w.Validating(), webhookBundle, issue(ctx, t, w))
	pod := podOf(w, "server")
	pod.Spec.Containers[0].Ports = []corev1.ContainerPort{{Name: "webhook", ContainerPort: 9443}}
	check(t, cluster.Create(ctx, pod))
	awaitState(ctx, t, pod, "Ready")

	for _, step := range []struct {
		target   intstr.IntOrString
		admitted int
	}{{intstr.FromInt32(9443), 1}, {intstr.FromInt32(testcluster.ServicePort), 0}, {intstr.FromString("webhook"), 1}, {intstr.FromString("other"), 0}} {
		service := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: w.Namespace, Name: w.Name}}
		check(t, cluster.Edit(ctx, service, func() { service.Spec.Ports[0].TargetPort = step.target }))
		check(t, testcluster.Eventually(ctx, func() error {
			if got := cluster.Probe(ctx, w.Namespace, 3); got.Admitted != 3*step.admitted || got.Bypassed > 0 {
				return fmt.Errorf("target port %s: %s", &step.target, got)
			}
			return nil
		}))
	}
}
