package kube

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	strictjson "sigs.k8s.io/json"
)

const defaultPort = 443

// Pin holds fields of a webhook entry, by their JSON names, at the values
// that the API server would store. A nil value holds a field absent.
type Pin map[string]json.RawMessage

// ParsePin reads a pin for entries of this kind. A nil kind is one not known yet.
func ParsePin(text string, kind *HolderKind) (Pin, error) {
	var given map[string]json.RawMessage
	if json.Unmarshal([]byte(text), &given) != nil || given == nil {
		return nil, errors.New(`it is not a JSON object; write one such as jsonencode({ failurePolicy = "Fail" })`)
	}
	var entry admissionv1.MutatingWebhook
	unknown, err := strictjson.UnmarshalStrict([]byte(text), &entry)
	if err := errors.Join(append(unknown, err)...); err != nil {
		return nil, fmt.Errorf("%w; use the fields of a webhook entry, spelt and typed as in Kubernetes", err)
	}
	if err := checkPin(given, entry, kind); err != nil {
		return nil, err
	}
	pin, stored := Pin{}, storedFields(entry)
	for field := range given {
		pin[field] = stored[field]
	}
	return pin, nil
}

// checkPin catches at validation what would otherwise fail the patch, and the bundle with it.
func checkPin(given map[string]json.RawMessage, entry admissionv1.MutatingWebhook, kind *HolderKind) error {
	config := entry.ClientConfig
	switch {
	case given["name"] != nil:
		return errors.New("name cannot be pinned; choose entries with webhooks")
	case given["reinvocationPolicy"] != nil && kind != nil && kind.resource != mutating:
		return errors.New(`unknown field "reinvocationPolicy": only a mutating webhook has it; remove it`)
	case given["clientConfig"] != nil && (config.URL == nil) == (config.Service == nil),
		config.Service != nil && (config.Service.Name == "" || config.Service.Namespace == ""):
		return errors.New("clientConfig is held as a whole; give it either url, or service with namespace and name")
	case entry.TimeoutSeconds != nil && (*entry.TimeoutSeconds < 1 || *entry.TimeoutSeconds > 30):
		return errors.New("timeoutSeconds is out of range; use 1 to 30")
	case given["sideEffects"] != nil && entry.SideEffects == nil,
		given["admissionReviewVersions"] != nil && len(entry.AdmissionReviewVersions) == 0:
		return errors.New("sideEffects and admissionReviewVersions cannot be empty; give a value, or leave the field out")
	}
	return cmp.Or(
		checkRoute(config),
		checkRules(entry.Rules),
		checkSelector("namespaceSelector", entry.NamespaceSelector),
		checkSelector("objectSelector", entry.ObjectSelector),
		oneOf("failurePolicy", entry.FailurePolicy, admissionv1.Fail, admissionv1.Ignore),
		oneOf("matchPolicy", entry.MatchPolicy, admissionv1.Equivalent, admissionv1.Exact),
		oneOf("sideEffects", entry.SideEffects, admissionv1.SideEffectClassNone, admissionv1.SideEffectClassNoneOnDryRun),
		oneOf("reinvocationPolicy", entry.ReinvocationPolicy, admissionv1.NeverReinvocationPolicy,
			admissionv1.IfNeededReinvocationPolicy),
	)
}

func checkRoute(config admissionv1.WebhookClientConfig) error {
	switch service := config.Service; {
	case config.URL != nil && !strings.HasPrefix(*config.URL, "https://"):
		return errors.New("the url of clientConfig is not https; start it with https://")
	case service == nil:
	case service.Port != nil && (*service.Port < 1 || *service.Port > math.MaxUint16):
		return errors.New("the port of clientConfig is out of range; use 1 to 65535")
	case service.Path != nil && *service.Path != "" && !strings.HasPrefix(*service.Path, "/"):
		return errors.New("the path of clientConfig is not absolute; start it with /")
	}
	return nil
}

func checkRules(rules []admissionv1.RuleWithOperations) error {
	for _, rule := range rules {
		if min(len(rule.Operations), len(rule.APIGroups), len(rule.APIVersions), len(rule.Resources)) == 0 {
			return errors.New("a rule is incomplete; give each operations, apiGroups, apiVersions and resources")
		}
		err := oneOf("scope", rule.Scope, admissionv1.ClusterScope, admissionv1.NamespacedScope, admissionv1.AllScopes)
		for _, operation := range rule.Operations {
			err = cmp.Or(err, oneOf("an operation", &operation,
				admissionv1.Create, admissionv1.Update, admissionv1.Delete, admissionv1.Connect, admissionv1.OperationAll))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func checkSelector(field string, selector *metav1.LabelSelector) error {
	if _, err := metav1.LabelSelectorAsSelector(selector); err != nil {
		return fmt.Errorf("%s is not a label selector (%w); correct it", field, err)
	}
	return nil
}

func oneOf[T ~string](field string, value *T, allowed ...T) error {
	if value != nil && !slices.Contains(allowed, *value) {
		return fmt.Errorf("%s cannot be %q; use one of %q", field, *value, allowed)
	}
	return nil
}

// storedFields gives an entry's fields with the API's defaults, and without its caBundle.
func storedFields(given admissionv1.MutatingWebhook) map[string]json.RawMessage {
	entry := given.DeepCopy()
	entry.ClientConfig.CABundle = nil
	if service := entry.ClientConfig.Service; service != nil {
		setDefault(&service.Port, defaultPort)
	}
	for i := range entry.Rules {
		setDefault(&entry.Rules[i].Scope, admissionv1.AllScopes)
	}
	setDefault(&entry.FailurePolicy, admissionv1.Fail)
	setDefault(&entry.MatchPolicy, admissionv1.Equivalent)
	setDefault(&entry.NamespaceSelector, metav1.LabelSelector{})
	setDefault(&entry.ObjectSelector, metav1.LabelSelector{})
	setDefault(&entry.TimeoutSeconds, 10)
	setDefault(&entry.ReinvocationPolicy, admissionv1.NeverReinvocationPolicy)
	var fields map[string]json.RawMessage
	// What was just encoded decodes.
	_ = json.Unmarshal(mustJSON(entry), &fields)
	return fields
}

func setDefault[T any](field **T, value T) {
	if *field == nil {
		*field = &value
	}
}

// String is the same for pins that mean the same.
func (p Pin) String() string { return string(mustJSON(p)) }

// Routes reports whether the pin decides what the entry calls.
func (p Pin) Routes() bool { return p["clientConfig"] != nil }

// Drift names the pinned fields that have another value in the entry.
func (e Entry) Drift() []string {
	if len(e.Pin) == 0 {
		return nil
	}
	live := storedFields(*e.entry)
	return slices.DeleteFunc(slices.Sorted(maps.Keys(e.Pin)), func(field string) bool {
		return bytes.Equal(live[field], e.Pin[field])
	})
}

// restore is the patch that undoes Drift. It drops the caBundle if clientConfig is among them.
func (e Entry) restore() []patchOp {
	var ops []patchOp
	for _, field := range e.Drift() {
		op := patchOp{Op: "add", Path: strings.TrimSuffix(e.pointer, "clientConfig") + field, Value: e.Pin[field]}
		if op.Value == nil {
			op.Op = "remove"
		}
		ops = append(ops, op)
	}
	return ops
}
