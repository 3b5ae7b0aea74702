package main

import (
	"context"
	"errors"
	"fmt"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster"
)

// webhook has the names that stacks/ expects.
func (t *trial) webhook(i int) testcluster.Webhook {
	name := fmt.Sprintf("webhook-%d", i)
	return testcluster.Webhook{Namespace: t.namespace, Name: name, SecretName: name + "-tls", Replicas: int32(t.replicas)}
}

func (t *trial) webhookConfiguration(i int) *admissionregistrationv1.ValidatingWebhookConfiguration {
	configuration := t.webhook(i).Validating()
	configuration.Name = fmt.Sprintf("%s-%d", t.namespace, i)
	return configuration
}

func (t *trial) createServers(ctx context.Context) error {
	for i := range t.size {
		webhook := t.webhook(i)
		err := errors.Join(t.cluster.Create(ctx, webhook.Service()), t.cluster.Create(ctx, webhook.Deployment()))
		if err != nil {
			return err
		}
	}
	return nil
}

func (t *trial) awaitRollouts(ctx context.Context) error {
	if t.replicas == 0 {
		return nil
	}
	for i := range t.size {
		deployment := testcluster.Workload{Kind: "Deployment", Namespace: t.namespace, Name: t.webhook(i).Name}
		if err := t.cluster.AwaitRollout(ctx, deployment); err != nil {
			return err
		}
	}
	return nil
}

// deleteServers returns once the pods are gone, so that their end does not slow the next measurement.
func (t *trial) deleteServers(ctx context.Context) error {
	for _, resource := range []schema.GroupVersionResource{
		appsv1.SchemeGroupVersion.WithResource("deployments"), corev1.SchemeGroupVersion.WithResource("services"),
	} {
		client := t.cluster.Dynamic.Resource(resource).Namespace(t.namespace)
		if err := client.DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{}); err != nil {
			return err
		}
	}
	return testcluster.Eventually(ctx, func() error {
		pods, err := testcluster.List[corev1.Pod](ctx, t.cluster, t.namespace, "")
		if len(pods) > 0 {
			return fmt.Errorf("%s: %d pods are left", t.namespace, len(pods))
		}
		return err
	})
}

func (t *trial) createWebhookConfigurations(ctx context.Context) error {
	for i := range t.size {
		if err := t.cluster.Create(ctx, t.webhookConfiguration(i)); err != nil {
			return err
		}
	}
	return nil
}

// deleteWebhookConfigurations keeps one size from slowing the next: the API server consults them all on each write.
func deleteWebhookConfigurations(ctx context.Context, cluster *testcluster.Cluster) error {
	resource := admissionregistrationv1.SchemeGroupVersion.WithResource("validatingwebhookconfigurations")
	return cluster.Dynamic.Resource(resource).DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{})
}

// liveWebhook is what a rotation must change.
type liveWebhook struct {
	certificate, caBundle string
	generation            int64
}

func (t *trial) observe(ctx context.Context) ([]liveWebhook, error) {
	var live []liveWebhook
	for i := range t.size {
		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: t.namespace, Name: t.webhook(i).SecretName}}
		configuration, deployment := t.webhookConfiguration(i), t.webhook(i).Deployment()
		err := errors.Join(t.cluster.Refresh(ctx, secret), t.cluster.Refresh(ctx, configuration), t.cluster.Refresh(ctx, deployment))
		if err != nil {
			return nil, err
		}
		live = append(live, liveWebhook{
			certificate: string(secret.Data[corev1.TLSCertKey]),
			caBundle:    string(configuration.Webhooks[0].ClientConfig.CABundle),
			generation:  deployment.Generation,
		})
	}
	return live, nil
}
