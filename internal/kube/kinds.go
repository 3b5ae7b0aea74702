package kube

import (
	"context"
	"encoding/json"
	"io"
	"strings"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube/rest"
)

// shortNames are kubectl's, by kind.
var shortNames = map[string][]string{
	"ConfigMap":                {"cm"},
	"CustomResourceDefinition": {"crd", "crds"},
	"Deployment":               {"deploy"},
	"StatefulSet":              {"sts"},
	"DaemonSet":                {"ds"},
	"CronJob":                  {"cj"},
}

// isCalled reports whether kubectl would take name for this resource.
func (r resource) isCalled(name string) bool {
	name = strings.ToLower(strings.TrimSpace(name))
	if group, version, ok := strings.Cut(r.apiVersion, "/"); ok {
		if stem, qualified := strings.CutSuffix(name, "."+group); qualified {
			name = strings.TrimSuffix(stem, "."+version)
		}
	}
	return apiResource{Name: r.plural, Kind: r.kind, ShortNames: shortNames[r.kind]}.isCalled(name)
}

// apiResource is a line of a group's discovery document.
type apiResource struct {
	Name       string   `json:"name"`
	Kind       string   `json:"kind"`
	ShortNames []string `json:"shortNames"`
	Namespaced bool     `json:"namespaced"`
}

func (r apiResource) isCalled(name string) bool {
	for _, known := range append([]string{r.Name, r.Kind}, r.ShortNames...) {
		if strings.EqualFold(name, known) {
			return true
		}
	}
	return false
}

// kindsIn reads a group's document. It is empty if the cluster does not serve the group.
func (s Snapshot) kindsIn(ctx context.Context, apiVersion string) ([]apiResource, error) {
	return s.client.shared.groups.get(ctx, apiVersion, s.taken, func() ([]apiResource, error) {
		var document struct {
			Resources []apiResource `json:"resources"`
		}
		err := s.client.rest.Do(ctx, rest.Request{Verb: "get", Resource: rest.Resource{APIVersion: apiVersion},
			Read: func(body io.Reader) error {
				return json.NewDecoder(body).Decode(&document)
			}})
		if IsNotFound(err) {
			return nil, nil
		}
		return document.Resources, err
	})
}

// discover finds a kind in its group's document. ok is false if the cluster does not serve it.
func (s Snapshot) discover(ctx context.Context, apiVersion, kind string) (res resource, ok bool, err error) {
	served, err := s.kindsIn(ctx, apiVersion)
	for _, candidate := range served {
		if !strings.Contains(candidate.Name, "/") && candidate.isCalled(kind) {
			return resource{candidate.Kind, apiVersion, candidate.Name}, true, nil
		}
	}
	return resource{}, false, err
}
