package testcluster

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/testcert"
)

type apiServer struct {
	mu      sync.Mutex
	etcdURL string
	process *program
	version *version.Version
	// policyFlags turn MutatingAdmissionPolicy on. They are empty for a version that lacks it or has it on already.
	policyFlags []string
}

// MutatingAdmissionPolicy is v1beta1 and off by default from the first version, and v1 and on from the second.
var policiesBeta, policiesStable = version.MajorMinor(1, 34), version.MajorMinor(1, 36)

func (c *Cluster) makeCredentials(context.Context) error {
	var err error
	if c.ca, err = testcert.NewCA(testcert.Options{CommonName: "testcluster"}); err != nil {
		return err
	}
	c.CAPEM = c.ca.CertPEM
	c.serving, err = c.ca.Issue(testcert.Options{
		CommonName:  "kube-apiserver",
		DNSNames:    []string{ServerName, "localhost"},
		IPAddresses: []net.IP{c.address, net.IPv4(127, 0, 0, 1)},
	})
	if err != nil {
		return err
	}
	return errors.Join(
		c.writeFile("ca.crt", c.CAPEM),
		c.writeFile("serving.crt", c.serving.CertPEM),
		c.writeFile("serving.key", c.serving.KeyPEM),
		c.writeFile("audit.yaml", auditPolicy),
	)
}

func (c *Cluster) startEtcd(ctx context.Context) error {
	client, err := c.freeEndpoint(ctx)
	if err != nil {
		return err
	}
	peer, err := c.freeEndpoint(ctx)
	if err != nil {
		return err
	}
	c.apiServer.etcdURL = "http://" + client
	etcd, err := c.run("etcd",
		"--data-dir="+c.path("etcd"),
		"--listen-client-urls=http://"+client,
		"--advertise-client-urls=http://"+client,
		"--listen-peer-urls=http://"+peer,
		"--initial-advertise-peer-urls=http://"+peer,
		"--initial-cluster=default=http://"+peer,
		"--unsafe-no-fsync",
	)
	if err != nil {
		return err
	}
	c.onStop(etcd.stop)
	return c.awaitStart(ctx, etcd, func() error {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp4", client)
		if err != nil {
			return err
		}
		return conn.Close()
	})
}

func (c *Cluster) startAPIServer(ctx context.Context) error {
	output, err := exec.CommandContext(ctx, c.programs["kube-apiserver"], "--version").Output()
	if err != nil {
		return fmt.Errorf("asking kube-apiserver for its version: %w", err)
	}
	number := strings.TrimPrefix(strings.TrimSpace(string(output)), "Kubernetes ")
	c.apiServer.version, err = version.ParseGeneric(number)
	if err != nil {
		return fmt.Errorf("reading the version of kube-apiserver: %w", err)
	}
	if c.apiServer.version.AtLeast(policiesBeta) && c.apiServer.version.LessThan(policiesStable) {
		c.apiServer.policyFlags = []string{
			"--feature-gates=MutatingAdmissionPolicy=true",
			"--runtime-config=admissionregistration.k8s.io/v1beta1=true",
		}
	}
	c.onStop(c.StopAPIServer)
	return c.RestartAPIServer(ctx)
}

// DisableAdmissionPolicies restarts the API server without MutatingAdmissionPolicy, which then stays off.
// Call it only on a cluster that no other test shares.
func (c *Cluster) DisableAdmissionPolicies(ctx context.Context) error {
	if c.apiServer.version.AtLeast(policiesStable) {
		return fmt.Errorf("kube-apiserver %s has MutatingAdmissionPolicy on by default; use a version before %s",
			c.apiServer.version, policiesStable)
	}
	c.apiServer.mu.Lock()
	c.apiServer.policyFlags = nil
	c.apiServer.mu.Unlock()
	return c.RestartAPIServer(ctx)
}

// StopAPIServer kills the API server, as a crash would. RestartAPIServer brings it back.
func (c *Cluster) StopAPIServer() {
	c.apiServer.mu.Lock()
	defer c.apiServer.mu.Unlock()
	if c.apiServer.process != nil {
		c.apiServer.process.stop()
	}
}

