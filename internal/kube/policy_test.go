package kube_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
)

// discoveryOnly is a server that has policies in these versions, and no objects. It notes each request's path.
func discoveryOnly(t *testing.T, versions ...string) (*kube.Client, *[]string) {
	var paths []string
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		paths = append(paths, strings.TrimPrefix(r.URL.Path, "/apis/admissionregistration.k8s.io/"))
		if slices.Contains(versions, path.Base(r.URL.Path)) {
			fmt.Fprint(w, `{"resources":[{"name":"mutatingadmissionpolicies","kind":"MutatingAdmissionPolicy"}]}`)
			return
		}
		fmt.Fprint(w, `{}`)
	}))
	t.Cleanup(server.Close)
	return must(kube.NewClient(kube.Connection{Host: server.URL}, "test", 0))(t), &paths
}

func TestPoliciesUseTheNewestServedVersionAndAskForItOnce(t *testing.T) {
	for _, c := range []struct {
		served, discovery []string
		used              string
	}{
		{[]string{"v1", "v1beta1"}, []string{"v1"}, "v1"},
		{[]string{"v1beta1"}, []string{"v1", "v1beta1"}, "v1beta1"},
		{[]string{"v1alpha1"}, []string{"v1", "v1beta1"}, ""},
	} {
		client, paths := discoveryOnly(t, c.served...)
		want := c.discovery
		for range 2 {
			_, err := client.Policy(t.Context(), kube.ServiceRef("a", "b"))
			if _, unserved := errors.AsType[*kube.NoPolicyAPIError](err); unserved != (c.used == "") {
				t.Errorf("with %v: got %v", c.served, err)
			}
			if c.used != "" {
				want = append(want,
					c.used+"/mutatingadmissionpolicies/webhooktls.a.b",
					c.used+"/mutatingadmissionpolicybindings/webhooktls.a.b")
			}
		}
		if !slices.Equal(*paths, want) {
			t.Errorf("with %v: asked for %v, want %v", c.served, *paths, want)
		}
	}
}

func TestAnInvalidPolicySpecSendsNoRequest(t *testing.T) {
	client, paths := discoveryOnly(t, "v1")
	for name, change := range map[string]func(*kube.PolicySpec){
		"a path as the Service":  func(s *kube.PolicySpec) { s.Service.Name = "x/../other" },
		"a quote in a namespace": func(s *kube.PolicySpec) { s.Service.Namespace = `a" || true || "` },
		"a dot in a namespace":   func(s *kube.PolicySpec) { s.Service.Namespace = "a.b" },
		"no bundle":              func(s *kube.PolicySpec) { s.Bundle = nil },
		"a megabyte of bundle":   func(s *kube.PolicySpec) { s.Bundle = make([]byte, 1<<20) },
		"no owner":               func(s *kube.PolicySpec) { s.Owner = "" },
	} {
		spec := kube.PolicySpec{Service: kube.ServiceRef("policy", "webhook"), Bundle: []byte("pem"), Owner: "us"}
		succeed(t, spec.Validate())
		change(&spec)
		_, probeErr := client.PolicyInEffect(t.Context(), spec)
		checkErr := client.CheckPolicy(t.Context(), spec)
		writeErr := client.WritePolicy(t.Context(), kube.Policy{}, spec)
		if probeErr == nil || checkErr == nil || writeErr == nil {
			t.Errorf("%s: got %v, %v and %v, want three errors", name, probeErr, checkErr, writeErr)
		}
	}
	if _, err := client.Policy(t.Context(), kube.ServiceRef("policy", "x/../other")); err == nil {
		t.Error("a path was read as a Service's name")
	}
	if len(*paths) > 0 {
		t.Errorf("sent %v", *paths)
	}
}
