package engine

import (
	"context"
	"maps"
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
)

// sighted is one ready pod that mounts the Secrets in the order of their names and serves a chain, which may be nil.
func sighted(t *testing.T, bundle, served pki.Certs, secrets map[string]*kube.Secret) *sighting {
	t.Helper()
	pod := kube.Pod{Ref: kube.Ref{Kind: "Pod", Namespace: namespace, Name: "pod"}, Ready: true}
	for _, name := range slices.Sorted(maps.Keys(secrets)) {
		pod.Used = append(pod.Used, kube.SecretRef(namespace, name).Use())
	}
	c := caller{callerRef, kube.Slot{Destination: kube.Destination{Service: serviceRef}, Port: 443, Bundle: []byte(bundle.PEM())}}
	s := &sighting{healthFacts: healthFacts{
		HealthSpec: HealthSpec{Service: serviceRef}, now: epoch, callers: []caller{c}, pods: []kube.Pod{pod},
		routes:  map[kube.Ref]*kube.Service{serviceRef: {Selector: "app=webhook"}},
		servers: map[podQuery][]server{queryOf(c): {{Pod: pod, service: serviceRef, chain: served}}},
	}}
	if err := s.findSecret(t.Context(), func(_ context.Context, ref kube.Ref) (*kube.Secret, error) { return secrets[ref.Name], nil }); err != nil {
		t.Fatal(err)
	}
	return s
}

func TestTheInventoryFindsTheSecretThatAServerLoads(t *testing.T) {
	type secrets = map[string]*kube.Secret
	ca, stranger := testCA(epoch.Add(-year)), issued(testCA(epoch), epoch)
	pair, other, expired, ending := issued(ca, epoch), issued(ca, epoch.Add(-day)), issued(ca, epoch.Add(-100*day)), issued(ca, epoch.Add(-80*day))
	holding := func(s pki.Serving) *kube.Secret { return secretWith(dataOf(s), "") }
	for name, c := range map[string]struct {
		served   pki.Certs
		secrets  secrets
		secret   string
		keys     Keys
		end      time.Time
		problems []Code
	}{
		"the served one of two":  {pair.Chain, secrets{"a": holding(other), "b": holding(pair)}, "b", DefaultKeys, pair.Chain[0].NotAfter, nil},
		"no answer":              {nil, secrets{"a": nil, "b": holding(other), "c": holding(pair)}, "b", DefaultKeys, other.Chain[0].NotAfter, nil},
		"a pod that is behind":   {ending.Chain, secrets{"a": holding(pair)}, "a", DefaultKeys, ending.Chain[0].NotAfter, []Code{PodLeafEndsSoon}},
		"a pod with a stranger":  {stranger.Chain, secrets{"a": holding(pair)}, "a", DefaultKeys, stranger.Chain[0].NotAfter, []Code{CallerRefusesPod}},
		"none, and an end ahead": {ending.Chain, nil, "", Keys{}, ending.Chain[0].NotAfter, []Code{CallerAcceptsUntil}},
		"a copy with no key": {pair.Chain, secrets{"a": secretWith(secretData{"ca.crt": []byte(pair.CertPEM)}, ""), "b": holding(pair)},
			"b", DefaultKeys, pair.Chain[0].NotAfter, nil},
		"expired, under other keys": {expired.Chain, secrets{"a": secretWith(secretData{"c": []byte(expired.CertPEM), "k": []byte(expired.KeyPEM), "r": []byte(ca.Chain().PEM())}, "")},
			"a", Keys{Cert: "c", Key: "k", CA: "r"}, expired.Chain[0].NotAfter, []Code{LeafExpired}},
		"a key that does not fit": {pair.Chain, secrets{"a": secretWith(secretData{"tls.crt": []byte(pair.CertPEM), "tls.key": []byte(other.KeyPEM)}, "")},
			"a", DefaultKeys, pair.Chain[0].NotAfter, []Code{PairUnloadable}},
		"both in one file": {pair.Chain, secrets{"a": secretWith(secretData{"all.pem": []byte(pair.KeyPEM + pair.CertPEM)}, "")},
			"a", Keys{}, pair.Chain[0].NotAfter, nil},
	} {
		t.Run(name, func(t *testing.T) {
			w := sighted(t, ca.Chain(), c.served, c.secrets).webhook(nil, false, 30*day)
			if w.Secret.Name != c.secret || w.Keys != c.keys || !w.End.Equal(c.end) || w.Problems == nil || !slices.Equal(codesIn(w.Problems...), c.problems) {
				t.Errorf("got Secret %q with keys %v, the end %s and problems %v", w.Secret.Name, w.Keys, w.End, codesIn(w.Problems...))
			}
		})
	}
}

