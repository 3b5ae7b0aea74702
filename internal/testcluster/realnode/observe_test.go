//go:build realnode

package realnode_test

import (
	"crypto/x509"
	"errors"
	"fmt"
	"slices"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/realnode"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/testcert"
)

func (f *fixture) allPods() []corev1.Pod {
	f.t.Helper()
	pods, err := testcluster.List[corev1.Pod](f.ctx, node.API, f.namespace, "")
	f.check(err)
	return pods
}

// pods leaves out those that are terminating.
func (f *fixture) pods() []corev1.Pod {
	f.t.Helper()
	return slices.DeleteFunc(f.allPods(), func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil })
}

func (f *fixture) podNames() []string {
	f.t.Helper()
	var names []string
	for _, pod := range f.pods() {
		names = append(names, pod.Name)
	}
	return names
}

func (f *fixture) configuration() *admissionregistrationv1.ValidatingWebhookConfiguration {
	f.t.Helper()
	configuration, err := testcluster.Get[admissionregistrationv1.ValidatingWebhookConfiguration](f.ctx, node.API, "", f.namespace)
	f.check(err)
	return configuration
}

func (f *fixture) caBundle() string {
	return string(f.configuration().Webhooks[0].ClientConfig.CABundle)
}

func (f *fixture) parse(text string) []*x509.Certificate {
	f.t.Helper()
	certs, err := testcert.Parse(text)
	f.check(err)
	return certs
}

// awaitSteadyPods waits until every pod is ready, and none is terminating.
func (f *fixture) awaitSteadyPods() {
	f.t.Helper()
	f.eventually(func() error {
		for _, pod := range f.allPods() {
			ready := slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
				return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
			})
			if !ready || pod.DeletionTimestamp != nil {
				return fmt.Errorf("pod %s is starting or terminating: %v", pod.Name, pod.Status.ContainerStatuses)
			}
		}
		return nil
	})
}

func (f *fixture) awaitAdmissions() {
	f.t.Helper()
	f.awaitSteadyPods()
	f.eventually(func() error {
		if tally := node.Probe(f.ctx, f.namespace, 10); !tally.Clean() {
			return errors.New(tally.String())
		}
		return nil
	})
}

// awaitDelivery waits until the kubelet has mounted the current pair in every pod.
func (f *fixture) awaitDelivery() {
	f.t.Helper()
	chain := f.currentChain()
	f.eventually(func() error {
		for _, pod := range f.pods() {
			mounted, err := realnode.Mounted(pod, "tls", "tls.crt")
			if err != nil {
				return err
			}
			if mounted != chain {
				return fmt.Errorf("pod %s has another certificate mounted", pod.Name)
			}
		}
		return nil
	})
}

// allServe returns an error unless every pod serves the leaf of this chain.
func (f *fixture) allServe(chain string) error {
	f.t.Helper()
	pods := f.pods()
	if len(pods) == 0 {
		return errors.New("there are no pods")
	}
	for _, pod := range pods {
		served, err := realnode.Served(f.ctx, pod)
		if err != nil {
			return err
		}
		if !served[0].Equal(f.parse(chain)[0]) {
			return fmt.Errorf("pod %s serves another leaf", pod.Name)
		}
	}
	return nil
}

// expectPodsTrusted demands that caBundle verifies what each pod serves.
func (f *fixture) expectPodsTrusted() {
	f.t.Helper()
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(f.caBundle()))
	for _, pod := range f.pods() {
		served, err := realnode.Served(f.ctx, pod)
		f.check(err)
		options := x509.VerifyOptions{DNSName: "webhook." + f.namespace + ".svc", Roots: roots, Intermediates: x509.NewCertPool()}
		for _, cert := range served[1:] {
			options.Intermediates.AddCert(cert)
		}
		if _, err := served[0].Verify(options); err != nil {
			f.t.Errorf("caBundle lacks the CA that pod %s needs: %v", pod.Name, err)
		}
	}
}

// expectBundle demands that caBundle has these CAs, in any order, and no other.
func (f *fixture) expectBundle(cas ...string) {
	f.t.Helper()
	bundle := f.parse(f.caBundle())
	if len(bundle) != len(cas) {
		f.t.Errorf("caBundle has %d CAs, want %d", len(bundle), len(cas))
	}
	for i, ca := range cas {
		if !slices.ContainsFunc(bundle, f.parse(ca)[0].Equal) {
			f.t.Errorf("caBundle lacks CA %d of the %d expected", i+1, len(cas))
		}
	}
}

func (f *fixture) expectSamePods(before []string) {
	f.t.Helper()
	if now := f.podNames(); !slices.Equal(now, before) {
		f.t.Errorf("the pods %v were replaced by %v", before, now)
	}
	for _, pod := range f.pods() {
		for _, container := range pod.Status.ContainerStatuses {
			if container.RestartCount > 0 {
				f.t.Errorf("the container of pod %s restarted", pod.Name)
			}
		}
	}
}

func (f *fixture) expectNewPods(before []string) {
	f.t.Helper()
	for _, name := range f.podNames() {
		if slices.Contains(before, name) {
			f.t.Errorf("pod %s was not replaced", name)
		}
	}
}

// expectSettled demands an empty plan, the current leaf in every pod, and a clean bill of health.
func (f *fixture) expectSettled() {
	f.t.Helper()
	if plan := f.plan(); !plan.Empty {
		f.t.Errorf("the plan is not empty:\n%s", plan.Output)
	}
	if err := f.allServe(f.currentChain()); err != nil {
		f.t.Errorf("the current leaf is not in service: %v", err)
	}
	if problems := f.problems(); problems != "" {
		f.t.Errorf("health reports:\n%s", problems)
	}
}
