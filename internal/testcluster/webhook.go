package testcluster

import (
	"fmt"
	"maps"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ServicePort is the port of a [Webhook]'s Service. Binding 443 would need privileges.
const ServicePort = 8443

// Webhook describes a webhook as its chart would, with no certificate and no
// caBundle. Its methods return new objects, to be changed at will and created.
//
// Cluster-scoped objects are named after the namespace and act only on it, so
// webhooks in different namespaces do not disturb each other.
type Webhook struct {
	Namespace string
	// Name is that of the Service and the workload, and the value of their "app" label.
	Name       string
	SecretName string
	Replicas   int32
	// PodAnnotations can hold [HotReloadAnnotation] and its like.
	PodAnnotations map[string]string
	// ReadsSecret makes the server read its Secret through the API, and mount nothing.
	ReadsSecret bool
}

// ServerName is the one name that the API server verifies.
func (w Webhook) ServerName() string { return w.Name + "." + w.Namespace + ".svc" }

// Group is the API group of the webhook's CRD. That of its APIService has "metrics." in front.
func (w Webhook) Group() string { return w.Namespace + ".example.com" }

// Service returns the Service in front of the pods.
func (w Webhook) Service() *corev1.Service {
	return &corev1.Service{
		ObjectMeta: w.meta(),
		Spec:       corev1.ServiceSpec{Selector: w.labels(), Ports: []corev1.ServicePort{{Name: "https", Port: ServicePort}}},
	}
}

// SecondService returns another Service in front of the same pods.
func (w Webhook) SecondService(name string) *corev1.Service {
	service := w.Service()
	service.Name = name
	return service
}

// Deployment returns the servers as a Deployment.
func (w Webhook) Deployment() *appsv1.Deployment {
	return &appsv1.Deployment{
		ObjectMeta: w.meta(),
		Spec:       appsv1.DeploymentSpec{Replicas: &w.Replicas, Selector: w.selector(), Template: w.PodTemplate()},
	}
}

// StatefulSet returns the servers as a StatefulSet.
func (w Webhook) StatefulSet() *appsv1.StatefulSet {
	return &appsv1.StatefulSet{
		ObjectMeta: w.meta(),
		Spec:       appsv1.StatefulSetSpec{Replicas: &w.Replicas, ServiceName: w.Name, Selector: w.selector(), Template: w.PodTemplate()},
	}
}

// DaemonSet returns the servers as a DaemonSet.
func (w Webhook) DaemonSet() *appsv1.DaemonSet {
	return &appsv1.DaemonSet{ObjectMeta: w.meta(), Spec: appsv1.DaemonSetSpec{Selector: w.selector(), Template: w.PodTemplate()}}
}

// PodTemplate returns a server that has its pair from the Secret.
func (w Webhook) PodTemplate() corev1.PodTemplateSpec {
	template := corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: w.labels(), Annotations: maps.Clone(w.PodAnnotations)},
		Spec: corev1.PodSpec{
			Containers: []corev1.Container{{
				Name:         "server",
				Image:        "example.com/webhook",
				Ports:        []corev1.ContainerPort{{ContainerPort: ServicePort}},
				VolumeMounts: []corev1.VolumeMount{{Name: "tls", MountPath: "/tls"}},
			}},
			Volumes: []corev1.Volume{{
				Name:         "tls",
				VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: w.SecretName}},
			}},
		},
	}
	if w.ReadsSecret {
		template.Spec.Volumes, template.Spec.Containers[0].VolumeMounts = nil, nil
		metav1.SetMetaDataAnnotation(&template.ObjectMeta, SecretAnnotation, w.SecretName)
	}
	return template
}

