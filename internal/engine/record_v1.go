package engine

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
)

// Version 1 stored some things as sentences. Those that a refresh saw are
// dropped here, since the next refresh sees them again.

func certificateFromV1(stored json.RawMessage) (CertificateRecord, error) {
	var v1 struct {
		Owner      Owner  `json:"owner"`
		SecretType string `json:"secret_type"`
		Left       []struct {
			Namespace string `json:"Namespace"`
			Name      string `json:"Name"`
		} `json:"left"`
		History pki.History `json:"history"`
		Seen    struct {
			At           time.Time `json:"at"`
			MayBeForeign bool      `json:"may_be_foreign"`
		} `json:"seen"`
	}
	err := json.Unmarshal(stored, &v1)
	record := CertificateRecord{
		Owner: v1.Owner, SecretType: v1.SecretType, History: v1.History,
		Seen: CertificateObservation{At: v1.Seen.At, MayBeForeign: v1.Seen.MayBeForeign},
	}
	for _, left := range v1.Left {
		record.Left = append(record.Left, kube.SecretRef(left.Namespace, left.Name))
	}
	return record, err
}

func bundleFromV1(stored json.RawMessage) (BundleRecord, error) {
	var v1 struct {
		Owner      string `json:"owner"`
		ConfigMaps []struct {
			Namespace string   `json:"namespace"`
			Name      string   `json:"name"`
			Keys      []string `json:"keys"`
		} `json:"config_maps"`
		// Called maps "Kind/name" or "Kind/name (webhook entry)" to "Service/namespace/name" or a URL.
		Called map[string]string `json:"called"`
		Seen   BundleObservation `json:"seen"`
	}
	err := json.Unmarshal(stored, &v1)
	record := BundleRecord{Owner: v1.Owner, Seen: v1.Seen}
	for _, owned := range v1.ConfigMaps {
		record.Stores = append(record.Stores, OwnedStore{kube.Ref{Kind: "ConfigMap", Namespace: owned.Namespace,
			Name: owned.Name}, owned.Keys})
	}
	for _, where := range slices.Sorted(maps.Keys(v1.Called)) {
		object, entry, _ := strings.Cut(strings.TrimSuffix(where, ")"), " (webhook ")
		route := Route{Object: kube.ParseRef(object), Entry: entry, To: kube.Destination{URL: v1.Called[where]}}
		if strings.HasPrefix(route.To.URL, "Service/") {
			route.To = kube.Destination{Service: kube.ParseRef(route.To.URL)}
		}
		record.Routes = append(record.Routes, route)
	}
	return record, err
}

func restartFromV1(stored json.RawMessage) (RestartRecord, error) {
	var v1 struct {
		Fresh []string `json:"fresh"`
	}
	err := json.Unmarshal(stored, &v1)
	return RestartRecord{Fresh: v1.Fresh}, err
}
