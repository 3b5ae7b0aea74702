package engine

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/observe"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/report"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/webhook"
)

// defaultWebhook has its own CA, and the provider's defaults.
func defaultWebhook() WebhookSpec {
	return WebhookSpec{Certificate: certificateSpec(pki.CA{}), OwnCA: true, PatchBundles: true, Restart: true, Patience: time.Minute}
}

// servingTheirs is a webhook that works with this pair of someone else's.
func servingTheirs(theirs pki.Serving) *memoryCluster {
	m := newMemoryCluster()
	m.putSecret(dataOf(theirs))
	m.putBundle(theirs.Bundle())
	m.runPods()
	return m
}

func (m *memoryCluster) annotateSecret(annotations map[string]string) {
	m.patchSecret("other", secretRef, kube.SecretFields{Annotations: annotations})
}

func codesIn(findings []report.Finding) (codes []report.Code) {
	for _, f := range findings {
		codes = append(codes, f.Code)
	}
	return codes
}

func TestATakeoversPlanNamesEachOtherWriterWithItsRemedy(t *testing.T) {
	type annotations = map[string]string
	const release, keep = "meta.helm.sh/release-name", "helm.sh/resource-policy"
	for name, c := range map[string]struct {
		found, configured annotations
		helmRelease       string
		writers           []report.Code
		remedy            string
	}{
		"nobody":                   {},
		"cert-manager":             {found: annotations{webhook.CertManagerMark: "a"}, writers: []report.Code{"cert-manager-owns"}, remedy: "--cascade=orphan"},
		"with its chart's marks":   {found: annotations{webhook.CertManagerMark: "a", release: "a"}, writers: []report.Code{"cert-manager-owns"}},
		"OpenShift":                {found: annotations{webhook.OpenShiftMark: "a"}, writers: []report.Code{"openshift-owns"}, remedy: "serving-cert-secret-name"},
		"a chart":                  {found: annotations{release: "a"}, writers: []report.Code{"helm-renders"}, remedy: keep},
		"whose Secret we keep":     {found: annotations{release: "a"}, configured: annotations{keep: "keep"}, writers: []report.Code{"helm-renders"}, remedy: "off after this apply"},
		"that shares it by design": {found: annotations{release: "a"}, helmRelease: "a"},
		"a hook":                   {found: annotations{"helm.sh/hook": "pre-upgrade"}, helmRelease: "a", writers: []report.Code{"helm-hook-writes"}, remedy: "very next upgrade"},
		"a workspace and a chart":  {found: annotations{kube.OwnerAnnotation: "a", release: "a"}, writers: []report.Code{"other-workspace-writes", "helm-renders"}, remedy: "remove it there"},
	} {
		m, want := servingTheirs(issued(testCA(epoch), epoch)), defaultWebhook()
		m.annotateSecret(c.found)
		want.Certificate.Annotations, want.HelmRelease = c.configured, c.helmRelease
		warnings := must(m.engine().PreviewWebhook(t.Context(), m, want))
		if got := codesIn(warnings); !slices.Equal(got, append(c.writers, "secret-preview")) || !strings.Contains(textOf(warnings...), c.remedy) {
			t.Errorf("%s: got %q:\n%s", name, got, textOf(warnings...))
		}
	}
}

