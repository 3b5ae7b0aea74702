package engine

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/report"
)

// expectUpgrade reads a record of version 1, and then what this release makes of that.
func expectUpgrade[Record any](t *testing.T, f format[Record], v1 string, want Record) {
	t.Helper()
	stored := []byte(`{"version":1,"record":` + v1 + `}`)
	for range 2 {
		got, err := f.decode(stored)
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("%s\n got %+v, %v\nwant %+v", stored, got, err, want)
		}
		stored = must(f.encode(got))
	}
}

func TestACertificateOfVersion1LosesOnlyItsSentences(t *testing.T) {
	expectUpgrade(t, certificateFormat, `{
		"owner": {"id": "abc", "created": true}, "secret_type": "Opaque",
		"left": [{"Kind": "Secret", "Namespace": "policy", "Name": "earlier"}],
		"history": {
			"basis": {"ca": "c", "names": "n", "algorithm": "ECDSA-P256", "validity": 1000000000, "triggers": "t"},
			"since": "2030-03-01T12:00:00Z", "end": "2030-03-02T12:00:00Z", "last_end": "2030-03-03T12:00:00Z", "staged": true,
			"previous": [{"bridge_at": 1, "until": "2030-03-02T12:00:00Z", "last_end": "2030-03-03T12:00:00Z", "replaced": "2030-03-01T12:00:00Z"}]
		},
		"seen": {
			"at": "2030-03-01T12:00:00Z", "may_be_foreign": true,
			"hold": "ValidatingWebhookConfiguration/policy accepts the old leaf and would refuse the new one",
			"pods": {"unknown": "the right to list pods is missing"}
		}
	}`, CertificateRecord{
		Owner: Owner{ID: "abc", Created: true}, SecretType: kube.SecretOpaque,
		Left: []kube.Ref{kube.SecretRef(namespace, "earlier")},
		History: pki.History{
			Basis: pki.Basis{CA: "c", Names: "n", Algorithm: pki.ECDSAP256, Validity: time.Second, Triggers: "t"},
			Since: epoch, End: epoch.Add(day), LastEnd: epoch.Add(2 * day), Staged: true,
			Previous: []pki.Previous{{BridgeAt: 1, Until: epoch.Add(day), LastEnd: epoch.Add(2 * day), Replaced: epoch}},
		},
		Seen: CertificateObservation{At: epoch, MayBeForeign: true},
	})
}

func TestABundleOfVersion1KeepsWhatEachEntryCalled(t *testing.T) {
	expectUpgrade(t, bundleFormat, `{
		"owner": "abc", "config_maps": [{"namespace": "policy", "name": "ca", "keys": ["ca.crt"]}],
		"called": {
			"ValidatingWebhookConfiguration/policy (webhook b.example.com)": "https://example.com/Service/check",
			"ValidatingWebhookConfiguration/policy (webhook a.example.com)": "Service/policy/webhook",
			"APIService/v1.example.com": "Service/policy/webhook"
		},
		"seen": {"extra": ["f"], "lacking": true}
	}`, BundleRecord{
		Owner: "abc", Stores: []OwnedStore{{Object: kube.Ref{Kind: "ConfigMap", Namespace: namespace, Name: "ca"}, Keys: []string{"ca.crt"}}},
		Routes: []Route{
			{Object: kube.Ref{Kind: "APIService", Name: "v1.example.com"}, To: kube.Destination{Service: serviceRef}},
			{Object: callerRef, Entry: "a.example.com", To: kube.Destination{Service: serviceRef}},
			{Object: callerRef, Entry: "b.example.com", To: kube.Destination{URL: "https://example.com/Service/check"}},
		},
		Seen: BundleObservation{Extra: []string{"f"}, Lacking: true},
	})
}

func TestATriggerOfVersion1KeepsItsFreshWorkloads(t *testing.T) {
	expectUpgrade(t, restartFormat, `{"fresh": ["uid"], "stale": ["Deployment/policy/webhook"], "downtime": {"Deployment/policy/webhook": "its strategy is Recreate"}}`,
		RestartRecord{Fresh: []string{"uid"}})
}

