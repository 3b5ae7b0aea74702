package acceptance

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"os/exec"
	"testing"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/child"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/programs"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/testcert"
)

// These are controls, with no provider: the fixture's set-ups do to a webhook what other tests rely on.

func TestFixtureStaleAndDelayedPodsServeTheEarlierPair(t *testing.T) {
	t.Parallel()
	f := newFixture(t, withReplicas(1))
	ca, old := f.installForeignTLS(testcert.Options{})
	earlier := f.secret()
	renewed := f.foreignLeaf(ca, testcert.Options{})

	release := f.delayStarts()
	f.check(f.cluster.Delete(f.ctx, f.onlyPod()))
	f.awaitDelayedPods(1)
	f.overwriteSecret(tlsData(ca, renewed))
	release()
	f.awaitServed(old.CertPEM)

	release = f.mountStale(earlier)
	f.restartPods()
	f.awaitServed(old.CertPEM)
	release()
	f.restartPods()
	f.awaitServed(renewed.CertPEM)
}

func (f *fixture) onlyPod() testcluster.Object {
	f.t.Helper()
	pods, err := f.cluster.Pods(f.ctx, f.workload("Deployment", webhookName))
	f.check(err)
	return &pods[0]
}

func TestFixtureFurtherCallersNeedTheirNamesInTheLeaf(t *testing.T) {
	t.Parallel()
	f := newFixture(t, hotReloading, readingSecret, strictServer(testcluster.OneCertificate))
	ca, _ := f.installForeignTLS(testcert.Options{})
	names := testcert.Options{DNSNames: []string{f.webhook.ServerName(), "second." + f.ns + ".svc"}}

	f.addSecondService("second", ca.CertPEM)
	f.expectContains(f.awaitFailedAdmissions(), "second.example.com")
	f.overwriteSecret(tlsData(ca, f.foreignLeaf(ca, names)))
	f.awaitAdmissions()

	f.addURLCaller(ca.CertPEM)
	f.expectContains(f.awaitFailedAdmissions(), "url.example.com")
	names.IPAddresses = []net.IP{net.ParseIP(f.clusterIP())}
	f.overwriteSecret(tlsData(ca, f.foreignLeaf(ca, names)))
	f.awaitAdmissions()
	f.expectNoCrashes()
}

func TestFixtureSelfManagedServerIsProvokedByAForeignCA(t *testing.T) {
	t.Parallel()
	f := newFixture(t, ownRotation)
	f.installSelfManagedTLS()
	ca := f.foreignCA(testcert.Options{})
	f.overwriteSecret(map[string]string{"ca.crt": ca.CertPEM + f.secretValue("ca.crt")})
	f.expectContains(f.awaitFailedAdmissions(), "unknown authority")
	if got := f.ownRotations(); got != 2 {
		t.Errorf("the pods generated %d CAs, want the first and one more", got)
	}
}

func TestFixtureKubectlReachesAPodUnlessTheRouteIsBroken(t *testing.T) {
	t.Parallel()
	f := newFixture(t, withReplicas(1))
	ca, _ := f.installForeignTLS(testcert.Options{})
	kubectl, err := programs.Path("kubectl")
	f.check(err)
	portForward := func() *exec.Cmd {
		return exec.CommandContext(f.ctx, kubectl, "port-forward", "--kubeconfig="+f.identity.Kubeconfig, "--cache-dir="+t.TempDir(),
			"--namespace="+f.ns, "--address=127.0.0.1", "service/"+webhookName, ":https")
	}

	restore := f.breakPortForwards(testcluster.RouteFails)
	output, _ := portForward().CombinedOutput()
	f.expectContains(string(output), "error upgrading connection")
	restore()

	cmd := portForward()
	stdout, err := cmd.StdoutPipe()
	f.check(err)
	process, err := child.Start(cmd)
	f.check(err)
	defer process.Kill()
	var address string
	_, err = fmt.Fscanf(stdout, "Forwarding from %s", &address)
	f.check(err)
	dialer := tls.Dialer{Config: &tls.Config{ServerName: f.webhook.ServerName(), RootCAs: x509.NewCertPool()}}
	dialer.Config.RootCAs.AddCert(ca.Cert)
	handshakes := f.handshakesDuring(func() {
		conn, err := dialer.DialContext(f.ctx, "tcp4", address)
		f.check(err)
		f.check(conn.Close())
	})
	if handshakes[f.onlyPod().GetName()] != 1 {
		t.Errorf("handshakes: %v, want one with the pod", handshakes)
	}
}
