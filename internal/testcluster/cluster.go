// Package testcluster runs a Kubernetes cluster on loopback, without containers.
//
// etcd, kube-apiserver and kube-controller-manager are the real programs. Only
// the node is a stand-in: it runs no images, but reports pods as a kubelet does
// and answers on each Service's cluster IP with the certificate that a pod
// loaded. Cluster IPs lie in 127.0.0.0/8, so the API server dials and verifies
// a webhook exactly as in production.
//
// Begin with [Start]. [Webhook] describes something to install, [Cluster.StartProber]
// measures admissions, and [Cluster.Requests] reads the audit log.
package testcluster

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/child"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/programs"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/testcert"
)

// Cluster is a running cluster. Its methods are safe for concurrent use, and
// the requests that they make stay out of the audit log.
type Cluster struct {
	// Host is the API server's URL. Its certificate also names [ServerName].
	Host string
	// CAPEM verifies the API server.
	CAPEM string
	// Admin may do anything.
	Admin *Identity
	// Dynamic is for what the typed methods do not cover.
	Dynamic dynamic.Interface

	dir       *child.Dir
	programs  map[string]string
	address   net.IP
	ca        *testcert.Pair
	serving   *testcert.Pair
	tokens    tokenStore
	http      *http.Client
	apiServer apiServer
	audit     auditLog
	node      *node

	controllerManager *program
	// health ends when fail is called, which is when a program exits unasked.
	health context.Context
	fail   context.CancelCauseFunc

	closers []func()
	stop    sync.Once
}

// ServerName is a DNS name in the API server's certificate.
const ServerName = "kubernetes.default.svc"

// Programs lists what a cluster needs, for callers that check all their needs at once.
func Programs() []string { return []string{"etcd", "kube-apiserver", "kube-controller-manager"} }

// Start brings up a new, empty cluster, and returns once its controllers work. ctx bounds
// only the start. Any number of clusters can run side by side, and none outlives this process.
func Start(ctx context.Context) (*Cluster, error) {
	paths, err := programs.Find(Programs()...)
	if err != nil {
		return nil, err
	}
	dir, err := child.TempDir("webhooktls-cluster-")
	if err != nil {
		return nil, err
	}
	c := &Cluster{dir: dir, programs: paths}
	c.health, c.fail = context.WithCancelCause(context.Background())
	c.audit.path = c.path("audit.log")
	c.onStop(dir.Remove)

	ctx, cancel := context.WithTimeout(ctx, 3*time.Minute)
	defer cancel()
	for _, step := range []func(context.Context) error{
		c.claimAddresses, c.makeCredentials, c.connect, c.startTokenReviewer,
		c.startEtcd, c.startAPIServer, c.startControllerManager, c.startNode,
	} {
		if err := step(ctx); err != nil {
			c.Stop()
			return nil, fmt.Errorf("starting the test cluster: %w", err)
		}
	}
	return c, nil
}

// Stop ends the cluster's processes and deletes its files.
func (c *Cluster) Stop() {
	c.stop.Do(func() {
		for _, closer := range slices.Backward(c.closers) {
			closer()
		}
	})
}

// ServingPair is the API server's certificate, for a proxy that stands in front of it.
func (c *Cluster) ServingPair() *testcert.Pair { return c.serving }

func (c *Cluster) onStop(closer func()) { c.closers = append(c.closers, closer) }

func (c *Cluster) path(name string) string { return filepath.Join(c.dir.Path, name) }

// claimPort is held on a cluster's first address, as a lock that other
// processes respect and that the kernel releases.
const claimPort = 28443

// claimAddresses takes one 127.x.0.0/16 for the control plane and the Services.
func (c *Cluster) claimAddresses(ctx context.Context) error {
	var err error
	for _, n := range rand.Perm(200) {
		address := net.IPv4(127, byte(20+n), 0, 1)
		var claim net.Listener
		if claim, err = listen(ctx, address.String(), claimPort); err != nil {
			continue
		}
		c.onStop(func() { _ = claim.Close() })
		c.address = address
		endpoint, err := c.freeEndpoint(ctx)
		c.Host = "https://" + endpoint
		return err
	}
	return fmt.Errorf("no address range in 127.0.0.0/8 can be used (the cluster needs Linux, which routes all of it): %w", err)
}

func (c *Cluster) freeEndpoint(ctx context.Context) (string, error) {
	l, err := listen(ctx, c.address.String(), 0)
	if err != nil {
		return "", err
	}
	return l.Addr().String(), l.Close()
}

func listen(ctx context.Context, ip string, port int32) (net.Listener, error) {
	return new(net.ListenConfig).Listen(ctx, "tcp4", fmt.Sprintf("%s:%d", ip, port))
}

func (c *Cluster) connect(context.Context) error {
	self, err := c.NewAdmin(unauditedUser)
	if err != nil {
		return err
	}
	if c.Admin, err = c.NewAdmin("admin"); err != nil {
		return err
	}
	// A certificate, unlike a token, keeps working while the token reviewer is busy.
	config := &rest.Config{
		Host:            c.Host,
		TLSClientConfig: rest.TLSClientConfig{CAData: []byte(c.CAPEM), CertData: []byte(self.CertPEM), KeyData: []byte(self.KeyPEM)},
		UserAgent:       unauditedUser,
		QPS:             -1,
		WarningHandler:  rest.NoWarnings{},
	}
	if c.http, err = rest.HTTPClientFor(config); err != nil {
		return err
	}
	c.onStop(c.http.CloseIdleConnections)
	c.Dynamic, err = dynamic.NewForConfigAndClient(config, c.http)
	return err
}

// Eventually calls try until it returns nil. When ctx ends first, the error quotes the last failure.
func Eventually(ctx context.Context, try func() error) error {
	var last error
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		err := try()
		if err == nil {
			return nil
		}
		if last == nil || ctx.Err() == nil {
			last = err
		}
		if !sleep(ctx, pause) {
			return fmt.Errorf("%w: %w", context.Cause(ctx), last)
		}
	}
}

// sleep reports whether the whole of d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