func TestTheInventoryCallsNoWebhookHealthyWhoseCertificateItHasNotSeen(t *testing.T) {
	if w := sighted(t, testCA(epoch).Chain(), nil, nil).webhook(nil, false, day); w.Problems != nil {
		t.Errorf("the problems are %v, want them unknown", w.Problems)
	}
	if w := sighted(t, testCA(epoch.Add(-11*year)).Chain(), nil, nil).webhook(nil, false, day); !slices.Equal(codesIn(w.Problems...), []Code{CallerCAsEnd}) {
		t.Errorf("with an expired CA the problems are %v", codesIn(w.Problems...))
	}
}

func TestTheInventoryGivesTheEndOfTheCAInUse(t *testing.T) {
	used, spare := testCA(epoch.Add(-year)), testCA(epoch)
	if w := sighted(t, spare.Chain().With(used.Cert), issued(used, epoch).Chain, nil).webhook(nil, false, day); !w.CAEnd.Equal(used.Cert.NotAfter) {
		t.Errorf("got %s, want %s", w.CAEnd, used.Cert.NotAfter)
	}
}

func TestTheInventoryTellsWhoManagesASecretThatHasSeveralMarks(t *testing.T) {
	pair := issued(testCA(epoch), epoch)
	type mark = func(*kube.Secret)
	annotated := func(key, value string) mark {
		return func(s *kube.Secret) { metav1.SetMetaDataAnnotation(&s.ObjectMeta, key, value) }
	}
	ownedBy := func(kind string) mark {
		return func(s *kube.Secret) {
			s.OwnerReferences = []metav1.OwnerReference{{Kind: kind, Name: deploymentRef.Name}}
		}
	}
	ours, ourLeaf := annotated(kube.OwnerAnnotation, "id"), annotated(kube.RevisionAnnotation, string(pki.NewRevision(epoch, pair.Fingerprint())))
	certManager, chart := annotated("cert-manager.io/certificate-name", "webhook"), annotated("meta.helm.sh/release-name", "webhook")
	caKey := func(s *kube.Secret) { s.Data["ca.key"] = []byte("key") }
	writtenByHelm := func(s *kube.Secret) {
		s.ManagedFields = []metav1.ManagedFieldsEntry{{Manager: "helm", Time: &metav1.Time{Time: epoch}, FieldsV1: metav1.NewFieldsV1(`{"f:data":{"f:tls.crt":{}}}`)}}
	}
	for name, c := range map[string]struct {
		marks []mark
		want  Manager
	}{
		"taken over from cert-manager": {[]mark{certManager, ours, ourLeaf}, ManagedByProvider},
		"taken back by cert-manager":   {[]mark{certManager, ours}, ManagedByCertManager},
		"ours, and overwritten":        {[]mark{ours, chart, writtenByHelm}, ManagedByProvider},
		"a chart's, with its CA's key": {[]mark{chart, caKey, writtenByHelm}, ManagedByHelm},
		"rendered, and then filled":    {[]mark{chart, caKey}, ManagedByServer},
		"owned by the server":          {[]mark{ownedBy("Deployment")}, ManagedByServer},
		"owned by something else":      {[]mark{ownedBy("ClusterServiceVersion")}, ManagedByUnknown},
	} {
		secret := secretWith(dataOf(pair), "")
		for _, put := range c.marks {
			put(secret)
		}
		if got := sighted(t, pair.Bundle(), pair.Chain, map[string]*kube.Secret{"tls": secret}).manager([]kube.Ref{deploymentRef}, false); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
	if got := sighted(t, pair.Bundle(), pair.Chain, nil).manager(nil, true); got != ManagedByCertManager {
		t.Errorf("with no Secret and an injected CA, got %q", got)
	}
}
