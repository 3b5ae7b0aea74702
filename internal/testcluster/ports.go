package testcluster

import (
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// declaredPorts lists the TCP ports of a pod's containers and sidecars.
func declaredPorts(p *corev1.Pod) []corev1.ContainerPort {
	sidecars := slices.DeleteFunc(slices.Clone(p.Spec.InitContainers), func(c corev1.Container) bool { return !isSidecar(c) })
	var ports []corev1.ContainerPort
	for _, c := range slices.Concat(p.Spec.Containers, sidecars) {
		ports = append(ports, c.Ports...)
	}
	return slices.DeleteFunc(ports, func(port corev1.ContainerPort) bool { return port.Protocol != corev1.ProtocolTCP })
}

func isSidecar(initContainer corev1.Container) bool {
	return initContainer.RestartPolicy != nil && *initContainer.RestartPolicy == corev1.ContainerRestartPolicyAlways
}

// tlsPorts lists the ports on which a pod's server listens.
func tlsPorts(p *corev1.Pod) []int32 {
	var ports []int32
	if list, ok := p.Annotations[PortsAnnotation]; ok {
		for word := range strings.SplitSeq(list, ",") {
			if port, err := parsePort(word); err == nil {
				ports = append(ports, port)
			}
		}
		return ports
	}
	for _, port := range declaredPorts(p) {
		ports = append(ports, port.ContainerPort)
	}
	return ports
}

// resolvePort turns a Service's target port into a pod's. A pod that lacks the name is no endpoint.
func resolvePort(p *corev1.Pod, target intstr.IntOrString) (port int32, isEndpoint bool) {
	if target.Type == intstr.Int {
		return target.IntVal, true
	}
	for _, declared := range declaredPorts(p) {
		if declared.Name == target.StrVal {
			return declared.ContainerPort, true
		}
	}
	return 0, false
}

func parsePort(text string) (int32, error) {
	port, err := strconv.ParseUint(text, 10, 16)
	return int32(port), err
}
