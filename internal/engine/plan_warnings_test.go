package engine

import (
	"context"
	"crypto/x509"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/report"
)

func signWith(spec *WebhookSpec, ca pki.CA) { spec.OwnCA, spec.Certificate.CA = false, ca }

func shortLivedCA() pki.CA {
	return customCA(epoch, func(c *x509.Certificate) { c.NotAfter = epoch.Add(30 * day) })
}

// expectForetold fails the test unless both a plan and its apply warn with this text.
func expectForetold(t *testing.T, text string, planned, applied []report.Finding) {
	t.Helper()
	for stage, warnings := range map[string][]report.Finding{"plan": planned, "apply": applied} {
		if said := textOf(warnings...); !strings.Contains(said, text) {
			t.Errorf("the %s does not say %q, but:\n%s", stage, text, said)
		}
	}
}

func TestAnUpdatesPlanHasTheWarningsOfItsApply(t *testing.T) {
	for text, change := range map[string]func(*memoryCluster, *WebhookSpec){
		"Secret/policy/webhook-tls is no longer renewed": func(_ *memoryCluster, s *WebhookSpec) {
			s.Certificate.Secret.Name = "other"
		},
		"The earlier data keys": func(_ *memoryCluster, s *WebhookSpec) { s.Certificate.Keys.CA = "other" },
		"webhook-tls-ca is no longer kept up to date": func(_ *memoryCluster, s *WebhookSpec) {
			s.Certificate.KeyInSecret = false
		},
		"still holds a CA's private key": func(_ *memoryCluster, s *WebhookSpec) { signWith(s, testCA(epoch)) },
		"renewing gains nothing":         func(_ *memoryCluster, s *WebhookSpec) { signWith(s, shortLivedCA()) },
		"it is paused, so resume it": func(m *memoryCluster, s *WebhookSpec) {
			m.manual, s.CATriggers = kube.Paused, map[string]string{"a": "b"}
		},
	} {
		m, want := newMemoryCluster(), defaultWebhook()
		want.Certificate.KeyInSecret = true
		e := m.engine()
		w, _, err := e.CreateWebhook(t.Context(), want, time.Minute)
		must(0, err)
		m.clock.advance(time.Hour)
		change(m, &want)

		w, _, err = e.RefreshWebhook(t.Context(), m, w)
		must(0, err)
		_, planned, err := e.PlanWebhook(w, want, allKnown)
		must(0, err)
		_, applied, err := e.UpdateWebhook(t.Context(), w, want, time.Minute)
		must(0, err)

		expectForetold(t, text, planned.Warnings, applied.Warnings)
	}
}

func TestACreatesPlanHasTheWarningsOfItsApply(t *testing.T) {
	theirs := testCA(epoch)
	for text, change := range map[string]func(*memoryCluster, *WebhookSpec){
		"fingerprint " + pki.Fingerprint(theirs.Cert): func(m *memoryCluster, s *WebhookSpec) {
			data := secretData{"tls.crt": []byte(theirs.Chain().PEM()), "tls.key": []byte(must(pki.KeyPEM(theirs.Key)))}
			m.patchSecret("helm", caSecretRef, kube.SecretFields{Data: data})
			s.Certificate.KeyInSecret = true
		},
		"holds no usable CA": func(m *memoryCluster, s *WebhookSpec) {
			m.patchSecret("helm", caSecretRef, kube.SecretFields{Data: secretData{"token": []byte("theirs")}})
			s.Certificate.KeyInSecret = true
		},
		"renewing gains nothing": func(m *memoryCluster, s *WebhookSpec) {
			delete(m.secrets, secretRef)
			signWith(s, shortLivedCA())
		},
		"delete its pods yourself": func(m *memoryCluster, s *WebhookSpec) {
			m.manual, s.Certificate.Existing = kube.OnDelete, ExistingReplace
		},
	} {
		m, want := servingTheirs(issued(testCA(epoch), epoch)), defaultWebhook()
		m.clock.advance(time.Hour)
		change(m, &want)

		planned := must(m.engine().PreviewWebhook(t.Context(), m, want))
		_, applied, err := m.engine().CreateWebhook(t.Context(), want, time.Minute)
		if err != nil {
			applied.Warn(report.Finding{Text: err.Error()})
		}

		expectForetold(t, text, planned, applied.Warnings)
	}
}

// hidingCASecret may read every Secret but the CA's.
type hidingCASecret struct{ *memoryCluster }

func (c hidingCASecret) Secret(ctx context.Context, ref kube.Ref) (*kube.Secret, error) {
	if ref == caSecretRef {
		return nil, c.permit("get", "secrets")
	}
	return c.memoryCluster.Secret(ctx, ref)
}

func TestACreatesPlanSaysTheRestIfTheCAsSecretIsHidden(t *testing.T) {
	m, want := servingTheirs(issued(testCA(epoch), epoch)), defaultWebhook()
	m.forbidden, want.Certificate.KeyInSecret = []string{"secrets"}, true

	planned, err := m.engine().PreviewWebhook(t.Context(), hidingCASecret{m}, want)

	if !isRefusal(err) || !strings.Contains(textOf(planned...), "is adopted and stays in service") {
		t.Errorf("got %v, and:\n%s", err, textOf(planned...))
	}
}

func TestAPlanCallsNoSecretLeftWhileItsNameIsNotKnown(t *testing.T) {
	m, want := newMemoryCluster(), defaultWebhook()
	want.Certificate.KeyInSecret = true
	w, _, err := m.engine().CreateWebhook(t.Context(), want, time.Minute)
	must(0, err)
	known := allKnown
	known.Place, want.Certificate.Secret.Name = false, ""

	_, planned, err := m.engine().PlanWebhook(w, want, known)

	if err != nil || len(planned.Warnings) > 0 {
		t.Errorf("got %v and %q", err, codesIn(planned.Warnings))
	}
}

func TestATriggersPlanSaysThatAWorkloadWillKeepItsPods(t *testing.T) {
	w := newWorld(fourResources{}, history{})
	must(0, w.applyUndisturbed())
	w.manual = kube.OnDelete
	prior, unknown := must(w.ours.refresh()).state.trigger.restore(), w.ours.config.triggerOf("")

	for stage, warnings := range map[string][]report.Finding{
		"a create":  must(w.engine().PreviewTrigger(t.Context(), w.Snapshot(), unknown)),
		"an update": PlanTrigger(prior, unknown, false),
	} {
		if !slices.Contains(codesIn(warnings), "restart-will-be-manual") {
			t.Errorf("%s says only:\n%s", stage, textOf(warnings...))
		}
	}
	if warnings := PlanTrigger(prior, prior.Spec, false); len(warnings) > 0 {
		t.Errorf("a plan with no restart says:\n%s", textOf(warnings...))
	}
}
