package kube

import (
	"strings"
	"testing"
)

func TestAManifestIsOneNamedObjectInYAMLOrJSON(t *testing.T) {
	for text, want := range map[string]string{
		"apiVersion: v1\nkind: Pod\nmetadata: {name: a}":                                                "Pod/a",
		"---\n# empty\n---\napiVersion: v1\nkind: Pod\nmetadata: {generateName: a-}\n---\n":             "Pod/a-",
		` {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "a", "namespace": "b"}}`: "Deployment/b/a",
		"{apiVersion: v1, kind: Pod, metadata: {name: a}}":                                              "Pod/a",
	} {
		if m, err := ParseManifest(text); err != nil || m.String() != want {
			t.Errorf("%q gives %v (%v), want %s", text, m, err, want)
		}
	}
}

func TestABadManifestIsRefusedWithoutQuotingItsData(t *testing.T) {
	const head, data = "apiVersion: v1\nkind: Secret\n", "hunter2"
	for text, want := range map[string]string{
		"":                                     "0 documents",
		head + "---\n" + head:                  "2 documents",
		data:                                   "no object",
		"[" + data + "]":                       "no object",
		head + "metadata: " + data:             "no object",
		head + "data: {a: " + data + "}":       "no name",
		head + "data: {a: *" + data + "}":      "not valid YAML or JSON",
		head + "data: {a: !!int " + data + "}": "not valid YAML or JSON",
		head + "data: a: " + data:              "near line 3",
		head + "metadata: {name: a, namespace: ../b}":            "metadata.namespace",
		"apiVersion: ../../v1\nkind: Pod\nmetadata: {name: a}\n": "not an apiVersion",
	} {
		if _, err := ParseManifest(text); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), data) {
			t.Errorf("%q gives %v, want %q", text, err, want)
		}
	}
}
