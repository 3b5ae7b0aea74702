package kube

import (
	"strings"
	"testing"
)

func TestHolderKindsAreSpeltAsForKubectl(t *testing.T) {
	for want, spellings := range map[string][]string{
		"ValidatingWebhookConfiguration": {"validatingwebhookconfiguration", "validatingwebhookconfigurations.admissionregistration.k8s.io"},
		"MutatingWebhookConfiguration":   {"MUTATINGWEBHOOKCONFIGURATIONS", " MutatingWebhookConfiguration "},
		"CustomResourceDefinition":       {"crd", "CRDs", "customresourcedefinitions.v1.apiextensions.k8s.io"},
		"APIService":                     {"apiservice", "ApiServices"},
		"ConfigMap":                      {"cm", "configmaps"},
	} {
		for _, spelling := range spellings {
			if kind, err := ParseHolderKind(spelling); err != nil || kind.String() != want {
				t.Errorf("%q gives %v, %v; want %s", spelling, kind, err, want)
			}
		}
	}
	for _, spelling := range []string{"", "webhook", "crd.apps", "crd.v1"} {
		if kind, err := ParseHolderKind(spelling); err == nil {
			t.Errorf("%q was taken for %s", spelling, kind)
		}
	}
}

func TestWorkloadKindsAreBuiltInOnlyInTheirOwnGroup(t *testing.T) {
	for _, c := range []struct{ apiVersion, spelling, wantVersion, wantKind, wantError string }{
		{spelling: "deploy", wantKind: "Deployment"},
		{spelling: "deployments.v1.apps", wantKind: "Deployment"},
		{spelling: "STS", wantKind: "StatefulSet"},
		{apiVersion: "apps/v1", spelling: "daemonsets", wantKind: "DaemonSet"},
		{apiVersion: "apps.example.com/v1", spelling: "StatefulSet", wantVersion: "apps.example.com/v1", wantKind: "StatefulSet"},
		{apiVersion: "argoproj.io/v1alpha1", spelling: "Rollout", wantVersion: "argoproj.io/v1alpha1", wantKind: "Rollout"},
		{spelling: "Rollout", wantError: "set api_version"},
		{apiVersion: "apps/v1", spelling: "ReplicaSet", wantError: "not a workload kind"},
		{spelling: "jobs.batch", wantError: "never restarted"},
		{apiVersion: "batch/v1", spelling: "cj", wantError: "never restarted"},
	} {
		version, kind, err := ParseWorkloadKind(c.apiVersion, c.spelling)
		if version != c.wantVersion || kind != c.wantKind || (err == nil) != (c.wantError == "") || err != nil && !strings.Contains(err.Error(), c.wantError) {
			t.Errorf("%+v gives %q, %q, %v", c, version, kind, err)
		}
	}
}
