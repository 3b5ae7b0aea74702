package realnode

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/testcert"
)

// The enclosure has its network to itself, so addresses are fixed. Those of the bridge are also in files/.
const (
	nodeName     = "node"
	nodeIP       = "10.244.0.1"
	podRange     = "10.244.0.0/24"
	serviceRange = "10.96.0.0/24"
	etcdURL      = "http://127.0.0.1:2379"
	apiAddress   = "127.0.0.1:6443"
	relayAddress = "127.0.0.1:6444"
)

const (
	// Kubeconfig is the path of an administrator's kubeconfig.
	Kubeconfig        = stateDir + "/admin.kubeconfig"
	kubeletKubeconfig = stateDir + "/kubelet.kubeconfig"
	tokenFile         = stateDir + "/tokens.csv"
	caFile            = stateDir + "/ca.crt"
	// One pair is the API server's, the relay's and the kubelet's, and signs service account tokens.
	certFile = stateDir + "/node.crt"
	keyFile  = stateDir + "/node.key"

	debianDir = labDir + "/debian/usr"
)

// Node is a running cluster of one real node. It ends with the enclosure.
type Node struct {
	// API reads and writes objects. Only the methods that need nothing but its Dynamic client may be used.
	API *testcluster.Cluster

	admin *http.Client
	relay relay
	// abort ends the start when a program exits.
	abort context.CancelCauseFunc
}

// Start brings up the cluster and waits until pods can run. Outside an enclosure it fails.
func Start(ctx context.Context) (*Node, error) {
	if err := checkContainment(); err != nil {
		return nil, fmt.Errorf("the real node only starts in its enclosure, by `make test-node`: %w", err)
	}
	ctx, cancel := context.WithTimeout(ctx, 3*time.Minute)
	defer cancel()
	n := &Node{}
	ctx, n.abort = context.WithCancelCause(ctx)
	for _, step := range []func(context.Context) error{fillEtc, n.makeCredentials, n.startControlPlane, n.startRuntime, refuseUnknownServices, n.startKubelet} {
		if err := step(ctx); err != nil {
			return nil, fmt.Errorf("starting the real node: %w", err)
		}
	}
	return n, nil
}

// Versions returns one line for each of the node's programs.
func Versions(ctx context.Context) (string, error) {
	var lines []string
	for _, program := range []string{"terraform", "kubelet", "containerd", "runc", "iptables"} {
		out, err := command(ctx, program, "--version").Output()
		if err != nil {
			return "", fmt.Errorf("%s --version: %w", program, err)
		}
		first, _, _ := strings.Cut(string(out), "\n")
		lines = append(lines, first)
	}
	return strings.Join(lines, "\n"), nil
}

func fillEtc(context.Context) error {
	return writeFiles(map[string]string{
		"/etc/hosts":       "127.0.0.1 localhost\n" + nodeIP + " " + nodeName + "\n",
		"/etc/passwd":      "root:x:0:0::" + stateDir + ":/bin/sh\n",
		"/etc/group":       "root:x:0:\n",
		"/etc/machine-id":  strings.Repeat("1", 32) + "\n",
		"/etc/resolv.conf": "",
	})
}

// makeCredentials writes the keys and tokens, and sets up the clients that use them.
func (n *Node) makeCredentials(context.Context) error {
	ca, err := testcert.NewCA(testcert.Options{CommonName: "realnode"})
	if err != nil {
		return err
	}
	// The group lets the API server call the kubelet, for port-forwards.
	pair, err := ca.Issue(testcert.Options{
		Organizations: []string{"system:masters"},
		IPAddresses:   []net.IP{net.IPv4(127, 0, 0, 1), net.ParseIP(nodeIP)},
	})
	if err != nil {
		return err
	}
	adminToken, kubeletToken := rand.Text(), rand.Text()
	err = writeFiles(map[string]string{
		caFile:            ca.CertPEM,
		certFile:          pair.CertPEM,
		keyFile:           pair.KeyPEM,
		tokenFile:         adminToken + ",admin,1,system:masters\n" + kubeletToken + ",system:node:" + nodeName + ",2,system:nodes\n",
		Kubeconfig:        kubeconfig(apiAddress, adminToken),
		kubeletKubeconfig: kubeconfig(relayAddress, kubeletToken),
	})
	if err != nil {
		return err
	}

	config := &rest.Config{Host: "https://" + apiAddress, BearerToken: adminToken, TLSClientConfig: rest.TLSClientConfig{CAFile: caFile}, QPS: -1}
	if n.admin, err = rest.HTTPClientFor(config); err != nil {
		return err
	}
	client, err := dynamic.NewForConfigAndClient(config, n.admin)
	if err != nil {
		return err
	}
	n.API = &testcluster.Cluster{Dynamic: client}
	return n.relay.start(ca, pair)
}

func kubeconfig(address, token string) string {
	return fmt.Sprintf(`apiVersion: v1
kind: Config
current-context: node
contexts: [{name: node, context: {cluster: node, user: node}}]
clusters: [{name: node, cluster: {server: "https://%s", certificate-authority: %q}}]
users: [{name: node, user: {token: %q}}]
`, address, caFile, token)
}

