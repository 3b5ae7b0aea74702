package inspect

import (
	"fmt"
	"net"
	"reflect"
	"strings"
	"testing"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/report"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/testcert"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/webhook"
)

func byURL(s *scene) {
	for i := range s.slots {
		s.slots[i].Destination = kube.Destination{URL: "https://hooks.example.com/admit"}
	}
}

func distrusted(s *scene) { s.trust(s.newCA(100 * day).CertPEM) }

func TestWhatIsNotSeenIsNeverOK(t *testing.T) {
	for name, c := range map[string]struct {
		change      change
		status      Status
		gaps, notes string
	}{
		"all is seen":             {all(), OK, "[]", "[]"},
		"the Secret stands in":    {unasked, OK, "[]", "[status-inferred]"},
		"the pods stand in":       {refusing("secrets"), OK, "[part-unchecked]", "[]"},
		"nothing stands in":       {all(unasked, unmounted), Unknown, "[status-unknown]", "[]"},
		"a hidden Service":        {refusing("services"), Unknown, "[part-unchecked]", "[]"},
		"a hidden kind of caller": {refusing("apiservices"), Unknown, "[kind-unlisted]", "[]"},
		"broken beside a gap":     {all(refusing("apiservices"), distrusted), Broken, "[kind-unlisted]", "[]"},
		"an end ahead":            {func(s *scene) { s.install(s.issue(s.ca, day)) }, Problem, "[]", "[]"},
		"a URL with two callers":  {all(withSecondService, byURL), Unknown, "[]", "[urls-unasked]"},
		"a URL whose CA ends": {
			all(byURL, func(s *scene) { s.trust(s.newCA(day).CertPEM) }), Problem, "[]", "[urls-unasked]"},
	} {
		s := newScene(t)
		c.change(s)
		o := s.overview()
		if len(o.Rows) != 1 || o.Rows[0].Status != c.status || codesOf(o.Gaps) != c.gaps || codesOf(o.Notes) != c.notes {
			t.Errorf("%s: got %d rows, the first %s, with gaps %v and notes %v",
				name, len(o.Rows), o.Rows[0].Status, o.Gaps, o.Notes)
		}
		if faulty := c.status == Broken || c.status == Problem; faulty != (len(o.Faults) > 0) {
			t.Errorf("%s: the faults are %v", name, o.Faults)
		}
	}
}

func TestOneFaultIsOneEntryHoweverManyShareIt(t *testing.T) {
	const configuration, secret = "ValidatingWebhookConfiguration/policy", "Secret/policy/tls"
	const pods = "Pod/policy/pod0 Pod/policy/pod1"
	expire := func(s *scene) { s.install(s.issue(s.ca, -day)) }
	for name, c := range map[string]struct {
		change            change
		code              report.Code
		objects, nextStep string
	}{
		"no CA":      {func(s *scene) { s.trust("") }, "caller-has-no-ca", configuration, "Put the CA"},
		"a wrong CA": {distrusted, "caller-distrusts", configuration + " " + secret, "Put the CA"},
		"a wrong CA in a webhook of ours": {
			all(ours, ourLeaf, distrusted), "caller-distrusts", configuration + " " + secret, "Run terraform apply"},
		"pods with a stranger": {func(s *scene) { s.served = s.issue(s.newCA(100*day), 50*day) },
			"caller-refuses-pod", configuration + " " + secret + " Pod/policy/pod0", "restart the pods"},
		"pods that are behind": {
			func(s *scene) { s.served = s.issue(s.ca, day) }, "pod-leaf-ends-soon", pods, "Restart"},
		"expired":                    {expire, "leaf-expired", secret, "Issue a new certificate"},
		"expired under cert-manager": {all(expire, certManager), "leaf-expired", secret, "cert-manager"},
		"pods that wait for their Secret": {func(s *scene) { s.unready, s.secrets["tls"] = true, nil }, "no-pod-ready",
			"Service/policy/second " + secret + " " + pods + " Service/policy/webhook", "Restore any Secret"},
	} {
		s := newScene(t)
		s.addCaller("webhook")
		s.addCaller("second")
		c.change(s)
		faults := s.overview().Faults
		if len(faults) != 1 {
			t.Errorf("%s: got %d faults: %v", name, len(faults), faults)
			continue
		}
		var objects []string
		for _, object := range faults[0].Objects {
			objects = append(objects, object.String())
		}
		got := faults[0]
		if got.Code != c.code || fmt.Sprint(got.Webhooks) != "[policy/second policy/webhook]" ||
			strings.Join(objects, " ") != c.objects || !strings.Contains(got.NextStep.Text, c.nextStep) {
			t.Errorf("%s: got %s of %s in %s, and then %q", name, got.Code, got.Webhooks, objects, got.NextStep)
		}
	}
}