// RestartAPIServer kills the API server if it runs, starts it at the same
// address with the same data, and waits until it is ready.
func (c *Cluster) RestartAPIServer(ctx context.Context) error {
	c.StopAPIServer()
	c.apiServer.mu.Lock()
	defer c.apiServer.mu.Unlock()
	flags := []string{
		"--etcd-servers=" + c.apiServer.etcdURL,
		"--bind-address=" + c.address.String(),
		"--secure-port=" + c.Host[strings.LastIndex(c.Host, ":")+1:],
		"--advertise-address=127.0.0.1",
		"--endpoint-reconciler-type=none",
		"--service-cluster-ip-range=" + c.address.Mask(net.CIDRMask(16, 32)).String() + "/16",
		"--tls-cert-file=" + c.path("serving.crt"),
		"--tls-private-key-file=" + c.path("serving.key"),
		"--client-ca-file=" + c.path("ca.crt"),
		"--kubelet-certificate-authority=" + c.path("ca.crt"),
		"--kubelet-client-certificate=" + c.path("serving.crt"),
		"--kubelet-client-key=" + c.path("serving.key"),
		"--service-account-issuer=https://" + ServerName,
		"--service-account-key-file=" + c.path("serving.crt"),
		"--service-account-signing-key-file=" + c.path("serving.key"),
		"--authentication-token-webhook-config-file=" + c.path(tokenReviewerFile),
		"--authentication-token-webhook-version=v1",
		"--authentication-token-webhook-cache-ttl=0",
		"--authorization-mode=RBAC",
		// No controller runs that would make service accounts or untaint a new Node.
		"--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
		"--enable-priority-and-fairness=false",
		"--audit-policy-file=" + c.path("audit.yaml"),
		"--audit-log-path=" + c.audit.path,
		"--audit-log-mode=blocking",
		"--audit-log-maxsize=100000", // In megabytes: the reader does not follow rotations.
	}
	process, err := c.run("kube-apiserver", append(flags, c.apiServer.policyFlags...)...)
	if err != nil {
		return err
	}
	c.apiServer.process = process
	return c.awaitStart(ctx, process, func() error {
		_, err := c.GetPath(ctx, "/readyz")
		return err
	})
}

// startControllerManager returns only once controllers work. Until then the program exits
// if the API server is away for ten seconds; afterwards it waits for it to come back.
func (c *Cluster) startControllerManager(ctx context.Context) error {
	id, err := c.NewAdmin(unauditedUser)
	if err != nil {
		return err
	}
	// An APIService is Available only if its Service has Endpoints (1.29) or an EndpointSlice (1.34).
	controllers := "deployment,replicaset,statefulset,daemonset,garbagecollector,namespace,endpointslice"
	if c.apiServer.version.LessThan(version.MajorMinor(1, 34)) {
		controllers += ",endpoint"
	}
	manager, err := c.run("kube-controller-manager",
		"--kubeconfig="+id.Kubeconfig,
		"--secure-port=0",
		"--leader-elect=false",
		"--controllers="+controllers,
		"--kube-api-qps=1000",
		"--kube-api-burst=2000",
	)
	if err != nil {
		return err
	}
	c.controllerManager = manager
	c.onStop(manager.stop)
	for _, step := range c.controllerWaits(ctx) {
		if err := c.awaitStart(ctx, manager, step); err != nil {
			return err
		}
	}
	return nil
}

// controllerWaits are the steps of a Deployment's life, from its creation until its ReplicaSet is collected.
func (c *Cluster) controllerWaits(ctx context.Context) []func() error {
	canary := Webhook{Namespace: metav1.NamespaceSystem, Name: "canary", SecretName: "canary"}
	expectReplicaSets := func(want int) func() error {
		return func() error {
			sets, err := List[appsv1.ReplicaSet](ctx, c, canary.Namespace, "")
			if err == nil && len(sets) != want {
				return fmt.Errorf("there are %d ReplicaSets, and its controllers should leave %d", len(sets), want)
			}
			return err
		}
	}
	return []func() error{
		func() error { return c.Create(ctx, canary.Deployment()) },
		expectReplicaSets(1),
		func() error { return c.Delete(ctx, canary.Deployment()) },
		expectReplicaSets(0),
	}
}

func (c *Cluster) writeFile(name, content string) error {
	return os.WriteFile(c.path(name), []byte(content), 0o600)
}