func TestReloaderIsNamedOnlyWhereItWatchesTheSecret(t *testing.T) {
	type annotations = map[string]string
	const domain = "reloader.stakater.com/"
	auto, search := annotations{domain + "auto": "true"}, annotations{domain + "search": "true"}
	for name, c := range map[string]struct {
		workload, secret annotations
		restarts         bool
	}{
		"not asked":            {},
		"everything":           {auto, nil, true},
		"turned off":           {annotations{domain + "auto": "false"}, nil, false},
		"every Secret":         {annotations{"secret." + domain + "auto": "true"}, nil, true},
		"by name":              {annotations{"secret." + domain + "reload": "a, webhook-tls"}, nil, true},
		"another name":         {annotations{"secret." + domain + "reload": "webhook-tls-ca"}, nil, false},
		"a search":             {search, annotations{domain + "match": "true"}, true},
		"that does not match":  {search, nil, false},
		"the Secret ignored":   {auto, annotations{domain + "ignore": "true"}, false},
		"the Secret, excluded": {annotations{domain + "auto": "true", "secrets.exclude." + domain + "reload": "webhook-tls"}, nil, false},
	} {
		live, configured := secretWith(nil, ""), defaultWebhook()
		live.Annotations, configured.Certificate.Annotations = c.secret, c.secret
		w := kube.Workload{Annotations: c.workload}
		if reloaderRestarts(w, defaultWebhook(), parsed(live)) != c.restarts || reloaderRestarts(w, configured, parsed(nil)) != c.restarts {
			t.Errorf("%s: want %t, whether the Secret has its annotations or is about to get them", name, c.restarts)
		}
	}
}

func TestAFirstPlanSaysWhetherPodsRestart(t *testing.T) {
	const restarts = "restart once"
	for name, c := range map[string]struct {
		change      func(*memoryCluster, *WebhookSpec)
		says, lacks string
	}{
		"an adoption": {func(*memoryCluster, *WebhookSpec) {}, "need no restart", restarts},
		"a pod with an earlier pair": {func(m *memoryCluster, _ *WebhookSpec) { m.pods[0].chain = issued(testCA(epoch), epoch).Chain },
			restarts, "need no restart"},
		"an overwrite": {func(_ *memoryCluster, s *WebhookSpec) { s.Certificate.Existing = ExistingReplace },
			restarts, "need no restart"},
		"with restart off": {func(_ *memoryCluster, s *WebhookSpec) { s.Certificate.Existing, s.Restart = ExistingReplace, false },
			"because restart is false", restarts},
		"pods that outlived their Secret": {func(m *memoryCluster, _ *WebhookSpec) { delete(m.secrets, secretRef) },
			restarts, "adopted"},
		"pods that wait for it": {func(m *memoryCluster, _ *WebhookSpec) { *m = *newMemoryCluster() },
			"is created", restarts},
		"a refusal": {func(_ *memoryCluster, s *WebhookSpec) { s.Certificate.Existing = ExistingFail },
			"The apply will fail", "The bundle goes into"},
	} {
		m, want := servingTheirs(issued(testCA(epoch), epoch)), defaultWebhook()
		c.change(m, &want)
		if text := textOf(must(m.engine().PreviewWebhook(t.Context(), m, want))...); !strings.Contains(text, c.says) || strings.Contains(text, c.lacks) {
			t.Errorf("%s: want %q and not %q in:\n%s", name, c.says, c.lacks, text)
		}
	}
}

func TestAnAdoptedPairThatIsDueIsReplacedAtOnceUnlessAControllerHasIt(t *testing.T) {
	for _, controlled := range []bool{false, true} {
		m, want := servingTheirs(issued(testCA(epoch), epoch)), defaultWebhook()
		if controlled {
			m.annotateSecret(map[string]string{webhook.CertManagerMark: "a"})
		}
		m.clock.advance(80 * day)
		theirs := m.mountable()

		planned := textOf(must(m.engine().PreviewWebhook(t.Context(), m, want))...)
		_, _, err := m.engine().CreateWebhook(t.Context(), want, time.Minute)

		promised, replaced := strings.Contains(planned, "is replaced once"), !m.mountable().SameLeaf(theirs)
		if err != nil || promised == controlled || replaced == controlled {
			t.Errorf("with a controller: %t; replaced: %t; the error is %v, and the plan:\n%s", controlled, replaced, err, planned)
		}
	}
}