func (n *Node) startControlPlane(ctx context.Context) error {
	err := errors.Join(
		n.run("etcd", "--data-dir=/var/lib/etcd", "--unsafe-no-fsync",
			"--listen-client-urls="+etcdURL, "--advertise-client-urls="+etcdURL, "--listen-peer-urls=http://127.0.0.1:2380"),
		n.run("kube-apiserver",
			"--etcd-servers="+etcdURL,
			"--advertise-address="+nodeIP,
			"--service-cluster-ip-range="+serviceRange,
			"--tls-cert-file="+certFile,
			"--tls-private-key-file="+keyFile,
			"--token-auth-file="+tokenFile,
			"--authorization-mode=Node,RBAC",
			"--kubelet-preferred-address-types=InternalIP",
			"--kubelet-certificate-authority="+caFile,
			"--kubelet-client-certificate="+certFile,
			"--kubelet-client-key="+keyFile,
			"--service-account-issuer=https://"+apiAddress,
			"--service-account-key-file="+certFile,
			"--service-account-signing-key-file="+keyFile,
		),
	)
	if err != nil {
		return err
	}
	err = testcluster.Eventually(ctx, func() error {
		_, err := n.send(ctx, http.MethodGet, "/readyz", "")
		return err
	})
	if err != nil {
		return err
	}
	return errors.Join(
		n.run("kube-scheduler", "--kubeconfig="+Kubeconfig, "--secure-port=0", "--leader-elect=false"),
		n.run("kube-controller-manager", "--kubeconfig="+Kubeconfig, "--secure-port=0", "--leader-elect=false",
			"--root-ca-file="+caFile, "--service-account-private-key-file="+keyFile, "--flex-volume-plugin-dir=/var/lib/volume-plugins"),
	)
}

func (n *Node) startRuntime(ctx context.Context) error {
	if err := n.run("containerd", "--config="+labDir+"/files/containerd.toml"); err != nil {
		return err
	}
	server, err := os.ReadFile(labDir + "/bin/server")
	if err != nil {
		return err
	}
	images, err := imageArchive(server)
	if err != nil {
		return err
	}
	return testcluster.Eventually(ctx, func() error {
		cmd := command(ctx, "ctr", "--namespace=k8s.io", "images", "import", "-")
		cmd.Stdin = bytes.NewReader(images)
		if out, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("importing the images: %w: %s", err, out)
		}
		return nil
	})
}

// refuseUnknownServices covers a Service until kube-proxy has its rules. A connection from that
// time would stay in conntrack untranslated, and fail a later one that gets the same source port.
func refuseUnknownServices(ctx context.Context) error {
	if out, err := command(ctx, "iptables", "-A", "OUTPUT", "-d", serviceRange, "-j", "REJECT").CombinedOutput(); err != nil {
		return fmt.Errorf("iptables: %w: %s", err, out)
	}
	return nil
}

func (n *Node) startKubelet(ctx context.Context) error {
	err := errors.Join(
		n.run("kubelet", "--config="+labDir+"/files/kubelet.yaml", "--kubeconfig="+kubeletKubeconfig, "--node-ip="+nodeIP),
		n.run("kube-proxy", "--kubeconfig="+Kubeconfig, "--proxy-mode=iptables", "--cluster-cidr="+podRange,
			// These keep it from setting conntrack limits and route_localnet.
			"--conntrack-max-per-core=0",
			"--conntrack-tcp-timeout-established=0",
			"--conntrack-tcp-timeout-close-wait=0",
			"--iptables-localhost-nodeports=false",
		),
	)
	if err != nil {
		return err
	}
	return testcluster.Eventually(ctx, func() error {
		node, err := testcluster.Get[corev1.Node](ctx, n.API, "", nodeName)
		if err != nil {
			return err
		}
		// A node is born tainted, and stays so until the controllers have seen it ready.
		if len(node.Spec.Taints) > 0 {
			return fmt.Errorf("the node has the taint %s: %v", node.Spec.Taints[0].Key, node.Status.Conditions)
		}
		return nil
	})
}

// run starts a program that is to last as long as the enclosure.
func (n *Node) run(program string, args ...string) error {
	log, err := os.Create(filepath.Join(stateDir, "log", program+".log"))
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := command(context.Background(), program, args...)
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		return err
	}
	go func() {
		ended := cmd.Wait()
		text, _ := os.ReadFile(log.Name())
		fmt.Fprintf(os.Stderr, "%s has exited (%v). Its log ends:\n%s\n", program, ended, text[max(0, len(text)-2000):])
		n.abort(fmt.Errorf("%s has exited", program))
	}()
	return nil
}

// command finds a program in the lab, and points it to Debian's unpacked libraries.
func command(ctx context.Context, program string, args ...string) *exec.Cmd {
	// Debian names this folder after the architecture.
	xtables, _ := filepath.Glob(debianDir + "/lib/*/xtables")
	cmd := exec.CommandContext(ctx, "/usr/bin/env", append([]string{program}, args...)...)
	cmd.Env = []string{
		"PATH=" + labDir + "/bin:" + debianDir + "/bin:" + debianDir + "/sbin:/usr/sbin:/usr/bin",
		"HOME=" + stateDir,
		"CHECKPOINT_DISABLE=1",
	}
	if len(xtables) > 0 {
		cmd.Env = append(cmd.Env, "XTABLES_LIBDIR="+xtables[0], "LD_LIBRARY_PATH="+filepath.Dir(xtables[0]))
	}
	return cmd
}

func writeFiles(contents map[string]string) error {
	for path, content := range contents {
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			return err
		}
	}
	return nil
}
