package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube/rest"
)

// Manifest is one object of any kind, as a user wrote it.
type Manifest struct {
	// Ref has no namespace if the text gives none. Its name may be a generateName.
	Ref
	APIVersion string
	body       json.RawMessage
}

// ParseManifest reads YAML or JSON. The object may be a Secret, so errors quote only its API version and namespace.
func ParseManifest(text string) (*Manifest, error) {
	body, err := soleDocument(text)
	if err != nil {
		return nil, err
	}
	var head struct {
		APIVersion, Kind string
		Metadata         struct{ Namespace, Name, GenerateName string }
	}
	if json.Unmarshal(body, &head) != nil || head.APIVersion == "" || head.Kind == "" {
		return nil, errors.New("it is no object with an apiVersion and a kind; give a manifest's text, for example with " +
			"file(...) or yamlencode(...)")
	}
	m := &Manifest{Ref{head.Kind, head.Metadata.Namespace, cmp.Or(head.Metadata.Name, head.Metadata.GenerateName)},
		head.APIVersion, body}
	switch {
	case m.Name == "":
		return nil, errors.New("the object has no name; set metadata.name or metadata.generateName")
	case m.APIVersion != "v1" && CheckAPIVersion(m.APIVersion) != nil:
		return nil, fmt.Errorf("%q is not an apiVersion; write v1, or GROUP/VERSION", m.APIVersion)
	case m.Namespace != "" && CheckLabelName(m.Namespace) != nil:
		return nil, fmt.Errorf("in metadata.namespace, %w", CheckLabelName(m.Namespace))
	}
	return m, nil
}

var yamlLine = regexp.MustCompile(` line \d+`)

// soleDocument returns the text's one document as JSON. Empty ones do not count.
func soleDocument(text string) (json.RawMessage, error) {
	var documents []json.RawMessage
	for decoder := yaml.NewYAMLOrJSONDecoder(strings.NewReader(text), len(text)); ; {
		var document json.RawMessage
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF) && len(documents) == 1:
			return documents[0], nil
		case errors.Is(err, io.EOF):
			return nil, fmt.Errorf("it holds %d documents; give exactly one object", len(documents))
		case err != nil:
			// The parser's own words can quote a value.
			where := strings.Replace(yamlLine.FindString(err.Error()), " ", " near ", 1)
			return nil, fmt.Errorf("it is not valid YAML or JSON%s; correct it, or write it with yamlencode(...)", where)
		case len(document) > 0 && string(document) != "null":
			documents = append(documents, document)
		}
	}
}

// DryRun asks once whether the API server would admit the object as a new one, and
// stores nothing. namespace is for an object of a namespaced kind that names none.
// served is false if the cluster has no such kind.
func (c *Client) DryRun(ctx context.Context, m *Manifest, namespace string) (served bool, err error) {
	kinds, err := c.Snapshot().kindsIn(ctx, m.APIVersion)
	for _, kind := range kinds {
		if kind.Kind == m.Kind && !strings.Contains(kind.Name, "/") {
			res := resource{kind.Kind, m.APIVersion, kind.Name}
			return true, c.rest.DryRun(ctx, res.rest(), when(kind.Namespaced, cmp.Or(m.Namespace, namespace)), m.Name, m.body)
		}
	}
	return false, err
}

// IsLasting reports a refusal that waiting does not mend: a malformed object, or a missing permission.
func IsLasting(err error) bool { return rest.IsLasting(err) }
