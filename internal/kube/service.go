package kube

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

var services = resource{"Service", "v1", "services"}

// ServiceRef names a Service.
func ServiceRef(namespace, name string) Ref { return Ref{services.kind, namespace, name} }

// Service is what a live Service routes.
type Service struct {
	// Selector is empty if the Service does not choose pods by label.
	Selector string
	// Ports holds its TCP ports.
	Ports                  []ServicePort
	ExternalName, Headless bool
	// PublishNotReady makes every pod that it selects an endpoint, ready or not.
	PublishNotReady bool
	LastWrite       Write
}

// ServicePort is one port of a Service.
type ServicePort struct {
	Name   string
	Port   int32
	Target intstr.IntOrString
}

// On returns the pod's port that this one leads to, or 0 if the pod lacks it.
func (p ServicePort) On(pod Pod) int32 {
	if p.Target.Type == intstr.String {
		return pod.Ports[p.Target.StrVal]
	}
	return p.Target.IntVal
}

// Service returns nil if there is no such Service.
func (s Snapshot) Service(ctx context.Context, ref Ref) (*Service, error) {
	return s.client.shared.services.get(ctx, ref.String(), s.taken, func() (*Service, error) {
		live, err := get[corev1.Service](ctx, s.client, services, ref.Namespace, ref.Name)
		if err != nil || live == nil {
			return nil, err
		}
		if live.Spec.Type == corev1.ServiceTypeExternalName {
			return &Service{ExternalName: true, LastWrite: LastWrite(live.ObjectMeta)}, nil
		}
		service := &Service{
			Selector: Selector(live.Spec.Selector), Headless: live.Spec.ClusterIP == corev1.ClusterIPNone,
			PublishNotReady: live.Spec.PublishNotReadyAddresses, LastWrite: LastWrite(live.ObjectMeta),
		}
		for _, port := range live.Spec.Ports {
			if port.Protocol == corev1.ProtocolTCP {
				service.Ports = append(service.Ports, ServicePort{port.Name, port.Port, port.TargetPort})
			}
		}
		return service, nil
	})
}
