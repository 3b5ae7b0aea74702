package inspect

import (
	"testing"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/testcert"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/webhook"
)

func TestTheInventoryFindsTheSecretThatAServerLoads(t *testing.T) {
	type secrets = map[string]*kube.Secret
	type data = map[string]string
	s := newScene(t)
	pair, other, stranger := s.leaf, s.issue(s.ca, 89*day), s.issue(s.newCA(100*day), 88*day)
	expired, ending := s.issue(s.ca, -10*day), s.issue(s.ca, 10*day)
	usual, none := webhook.DefaultKeys, webhook.Keys{}
	for name, c := range map[string]struct {
		served   *testcert.Pair
		secrets  secrets
		secret   string
		keys     webhook.Keys
		leaf     *testcert.Pair
		problems string
	}{
		"the served one of two": {pair, secrets{"a": s.holding(other), "b": s.holding(pair)}, "b", usual, pair, "[]"},
		"no answer": {
			nil, secrets{"a": nil, "b": s.holding(other), "c": s.holding(pair)}, "b", usual, other, "[]"},
		"a pod that is behind":   {ending, secrets{"a": s.holding(pair)}, "a", usual, ending, "[pod-leaf-ends-soon]"},
		"a pod with a stranger":  {stranger, secrets{"a": s.holding(pair)}, "a", usual, stranger, "[caller-refuses-pod]"},
		"none, and an end ahead": {ending, nil, "", none, ending, "[caller-accepts-until]"},
		"a copy with no key": {pair, secrets{"a": secretWith(data{"ca.crt": pair.CertPEM}), "b": s.holding(pair)},
			"b", usual, pair, "[]"},
		"expired, under other keys": {
			expired, secrets{"a": secretWith(data{"c": expired.CertPEM, "k": expired.KeyPEM, "r": s.ca.CertPEM})},
			"a", webhook.Keys{Cert: "c", Key: "k", CA: "r"}, expired, "[leaf-expired]"},
		"a key that does not fit": {
			pair, secrets{"a": secretWith(data{"tls.crt": pair.CertPEM, "tls.key": other.KeyPEM})},
			"a", usual, pair, "[pair-unloadable]"},
		"both in one file": {pair, secrets{"a": secretWith(data{"all.pem": pair.KeyPEM + pair.CertPEM})},
			"a", none, pair, "[]"},
	} {
		s.pods, s.served, s.secrets = 1, c.served, c.secrets
		w := s.webhook()
		if w.Secret.Ref.Name != c.secret || w.Keys != c.keys || !w.Leaf.Equal(c.leaf.Cert) {
			t.Errorf("%s: got Secret %q with keys %v, and the end %s", name, w.Secret.Ref.Name, w.Keys, w.Leaf.NotAfter)
		}
		if w.Problems == nil || codesOf(w.Problems) != c.problems {
			t.Errorf("%s: the problems are %#v, want %s", name, w.Problems, c.problems)
		}
	}
}

func TestTheInventoryCallsNoWebhookHealthyWhoseCertificateItHasNotSeen(t *testing.T) {
	s := newScene(t)
	all(unasked, unmounted)(s)
	if w := s.webhook(); w.Problems != nil {
		t.Errorf("the problems are %v, want them unknown", w.Problems)
	}
	s.trust(s.newCA(-day).CertPEM)
	if got := codesOf(s.webhook().Problems); got != "[caller-cas-end]" {
		t.Errorf("with an expired CA the problems are %s", got)
	}
}

func TestTheInventoryGivesTheEndOfTheCAInUse(t *testing.T) {
	s := newScene(t)
	s.trust(s.newCA(20*365*day).CertPEM + s.ca.CertPEM)
	if got := s.webhook().CAEnd; !got.Equal(s.ca.Cert.NotAfter) {
		t.Errorf("got %s, want %s", got, s.ca.Cert.NotAfter)
	}
}

func injectedBy(annotation string) change { return func(s *scene) { s.injector = annotation } }

func TestTheInventoryTellsWhoManagesASecret(t *testing.T) {
	release, operator := annotated("meta.helm.sh/release-name", "webhook"), writtenBy("elastic-operator")
	argo := "argocd-controller"
	for name, c := range map[string]struct {
		change change
		want   Manager
	}{
		"taken over from cert-manager":   {all(certManager, ours, ourLeaf), ManagedByProvider},
		"taken back by cert-manager":     {all(certManager, ours), ManagedByCertManager},
		"ours, and overwritten":          {all(ours, helmChart), ManagedByProvider},
		"OpenShift's":                    {openShift, ManagedByOpenShift},
		"OpenShift's, with Helm's label": {all(openShift, renderedBy("helm")), ManagedByOpenShift},
		"a chart's, with its CA's key":   {all(helmChart, caKey), ManagedByHelm},
		"a chart's, through Flux":        {writtenBy("helm-controller"), ManagedByHelm},
		"a chart's, through Argo CD":     {all(writtenBy(argo), renderedBy(argo)), ManagedByHelm},
		"a chart's, with no record":      {all(release, unrecorded), ManagedByHelm},
		"a chart's, mended by hand":      {all(writtenBy("kubectl-edit"), renderedBy("helm")), ManagedByHelm},
		"rendered, and then self-filled": {all(release, caKey, unrecorded), ManagedByServer},
		"rendered by Helm, then filled":  {all(operator, renderedBy("helm")), ManagedByServer},
		"rendered by Argo, then filled":  {all(operator, renderedBy(argo)), ManagedByServer},
		"owned by the server":            {ownedBy("Deployment"), ManagedByServer},
		"owned by something else":        {ownedBy("ClusterServiceVersion"), ManagedByUnknown},
		"with no mark":                   {operator, ManagedByUnknown},
		"hidden":                         {refusing("secrets"), ""},
		"none, cert-manager injects": {
			all(unmounted, injectedBy("cert-manager.io/inject-ca-from")), ManagedByCertManager},
		"none, OpenShift injects": {
			all(unmounted, injectedBy("service.beta.openshift.io/inject-cabundle")), ManagedByOpenShift},
	} {
		s := newScene(t)
		c.change(s)
		if got := s.webhook().Manager; got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