func TestAFirstPlanSaysThatAnIssuedCertificateCannotReplaceAControllersPair(t *testing.T) {
	m, want := servingTheirs(issued(testCA(epoch), epoch)), defaultWebhook()
	m.annotateSecret(map[string]string{webhook.CertManagerMark: "a"})
	want.OwnCA, want.Certificate.Given = false, &pki.Issued{Pair: issued(testCA(epoch), epoch).Pair}

	planned := textOf(must(m.engine().PreviewWebhook(t.Context(), m, want))...)

	if !strings.Contains(planned, "The apply will fail") || !strings.Contains(planned, "--cascade=orphan") {
		t.Errorf("the plan says:\n%s", planned)
	}
}

// noWorkloads hides the memory cluster's Deployment, which cannot be deleted.
type noWorkloads struct{ *memoryCluster }

func (n noWorkloads) Snapshot() observe.Snapshot { return n }

func (noWorkloads) Workloads(context.Context, kube.WorkloadQuery) ([]kube.Workload, bool, error) {
	return nil, true, nil
}

func TestDestroyDeletesAWebhooksSecretsOnlyOnceNothingNeedsThem(t *testing.T) {
	for name, c := range map[string]struct {
		workload, pods, caller, keep bool
		forbidden, says              string
		left                         int
	}{
		"nothing needs them":      {},
		"a workload":              {workload: true, says: deploymentRef.String(), left: 2},
		"only a pod":              {pods: true, says: "Pod/", left: 2},
		"only a caller":           {caller: true, says: callerRef.String(), left: 2},
		"pods are hidden":         {forbidden: "pods", says: "list pods", left: 2},
		"callers are hidden":      {forbidden: "webhookconfigurations", says: "list webhookconfigurations", left: 2},
		"they are always to stay": {keep: true, left: 2},
	} {
		m, want := newMemoryCluster(), defaultWebhook()
		want.Certificate.KeyInSecret, want.Certificate.KeepSecret = true, c.keep
		e := m.engine()
		w, _, err := e.CreateWebhook(t.Context(), want, time.Minute)
		must(0, err)
		m.forbidden = []string{c.forbidden}
		if !c.workload {
			e.Cluster = noWorkloads{m}
		}
		if !c.pods {
			m.pods = nil
		}
		if !c.caller {
			clear(m.holders)
		}
		text := textOf(must(e.DestroyWebhook(t.Context(), w)).Warnings...)
		if !strings.Contains(text, c.says) || (text == "") != (c.says == "") || len(m.secrets) != c.left {
			t.Errorf("%s: left %d Secrets, and said %q", name, len(m.secrets), text)
		}
	}
}

func TestARetiredCAIsNeverBorrowed(t *testing.T) {
	m, want := newMemoryCluster(), defaultWebhook()
	first, _, err := m.engine().CreateWebhook(t.Context(), want, time.Minute)
	must(0, err)
	m.clock.advance(day)
	want.CATriggers, want.Certificate.Overlap = map[string]string{"leaked": "yes"}, new(time.Duration(0))
	w, _, err := m.engine().UpdateWebhook(t.Context(), first, want, time.Minute)
	must(0, err)
	ours := w.Bundle()

	for name, c := range map[string]struct {
		served   pki.Serving
		borrowed bool
	}{
		"the retired CA": {first.Certificate.Serving, false},
		"someone else's": {issued(testCA(epoch), epoch), true},
	} {
		m.pods[0].chain, m.pods[1].chain = c.served.Chain, c.served.Chain
		m.putBundle(ours.With(c.served.CA.Cert))
		seen, out, err := m.engine().RefreshWebhook(t.Context(), m, w)
		must(0, err)
		if seen.Bundle().Has(c.served.CA.Cert) != c.borrowed || slices.Contains(codesIn(out.Warnings), "cas-borrowed") != c.borrowed {
			t.Errorf("%s: the bundle is %s, and the warnings %q", name, seen.Bundle(), codesIn(out.Warnings))
		}
	}
}