// Validating returns a fail-closed configuration whose one entry, validate.example.com, sees only the prober.
func (w Webhook) Validating() *admissionregistrationv1.ValidatingWebhookConfiguration {
	return &admissionregistrationv1.ValidatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: w.Namespace},
		Webhooks: []admissionregistrationv1.ValidatingWebhook{{
			Name: "validate.example.com",
			ClientConfig: admissionregistrationv1.WebhookClientConfig{Service: &admissionregistrationv1.ServiceReference{
				Namespace: w.Namespace, Name: w.Name, Path: new("/admit"), Port: new(int32(ServicePort)),
			}},
			Rules: []admissionregistrationv1.RuleWithOperations{{
				Operations: []admissionregistrationv1.OperationType{admissionregistrationv1.Create},
				Rule:       admissionregistrationv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"configmaps"}},
			}},
			NamespaceSelector:       &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: w.Namespace}},
			ObjectSelector:          &metav1.LabelSelector{MatchLabels: map[string]string{ProbeLabel: "true"}},
			FailurePolicy:           new(admissionregistrationv1.Fail),
			SideEffects:             new(admissionregistrationv1.SideEffectClassNone),
			AdmissionReviewVersions: []string{"v1"},
		}},
	}
}

// ValidatingThrough is like Validating for a [Webhook.SecondService], and is named NAMESPACE-SERVICE.
// Its entry is SERVICE.example.com. A probe is admitted only if every configuration's call succeeds.
func (w Webhook) ValidatingThrough(service string) *admissionregistrationv1.ValidatingWebhookConfiguration {
	config := w.Validating()
	config.Name += "-" + service
	config.Webhooks[0].Name = service + ".example.com"
	config.Webhooks[0].ClientConfig.Service.Name = service
	return config
}

// ValidatingByURL is like Validating with a clientConfig.url, and is named NAMESPACE-url. Its entry is
// url.example.com. The URL's host is a Service's cluster IP, which the leaf then needs among its addresses.
func (w Webhook) ValidatingByURL(clusterIP string) *admissionregistrationv1.ValidatingWebhookConfiguration {
	config := w.ValidatingThrough("url")
	config.Webhooks[0].ClientConfig = admissionregistrationv1.WebhookClientConfig{
		URL: new(fmt.Sprintf("https://%s:%d/admit", clusterIP, ServicePort)),
	}
	return config
}

// Mutating is like Validating, with the entry mutate.example.com.
func (w Webhook) Mutating() *admissionregistrationv1.MutatingWebhookConfiguration {
	v := w.Validating().Webhooks[0]
	return &admissionregistrationv1.MutatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: w.Namespace},
		Webhooks: []admissionregistrationv1.MutatingWebhook{{
			Name: "mutate.example.com", ClientConfig: v.ClientConfig, Rules: v.Rules,
			NamespaceSelector: v.NamespaceSelector, ObjectSelector: v.ObjectSelector,
			FailurePolicy: v.FailurePolicy, SideEffects: v.SideEffects, AdmissionReviewVersions: v.AdmissionReviewVersions,
		}},
	}
}

// CRDManifest returns the CRD widgets.<Group>, stored as v1 and converted to v2 by the webhook.
func (w Webhook) CRDManifest() string {
	return fmt.Sprintf(`apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: widgets.%[1]s
spec:
  group: %[1]s
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
    - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}
    - {name: v2, served: true, storage: false, schema: {openAPIV3Schema: {type: object}}}
  conversion:
    strategy: Webhook
    webhook:
      conversionReviewVersions: [v1]
      clientConfig:
        service: {namespace: %[2]s, name: %[3]s, path: /convert, port: %[4]d}
`, w.Group(), w.Namespace, w.Name, ServicePort)
}

// APIServiceManifest returns the APIService v1.metrics.<Group>.
func (w Webhook) APIServiceManifest() string {
	return fmt.Sprintf(`apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata:
  name: v1.metrics.%[1]s
spec:
  group: metrics.%[1]s
  version: v1
  groupPriorityMinimum: 100
  versionPriority: 100
  service: {namespace: %[2]s, name: %[3]s, port: %[4]d}
`, w.Group(), w.Namespace, w.Name, ServicePort)
}

func (w Webhook) labels() map[string]string { return map[string]string{"app": w.Name} }

func (w Webhook) selector() *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: w.labels()}
}

func (w Webhook) meta() metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: w.Namespace, Name: w.Name, Labels: w.labels()}
}
