package testcluster_test

import (
	"fmt"
	"net"
	"strings"
	"testing"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/testcert"
)

func TestProbesPassThroughAURLAndASecondService(t *testing.T) {
	t.Parallel()
	ctx, w := install(t, "callers")
	w = reloading(w)
	service := w.Service()
	check(t, cluster.Refresh(ctx, service))
	check(t, cluster.Create(ctx, w.SecondService("second"), w.Deployment()))
	ca := newCA(t)
	for _, config := range []*admissionregistrationv1.ValidatingWebhookConfiguration{
		w.Validating(), w.ValidatingThrough("second"), w.ValidatingByURL(service.Spec.ClusterIP),
	} {
		config.Webhooks[0].ClientConfig.CABundle = []byte(ca.CertPEM)
		check(t, cluster.Create(ctx, config))
	}
	names := []string{w.ServerName(), "second." + w.Namespace + ".svc"}
	addresses := []net.IP{net.ParseIP(service.Spec.ClusterIP)}

	for entry, lacking := range map[string]testcert.Options{
		"url.example.com":    {DNSNames: names},
		"second.example.com": {DNSNames: names[:1], IPAddresses: addresses},
	} {
		write(ctx, t, w, dataOf(ca, newLeaf(t, ca, lacking)))
		check(t, testcluster.Eventually(ctx, func() error {
			if got := cluster.Probe(ctx, w.Namespace, 1).String(); !strings.Contains(got, entry) || !strings.Contains(got, "x509") {
				return fmt.Errorf("got %s, want %s to refuse the leaf", got, entry)
			}
			return nil
		}))
		write(ctx, t, w, dataOf(ca, newLeaf(t, ca, testcert.Options{DNSNames: names, IPAddresses: addresses})))
		check(t, cluster.AwaitAdmissions(ctx, w.Namespace))
	}
}