func TestAWebhookIsLeftOutUnlessItIsSafeToTakeOver(t *testing.T) {
	for why, change := range map[report.Code]change{
		"in-a-workspace":       all(ours, ourLeaf),
		"cert-manager-owns":    certManager,
		"openshift-owns":       all(openShift, renderedBy("helm")),
		"secret-has-ca-key":    all(helmChart, caKey),
		"filled-by-operator":   all(writtenBy("elastic-operator"), renderedBy("helm")),
		"bundle-is-injected":   injectedBy("cert-manager.io/inject-ca-from-secret"),
		"secret-has-owner":     all(helmChart, ownedBy("ClusterServiceVersion")),
		"made-by-hook":         all(helmChart, annotated("helm.sh/hook", "pre-upgrade")),
		"writer-unknown":       writtenBy("controller"),
		"repair-first":         distrusted,
		"part-unchecked":       refusing("secrets"),
		"kind-unlisted":        refusing("apiservices"),
		"server-unknown":       all(unasked, unmounted),
		"called-by-url":        byURL,
		"no-secret-mounted":    unmounted,
		"no-workload-found":    func(s *scene) { s.workloads = nil },
		"serves-another":       func(s *scene) { s.served = s.issue(s.ca, 80*day) },
		"nothing-to-adopt":     withValue("tls.key", func(s *scene) string { return s.ca.KeyPEM }),
		"cannot-be-renewed":    func(s *scene) { s.secret().Immutable = new(true) },
		"secret-has-copy":      withValue("cert.pem", func(s *scene) string { return s.leaf.CertPEM }),
		"holds-further-ca":     withValue("ca.crt", func(s *scene) string { return s.newCA(day).CertPEM }),
		"shared-with-left-out": all(withSecondService, func(s *scene) { s.slots[0].Bundle = nil }),
	} {
		s := newScene(t)
		change(s)
		o := s.overview()
		if len(o.Takeovers) > 0 || len(o.LeftOut) != len(o.Rows) || o.LeftOut[0].Why.Code != why {
			t.Errorf("%s: offered %v, and left out %v", why, o.Takeovers, o.LeftOut)
		}
	}
}

func TestATakeoverKeepsWhatTheRunningCertificateHas(t *testing.T) {
	for name, c := range map[string]struct {
		change change
		want   func(*Takeover)
	}{
		"made with kubectl": {all(), func(*Takeover) {}},
		"near its end":      {func(s *scene) { s.install(s.issue(s.ca, day)) }, func(*Takeover) {}},
		"a chart's":         {helmChart, func(want *Takeover) { want.Rendered = true }},
		"two Services": {withSecondService, func(want *Takeover) {
			want.Names.Service, want.Names.Others = "second", []string{"webhook"}
		}},
		"a copy with its key": {
			withValue("all.pem", func(s *scene) string { return s.leaf.KeyPEM + s.leaf.CertPEM }),
			func(want *Takeover) { want.Keys.Combined = "all.pem" },
		},
		"RSA and further names": {
			func(s *scene) {
				s.install(s.issue(s.ca, 90*day, func(o *testcert.Options) {
					o.DNSNames = append(o.DNSNames, "webhook", "hooks.example.com", "${not a name}")
					o.RSABits, o.IPAddresses = 2048, []net.IP{net.IPv4(10, 0, 0, 1)}
				}))
			},
			func(want *Takeover) {
				want.Algorithm = "RSA-2048"
				want.Names.DNS, want.Names.IPs = []string{"hooks.example.com"}, []string{"10.0.0.1"}
			},
		},
	} {
		s := newScene(t)
		c.change(s)
		want := Takeover{
			Secret: kube.SecretRef("policy", "tls"), Keys: webhook.DefaultKeys, Algorithm: pki.ECDSAP256,
			Names: pki.Names{Service: "webhook", Namespace: "policy", ClusterDomain: "cluster.local"},
		}
		c.want(&want)
		if o := s.overview(); !reflect.DeepEqual(o.Takeovers, []Takeover{want}) || len(o.LeftOut) > 0 {
			t.Errorf("%s: offered %+v and left out %v, want %+v", name, o.Takeovers, o.LeftOut, want)
		}
	}
}
