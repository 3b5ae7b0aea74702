package kube

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
)

// pinnedEntry is a live entry as the API server stores it, with all defaults.
func pinnedEntry(t *testing.T, pin string) Entry {
	t.Helper()
	const live = `{"webhooks": [{
		"name": "a.example.com",
		"clientConfig": {"service": {"namespace": "ns", "name": "svc", "port": 443}, "caBundle": "Cg=="},
		"rules": [{"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "scope": "*"}],
		"failurePolicy": "Fail", "matchPolicy": "Equivalent", "namespaceSelector": {}, "objectSelector": {"matchLabels": {"a": "b"}},
		"sideEffects": "None", "timeoutSeconds": 10, "admissionReviewVersions": ["v1"]
	}]}`
	var object holderObject
	if err := json.Unmarshal([]byte(live), &object); err != nil {
		t.Fatal(err)
	}
	parsed, err := ParsePin(pin, nil)
	if err != nil {
		t.Fatal(err)
	}
	return Entry{Slot: webhookSlots(&object)[0], Pin: parsed}
}

func TestPinComparesAfterDefaultsAndWithoutTheCABundle(t *testing.T) {
	for pin, want := range map[string][]string{
		`{}`: nil,
		`{"clientConfig": {"service": {"namespace": "ns", "name": "svc"}}}`:                                        nil,
		`{"clientConfig": {"service": {"namespace": "ns", "name": "svc"}, "caBundle": "eA=="}}`:                    nil,
		`{"rules": [{"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"]}]}`: nil,
		`{"failurePolicy": null, "timeoutSeconds": null, "namespaceSelector": {"matchLabels": {}}}`:                nil,
		`{"matchConditions": []}`: nil,
		`{"clientConfig": {"service": {"namespace": "ns", "name": "svc", "path": "/x"}}}`: {"clientConfig"},
		`{"timeoutSeconds": 5, "failurePolicy": "Ignore", "sideEffects": "None"}`:         {"failurePolicy", "timeoutSeconds"},
		`{"objectSelector": null, "rules": []}`:                                           {"objectSelector", "rules"},
	} {
		if got := pinnedEntry(t, pin).Drift(); !slices.Equal(got, want) {
			t.Errorf("%s: the drift is %q, want %q", pin, got, want)
		}
	}
}

func TestPinRestoresOnlyTheFieldsThatDiffer(t *testing.T) {
	got := string(mustJSON(pinnedEntry(t, `{"failurePolicy": "Fail", "rules": [], "timeoutSeconds": 5}`).restore()))
	const want = `[{"op":"remove","path":"/webhooks/0/rules"},{"op":"add","path":"/webhooks/0/timeoutSeconds","value":5}]`
	if got != want {
		t.Errorf("the patch is %s, want %s", got, want)
	}
}

func TestPinThatTheAPIServerWouldRejectIsRefused(t *testing.T) {
	const rule = `"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"]`
	for pin, want := range map[string]string{
		`null`:                             "not a JSON object",
		`[]`:                               "not a JSON object",
		`{"FailurePolicy": "Fail"}`:        `unknown field "FailurePolicy"`,
		`{"clientConfig": {"servce": {}}}`: `unknown field "clientConfig.servce"`,
		`{"timeoutSeconds": 1, "timeoutSeconds": 2}`:                                  "duplicate field",
		`{"timeoutSeconds": "5"}`:                                                     "timeoutSeconds",
		`{"timeoutSeconds": 31}`:                                                      "1 to 30",
		`{"name": "a.example.com"}`:                                                   "name cannot be pinned",
		`{"failurePolicy": "fail"}`:                                                   `failurePolicy cannot be "fail"`,
		`{"sideEffects": null}`:                                                       "cannot be empty",
		`{"admissionReviewVersions": []}`:                                             "cannot be empty",
		`{"clientConfig": {}}`:                                                        "held as a whole",
		`{"clientConfig": {"service": {"path": "/x"}}}`:                               "held as a whole",
		`{"clientConfig": {"url": "http://example.com"}}`:                             "https://",
		`{"clientConfig": {"service": {"namespace": "a", "name": "b", "port": 0}}}`:   "1 to 65535",
		`{"clientConfig": {"service": {"namespace": "a", "name": "b", "path": "x"}}}`: "start it with /",
		`{"rules": [{"operations": ["CREATE"]}]}`:                                     "incomplete",
		`{"rules": [{"operations": ["create"], ` + rule + `}]}`:                       `cannot be "create"`,
		`{"rules": [{"operations": ["*"], "scope": "All", ` + rule + `}]}`:            `scope cannot be "All"`,
		`{"objectSelector": {"matchExpressions": [{"key": "a", "operator": "Is"}]}}`:  "objectSelector is not a label selector",
	} {
		if _, err := ParsePin(pin, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want an error that says %q", pin, err, want)
		}
	}
}
