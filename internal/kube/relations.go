package kube

import (
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// Chooses returns those of a namespace's pods that are behind the Service. It sends no request.
func (s *Service) Chooses(pods []Pod) []Pod {
	selector, err := labels.Parse(s.Selector)
	if err != nil || s.Selector == "" {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(pods), func(pod Pod) bool { return !selector.Matches(labels.Set(pod.Labels)) })
}

// Runs reports whether a pod of its namespace belongs to the workload.
func (w Workload) Runs(pod Pod) bool { return w.kind.owns(w, pod) }

// FailsClosed reports whether a request fails when this call does. Only a webhook entry can ignore a failure.
func (s Slot) FailsClosed() bool {
	return s.entry == nil || s.entry.FailurePolicy == nil || *s.entry.FailurePolicy != admissionv1.Ignore
}
