package testcluster

import (
	"encoding/json"
	"net/http"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
)

// What every pod's server says.
const (
	// AdmittedWarning comes with each allowed request, as proof that the webhook was called.
	AdmittedWarning = "admitted by the test webhook"
	// DenyPath is where every AdmissionReview is denied, with DenyMessage. All other paths allow.
	DenyPath    = "/deny"
	DenyMessage = "denied by the test webhook"
	// AggregatedResource is the one resource of the aggregated API, in any group and version.
	AggregatedResource = "gauges"
	// FailingVersion is the version whose discovery fails in every group, so that its APIService is not Available.
	FailingVersion = "v9"
)

// review is an AdmissionReview or a ConversionReview.
type review struct {
	metav1.TypeMeta `json:",inline"`
	Request         *reviewRequest  `json:"request,omitempty"`
	Response        *reviewResponse `json:"response,omitempty"`
}

type reviewRequest struct {
	UID               types.UID                    `json:"uid"`
	DesiredAPIVersion string                       `json:"desiredAPIVersion"`
	Objects           []*unstructured.Unstructured `json:"objects"`
}

type reviewResponse struct {
	UID              types.UID                    `json:"uid"`
	Allowed          bool                         `json:"allowed,omitempty"`
	Warnings         []string                     `json:"warnings,omitempty"`
	Status           *metav1.Status               `json:"status,omitempty"`
	Result           *metav1.Status               `json:"result,omitempty"`
	ConvertedObjects []*unstructured.Unstructured `json:"convertedObjects,omitempty"`
}

func webhookHandler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /apis/{group}/{version}", serveDiscovery)
	mux.HandleFunc("GET /apis/{group}/{version}/"+AggregatedResource, serveGauges)
	mux.HandleFunc("GET /", http.NotFound)
	mux.HandleFunc("POST /", serveReview)
	return mux
}

func serveReview(w http.ResponseWriter, r *http.Request) {
	var asked review
	if err := json.NewDecoder(r.Body).Decode(&asked); err != nil || asked.Request == nil {
		http.Error(w, "expected an AdmissionReview or a ConversionReview", http.StatusBadRequest)
		return
	}
	response := &reviewResponse{UID: asked.Request.UID}
	switch {
	case asked.Kind == "ConversionReview":
		for _, obj := range asked.Request.Objects {
			obj.SetAPIVersion(asked.Request.DesiredAPIVersion)
		}
		response.ConvertedObjects = asked.Request.Objects
		response.Result = &metav1.Status{Status: metav1.StatusSuccess}
	case strings.HasPrefix(r.URL.Path, DenyPath):
		response.Status = &metav1.Status{Code: http.StatusForbidden, Message: DenyMessage}
	default:
		response.Allowed = true
		response.Warnings = []string{AdmittedWarning}
	}
	reply(w, review{TypeMeta: asked.TypeMeta, Response: response})
}

func serveDiscovery(w http.ResponseWriter, r *http.Request) {
	if r.PathValue("version") == FailingVersion {
		http.Error(w, "this version is out of order", http.StatusServiceUnavailable)
		return
	}
	reply(w, metav1.APIResourceList{
		TypeMeta:     metav1.TypeMeta{APIVersion: "v1", Kind: "APIResourceList"},
		GroupVersion: groupVersion(r),
		// With no other verb, the garbage collector leaves it alone.
		APIResources: []metav1.APIResource{{Name: AggregatedResource, SingularName: "gauge", Kind: "Gauge", Verbs: []string{"list"}}},
	})
}

func serveGauges(w http.ResponseWriter, r *http.Request) {
	reply(w, metav1.PartialObjectMetadataList{
		TypeMeta: metav1.TypeMeta{APIVersion: groupVersion(r), Kind: "GaugeList"},
		Items: []metav1.PartialObjectMetadata{{
			TypeMeta:   metav1.TypeMeta{APIVersion: groupVersion(r), Kind: "Gauge"},
			ObjectMeta: metav1.ObjectMeta{Name: "example"},
		}},
	})
}

func groupVersion(r *http.Request) string { return r.PathValue("group") + "/" + r.PathValue("version") }

func reply[T any](w http.ResponseWriter, body T) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(body) // The caller has gone.
}
