package testcluster_test

import (
	"crypto/tls"
	"errors"
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/testcert"
)

func TestAPodAnswersByPortAndServerName(t *testing.T) {
	t.Parallel()
	ctx, w := install(t, "listeners")
	ca := newCA(t)
	for _, name := range []string{w.SecretName, "second", "sidecar"} {
		leaf := newLeaf(t, ca, testcert.Options{CommonName: name})
		write(ctx, t, testcluster.Webhook{Namespace: w.Namespace, SecretName: name}, dataOf(ca, leaf))
	}
	w.PodAnnotations = map[string]string{
		testcluster.ListenersAnnotation: "8443/second.example=second,9443=sidecar,8080=" + testcluster.PlainHTTP,
	}
	pod := podOf(w, "server")
	pod.Spec.Containers[0].Ports[0].Name = "https"
	pod.Spec.Containers = append(pod.Spec.Containers, corev1.Container{
		Name: "sidecar", Image: "example.com/sidecar", Ports: []corev1.ContainerPort{{Name: "https", ContainerPort: 9443}},
	})
	// The pod never becomes ready, so the Service reaches it only because it publishes such pods.
	defer cluster.HoldPods(w.Namespace)()
	service := w.Service()
	check(t, cluster.Edit(ctx, service, func() {
		service.Spec.PublishNotReadyAddresses = true
		service.Spec.Ports[0].TargetPort = intstr.FromString("https")
	}))
	check(t, cluster.Create(ctx, pod))

	for serverName, want := range map[string]string{"first.example": w.SecretName, "second.example": "second"} {
		dialer := tls.Dialer{Config: &tls.Config{ServerName: serverName, InsecureSkipVerify: true}}
		var got string
		dialer.Config.VerifyConnection = func(state tls.ConnectionState) error {
			got = state.PeerCertificates[0].Subject.CommonName
			return nil
		}
		check(t, testcluster.Eventually(ctx, func() error {
			conn, err := dialer.DialContext(ctx, "tcp", fmt.Sprintf("%s:%d", service.Spec.ClusterIP, testcluster.ServicePort))
			if err != nil {
				return err
			}
			return conn.Close()
		}))
		if got != want {
			t.Errorf("the Service answers %s with the pair of %s, want %s", serverName, got, want)
		}
	}
	for _, c := range []struct {
		port             int
		serverName, want string
	}{{8443, "", w.SecretName}, {8443, "second.example", "second"}, {9443, "second.example", "sidecar"}} {
		r := direct()
		r.serverName = c.serverName
		leaf, err := r.handshake(ctx, pod, c.port)
		check(t, err)
		if got := leaf.Subject.CommonName; got != c.want {
			t.Errorf("port %d answers %q with the pair of %s, want %s", c.port, c.serverName, got, c.want)
		}
	}
	if _, err := direct().handshake(ctx, pod, 8080); !errors.As(err, new(tls.RecordHeaderError)) {
		t.Errorf("the plain port gave %v, want a reply that is not TLS", err)
	}
}