func TestACAOfVersion1KeepsItsOwnerAndTimes(t *testing.T) {
	expectUpgrade(t, caFormat, `{"owner": {"id": "abc", "created": true}, "issued": "2030-03-01T12:00:00Z", "seen_at": "2030-03-02T12:00:00Z"}`,
		CARecord{Owner: Owner{ID: "abc", Created: true}, Issued: epoch, SeenAt: epoch.Add(day)})
}

// installed is a workspace after its first apply.
func installed(t *testing.T) *workspace {
	t.Helper()
	w := newWorkspace(newMemoryCluster())
	if err := w.apply(); err != nil {
		t.Fatal(err)
	}
	return w
}

func errorOf[T any](_ T, err error) error { return err }

func TestARecordThatIsNewerOrDamagedIsRefused(t *testing.T) {
	w := installed(t)
	s := w.state
	for resource, restore := range map[string]func([]byte) error{
		"CA":      func(record []byte) error { return errorOf(RestoreCA(s.ca.spec, s.ca.certPEM, s.ca.keyPEM, record)) },
		"bundle":  func(record []byte) error { return errorOf(RestoreBundle(s.bundle.attributes, record)) },
		"trigger": func(record []byte) error { return errorOf(RestoreTrigger(s.trigger.attributes, record)) },
		"certificate": func(record []byte) error {
			stored := s.certificate.StoredCertificate
			stored.Record = record
			return errorOf(w.cluster.engine().RestoreCertificate(s.certificate.spec, stored))
		},
	} {
		for record, want := range map[string]report.Code{
			``:                               "",
			`{"version":99,"record":{}}`:     "state-is-newer",
			`{"version":99,"record":"text"}`: "state-is-newer",
			`{"version":1,"record":{`:        "state-is-damaged",
			`{"version":1,"record":"text"}`:  "state-is-damaged",
			`{"version":1}`:                  "state-is-damaged",
			`{"version":-1,"record":{}}`:     "state-is-damaged",
			`{"record":{}}`:                  "state-is-damaged",
			`[]`:                             "state-is-damaged",
		} {
			if got := codeOf(restore([]byte(record))); got != want {
				t.Errorf("%s with the record %s: got %q, want %q", resource, record, got, want)
			}
		}
	}
}

func TestDamagedAttributesAreRefusedWithoutShowingTheKey(t *testing.T) {
	w := installed(t)
	s := w.state
	certificate := func(damage func(*certificateState)) error {
		c := *s.certificate
		damage(&c)
		return errorOf(w.cluster.engine().RestoreCertificate(c.spec, c.StoredCertificate))
	}
	for name, err := range map[string]error{
		"a CA with another key":    errorOf(RestoreCA(s.ca.spec, s.ca.certPEM, s.certificate.KeyPEM, s.ca.record)),
		"a key in place of a leaf": certificate(func(c *certificateState) { c.CertPEM = c.KeyPEM }),
		"no CA":                    certificate(func(c *certificateState) { c.spec.CA = pki.CA{} }),
		"a CA that is not on record": certificate(func(c *certificateState) {
			c.BundlePEM += testCA(epoch).Chain().PEM()
		}),
		"a bundle with no CAs":  errorOf(RestoreBundle(Bundle{}, s.bundle.record)),
		"a target with no kind": errorOf(RestoreBundle(Bundle{Spec: BundleSpec{Certs: s.bundle.attributes.Spec.Certs, Targets: []Target{{}}}}, s.bundle.record)),
	} {
		if codeOf(err) != "state-is-damaged" || strings.Contains(err.Error(), strings.Split(s.certificate.KeyPEM, "\n")[2]) {
			t.Errorf("%s: got %q", name, codeOf(err))
		}
	}
}

func TestStateThatLostItsRecordsKeepsItsKeysAndPods(t *testing.T) {
	w := installed(t)
	key, pod := w.state.certificate.KeyPEM, w.cluster.pods[0]
	w.state.ca.record, w.state.certificate.Record, w.state.bundle.record, w.state.trigger.record = nil, nil, nil, nil
	if err := w.apply(); err != nil {
		t.Fatal(err)
	}
	if p := must(w.plan()); !p.empty() || w.state.certificate.KeyPEM != key || w.cluster.pods[0] != pod {
		t.Errorf("new key %t, new pod %t, pending %v", w.state.certificate.KeyPEM != key, w.cluster.pods[0] != pod, p.pending())
	}
}
