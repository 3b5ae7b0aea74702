package realnode

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster"
)

// Served returns the chain that a pod of [ServerImage] presents at its own address.
func Served(ctx context.Context, pod corev1.Pod) ([]*x509.Certificate, error) {
	if pod.Status.PodIP == "" {
		return nil, fmt.Errorf("pod %s has no address yet", pod.Name)
	}
	dialer := &net.Dialer{Timeout: 10 * time.Second}
	raw, err := dialer.DialContext(ctx, "tcp", net.JoinHostPort(pod.Status.PodIP, strconv.Itoa(testcluster.ServicePort)))
	if err != nil {
		return nil, fmt.Errorf("pod %s: %w", pod.Name, err)
	}
	conn := tls.Client(raw, &tls.Config{InsecureSkipVerify: true}) // The caller judges the chain.
	defer conn.Close()
	if err := conn.HandshakeContext(ctx); err != nil {
		return nil, fmt.Errorf("pod %s: %w", pod.Name, err)
	}
	return conn.ConnectionState().PeerCertificates, nil
}

// Mounted returns what the kubelet has put under one key of a pod's Secret volume.
func Mounted(pod corev1.Pod, volume, key string) (string, error) {
	content, err := os.ReadFile(filepath.Join("/var/lib/kubelet/pods", string(pod.UID), "volumes", "kubernetes.io~secret", volume, key))
	return string(content), err
}
