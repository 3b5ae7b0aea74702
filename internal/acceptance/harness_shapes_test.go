package acceptance

import (
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster"
)

// withListeners gives the pods a [testcluster.ListenersAnnotation], with $NS replaced.
func withListeners(list string) fixtureOption {
	return func(f *fixture) { f.webhook.PodAnnotations[testcluster.ListenersAnnotation] = f.expand(list) }
}

// shape changes the webhook's Service and pods before they are created.
type shape func(*corev1.ServiceSpec, *corev1.PodSpec)

// deploy creates what bareNamespace left out, in these shapes.
func (f *fixture) deploy(shapes ...shape) {
	f.t.Helper()
	service, deployment := f.webhook.Service(), f.webhook.Deployment()
	for _, change := range shapes {
		change(&service.Spec, &deployment.Spec.Template.Spec)
	}
	f.create(service, deployment, f.webhook.Validating())
}

// namedTargetPort names the server's port "https", and has the Service target it by that name.
func namedTargetPort(service *corev1.ServiceSpec, pod *corev1.PodSpec) {
	service.Ports[0].TargetPort = intstr.FromString("https")
	pod.Containers[0].Ports[0].Name = "https"
}

// metricsPort adds the port 443 to the Service, in front of the pods' 9090.
func metricsPort(service *corev1.ServiceSpec, pod *corev1.PodSpec) {
	metrics := corev1.ServicePort{Name: "metrics", Port: 443, TargetPort: intstr.FromInt32(9090)}
	service.Ports = slices.Insert(service.Ports, 0, metrics)
	pod.Containers[0].Ports = append(pod.Containers[0].Ports, corev1.ContainerPort{ContainerPort: 9090})
}

// alsoMounting has the server mount a further Secret.
func alsoMounting(name string) shape {
	return func(_ *corev1.ServiceSpec, pod *corev1.PodSpec) {
		source := corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: name}}
		pod.Volumes = append(pod.Volumes, corev1.Volume{Name: name, VolumeSource: source})
		server := &pod.Containers[0]
		server.VolumeMounts = append(server.VolumeMounts, corev1.VolumeMount{Name: name, MountPath: "/" + name})
	}
}

// createOtherPair creates a Secret with a pair for the webhook's Service, from a CA that no caller trusts.
func (f *fixture) createOtherPair(name string) {
	f.t.Helper()
	secret := f.secretNamed(name)
	_, secret.StringData = f.chartPair()
	f.create(secret)
}

// startUnrelatedPod starts the pod "unrelated", which has the webhook's labels but neither its Secret nor its port.
func (f *fixture) startUnrelatedPod() {
	f.t.Helper()
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: f.ns, Name: "unrelated", Labels: f.webhook.Service().Spec.Selector},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "worker", Image: "example.com/worker"}}},
	}
	f.create(pod)
	f.eventually(func() error {
		if statuses := live(f, pod).Status.ContainerStatuses; len(statuses) == 0 || !statuses[0].Ready {
			return fmt.Errorf("the pod %s is not ready", pod.Name)
		}
		return nil
	})
}

// removeServers deletes the webhook's Service and Deployment, and waits until no pod is left.
func (f *fixture) removeServers() {
	f.t.Helper()
	f.delete(f.webhook.Service())
	f.delete(f.webhook.Deployment())
	f.eventually(func() error {
		pods, err := testcluster.List[corev1.Pod](f.ctx, f.cluster, f.ns, "")
		if len(pods) > 0 {
			return fmt.Errorf("%d pods are left", len(pods))
		}
		return err
	})
}

// step runs part of a test as a subtest on the same namespace and workspace, so that the rest runs if it fails.
func (f *fixture) step(name string, part func(*fixture)) {
	f.t.Run(name, func(t *testing.T) {
		same := *f
		same.t = t
		part(&same)
	})
}

// expectAdmissions is awaitAdmissions for a webhook that must work by now.
func (f *fixture) expectAdmissions() {
	f.t.Helper()
	if tally := f.cluster.Probe(f.ctx, f.ns, 4); !tally.Clean() {
		f.t.Fatalf("admissions: %s", tally)
	}
}

// moduleNamed copies the module into the workspace, and returns a call of it. Its inputs displace the defaults.
func (f *fixture) moduleNamed(name, inputs string) string {
	f.t.Helper()
	f.check(f.workspace.CopyFrom("examples/modules/webhook-tls", "webhook-tls"))
	return renderBlock(fmt.Sprintf("module %q", name), inputs, `source = "./webhook-tls"`, `namespace = "$NS"`,
		`service_name = "`+webhookName+`"`, `secret_name = "`+secretName+`"`)
}
