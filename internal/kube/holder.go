package kube

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube/rest"
)

var (
	validating = resource{"ValidatingWebhookConfiguration", "admissionregistration.k8s.io/v1",
		"validatingwebhookconfigurations"}
	mutating = resource{"MutatingWebhookConfiguration", "admissionregistration.k8s.io/v1",
		"mutatingwebhookconfigurations"}
	configMaps = resource{"ConfigMap", "v1", "configmaps"}
)

// HolderKind is a kind of object that holds a CA bundle.
type HolderKind struct {
	resource
	// slots is nil for a kind that calls nothing, and stores a bundle under any key of its data.
	slots func(*holderObject) []Slot
}

// holderKinds is in the order of patching. Webhook configurations come first,
// since they alone are exempt from admission and may be blocking the rest.
var holderKinds = []*HolderKind{
	{mutating, webhookSlots},
	{validating, webhookSlots},
	{resource{"CustomResourceDefinition", "apiextensions.k8s.io/v1", "customresourcedefinitions"}, conversionSlots},
	{resource{"APIService", "apiregistration.k8s.io/v1", "apiservices"}, apiServiceSlots},
	{configMaps, nil},
	{secrets, nil},
}

// injectors are the annotations that ask a controller to write caBundle.
var injectors = []string{
	"cert-manager.io/inject-ca-from", "cert-manager.io/inject-ca-from-secret", "cert-manager.io/inject-apiserver-ca",
	"service.beta.openshift.io/inject-cabundle",
}

// ParseHolderKind reads a kind as kubectl would.
func ParseHolderKind(name string) (*HolderKind, error) {
	for _, kind := range holderKinds {
		if kind.isCalled(name) {
			return kind, nil
		}
	}
	return nil, fmt.Errorf("%q holds no CA bundle; use ValidatingWebhookConfiguration, MutatingWebhookConfiguration, "+
		"CustomResourceDefinition, APIService, ConfigMap or Secret", name)
}

// CallerKinds are the kinds through which the API server calls a Service.
func CallerKinds() []*HolderKind {
	return slices.DeleteFunc(slices.Clone(holderKinds), (*HolderKind).IsStore)
}

func (k *HolderKind) String() string { return k.kind }

// Ref names an object of the kind.
func (k *HolderKind) Ref(namespace, name string) Ref { return Ref{k.kind, namespace, name} }

// ComparePatchOrder orders two kinds as they are patched.
func ComparePatchOrder(a, b *HolderKind) int {
	return slices.Index(holderKinds, a) - slices.Index(holderKinds, b)
}

// IsWebhook reports whether the kind is a webhook configuration.
func (k *HolderKind) IsWebhook() bool { return k.resource == validating || k.resource == mutating }

// IsStore reports whether the kind is ConfigMap or Secret, which only store a bundle for pods to read.
func (k *HolderKind) IsStore() bool { return k.slots == nil }

// Holder is a live object with places for a bundle.
type Holder struct {
	Ref
	Type *HolderKind
	Meta metav1.ObjectMeta
	// Slots is empty for a ConfigMap or Secret, any of whose keys can be one: see Key.
	Slots []Slot
	// Data is a ConfigMap's or a Secret's. Its binary keys are here with no value.
	Data map[string]string
}

// Slot is one place for a bundle: a webhook entry, a conversion webhook, an APIService or a ConfigMap's key.
type Slot struct {
	// Name is the entry's or the key's. The other kinds have one slot, with no name.
	Name   string
	Bundle []byte
	Destination
	// Port is the Service's.
	Port int32
	// Unverified is set for an APIService with insecureSkipTLSVerify, which refuses a bundle.
	Unverified bool
	// Unavailable is the reason that an APIService gives for its condition Available=False.
	Unavailable string
	// pointer leads to the object that has the caBundle; fields does the same in managedFields.
	pointer string
	fields  []string
	entry   *admissionv1.MutatingWebhook
}

// holderObject has the fields of all kinds. A CRD's schema, which is nearly all of its size, is left out.
type holderObject struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	// A mutating entry has every field of a validating one.
	Webhooks []admissionv1.MutatingWebhook `json:"webhooks"`
	Data     map[string]string             `json:"data"`
	Binary   map[string]json.RawMessage    `json:"binaryData"`
	Spec     struct {
		Conversion struct {
			Webhook struct {
				ClientConfig *admissionv1.WebhookClientConfig `json:"clientConfig"`
			} `json:"webhook"`
		} `json:"conversion"`
		Service               *admissionv1.ServiceReference `json:"service"`
		CABundle              []byte                        `json:"caBundle"`
		InsecureSkipTLSVerify bool                          `json:"insecureSkipTLSVerify"`
	} `json:"spec"`
	Status struct {
		Conditions []struct{ Type, Status, Reason, Message string } `json:"conditions"`
	} `json:"status"`
}

func webhookSlots(object *holderObject) []Slot {
	slots := make([]Slot, len(object.Webhooks))
	for i := range object.Webhooks {
		entry := &object.Webhooks[i]
		slots[i] = newSlot(entry.ClientConfig, "/webhooks/"+strconv.Itoa(i)+"/clientConfig",
			"f:webhooks", fmt.Sprintf(`k:{"name":%q}`, entry.Name), "f:clientConfig", "f:caBundle")
		slots[i].Name, slots[i].entry = entry.Name, entry
	}
	return slots
}

func conversionSlots(object *holderObject) []Slot {
	config := object.Spec.Conversion.Webhook.ClientConfig
	if config == nil {
		return nil
	}
	return []Slot{newSlot(*config, "/spec/conversion/webhook/clientConfig", "f:spec", "f:conversion", "f:webhook",
		"f:clientConfig", "f:caBundle")}
}

func apiServiceSlots(object *holderObject) []Slot {
	if object.Spec.Service == nil {
		return nil
	}
	slot := newSlot(admissionv1.WebhookClientConfig{Service: object.Spec.Service, CABundle: object.Spec.CABundle}, "/spec",
		"f:spec", "f:caBundle")
	slot.Unverified = object.Spec.InsecureSkipTLSVerify
	for _, condition := range object.Status.Conditions {
		if condition.Type == "Available" && condition.Status == "False" {
			slot.Unavailable = condition.Reason + ": " + condition.Message
		}
	}
	return []Slot{slot}
}

func newSlot(config admissionv1.WebhookClientConfig, pointer string, path ...string) Slot {
	slot := Slot{Bundle: config.CABundle, pointer: pointer, fields: path}
	if config.URL != nil {
		slot.URL = *config.URL
	}
	if service := config.Service; service != nil {
		slot.Service, slot.Port = ServiceRef(service.Namespace, service.Name), defaultPort
		if service.Port != nil {
			slot.Port = *service.Port
		}
	}
	return slot
}

// Destination is what a caller calls: a Service, or else a URL.
type Destination struct {
	Service Ref    `json:"service,omitzero"`
	URL     string `json:"url,omitempty"`
}

func (d Destination) String() string {
	if d.Service.Name != "" {
		return d.Service.String()
	}
	return d.URL
}

// Host is the name or address that the API server verifies. It is empty for a ConfigMap's slot.
func (d Destination) Host() string {
	if d.Service.Name != "" {
		return d.Service.Name + "." + d.Service.Namespace + ".svc"
	}
	// The API server stores no URL that does not parse.
	parsed, err := url.Parse(d.URL)
	if err != nil {
		return ""
	}
	if address, err := netip.ParseAddr(parsed.Hostname()); err == nil {
		return address.Unmap().String()
	}
	return strings.TrimSuffix(strings.ToLower(parsed.Hostname()), ".")
}

func (k *HolderKind) holder(object *holderObject) (Holder, bool) {
	meta := object.Metadata
	// It repeats the whole object.
	delete(meta.Annotations, "kubectl.kubernetes.io/last-applied-configuration")
	holder := Holder{Ref: k.Ref(meta.Namespace, meta.Name), Type: k, Meta: meta, Data: map[string]string{}}
	if !k.IsStore() {
		holder.Slots = k.slots(object)
	}
	for key, value := range object.Data {
		if k.resource == secrets {
			// What the API server has encoded decodes.
			decoded, _ := base64.StdEncoding.DecodeString(value)
			value = string(decoded)
		}
		holder.Data[key] = value
	}
	for key := range object.Binary {
		holder.Data[key] = ""
	}
	return holder, len(holder.Slots) > 0 || k.IsStore()
}

// Holder reads one holder. It returns nil if there is no such object.
func (c *Client) Holder(ctx context.Context, kind *HolderKind, namespace, name string) (*Holder, error) {
	object, err := get[holderObject](ctx, c, kind.resource, namespace, name)
	if err != nil || object == nil {
		return nil, err
	}
	holder, _ := kind.holder(object)
	return &holder, nil
}

// Holders lists the objects of a kind that have a place for a bundle. namespace and selector may be empty.
func (s Snapshot) Holders(ctx context.Context, kind *HolderKind, namespace, selector string) ([]Holder, error) {
	return s.client.shared.holders.get(ctx, holdersKey(kind, namespace, selector), s.taken, func() ([]Holder, error) {
		return list(ctx, s.client, kind.resource, namespace, byLabels(selector), kind.holder)
	})
}

func holdersKey(kind *HolderKind, namespace, selector string) string {
	return strings.Join([]string{kind.kind, namespace, selector}, " ")
}

// HolderEvent is a holder that has appeared, changed or, if Gone, been deleted.
type HolderEvent struct {
	Holder
	Gone bool
}

// WatchHolders delivers each holder of a kind, and then each change, until ctx ends
// or the watch fails for good. namespace and name may be empty.
func (c *Client) WatchHolders(
	ctx context.Context, kind *HolderKind, namespace, name string, deliver func(HolderEvent),
) error {
	var filter url.Values
	if name != "" {
		filter = url.Values{"fieldSelector": {fields.OneTermEqualSelector("metadata.name", name).String()}}
	}
	return rest.Watch(ctx, c.rest, kind.rest(), namespace, filter, func(event rest.Event[holderObject]) error {
		if event.Object != nil {
			holder, holds := kind.holder(event.Object)
			deliver(HolderEvent{holder, !holds || event.Type == rest.Deleted})
		}
		return nil
	})
}

// Key is the slot for one key of a ConfigMap or Secret.
func (h Holder) Key(name string) Slot {
	return Slot{Name: name, Bundle: []byte(h.Data[name]), fields: []string{"f:data", "f:" + name}}
}

// Owner is the id of the instance that created this ConfigMap or Secret, or "".
func (h Holder) Owner() string { return h.Meta.Annotations[OwnerAnnotation] }

// Injector returns the annotation that has a controller write this object's bundle, or "".
func (h Holder) Injector() string {
	for _, key := range injectors {
		if value := h.Meta.Annotations[key]; asksForInjection(key, value) {
			return key
		}
	}
	return ""
}

// asksForInjection passes over the placeholders that charts render, such as "none": cert-manager
// takes only NAMESPACE/NAME.
func asksForInjection(key, value string) bool {
	if strings.Contains(key, "inject-ca-from") {
		return strings.Contains(value, "/")
	}
	return value != "" && value != "false"
}

// Rivals returns a lookup of the other field managers that claim a slot's bundle. Their fields
// grow with the number of slots, so it reads them once for all, and only if it is called.
func (h Holder) Rivals() func(Slot) []string {
	others := slices.DeleteFunc(claimants(h.Meta), func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Manager == FieldManager
	})
	sets := sync.OnceValue(func() (sets []fieldSet) {
		for _, entry := range others {
			sets = append(sets, fieldsOf(entry))
		}
		return sets
	})
	return func(slot Slot) (rivals []string) {
		for i, set := range sets() {
			if set.has(slot.fields) && !slices.Contains(rivals, others[i].Manager) {
				rivals = append(rivals, others[i].Manager)
			}
		}
		return rivals
	}
}

// WrittenAt is when the slot got its bundle, by the API server's clock. It can be too late.
func (h Holder) WrittenAt(slot Slot) time.Time { return writtenAt(h.Meta, slot.fields...) }

// patchOp is one step of a JSON patch.
type patchOp struct {
	Op    string          `json:"op"`
	Path  string          `json:"path"`
	Value json.RawMessage `json:"value,omitempty"`
}

// mustJSON encodes values of our own plain types, which cannot fail.
func mustJSON[T any](value T) json.RawMessage {
	encoded, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return encoded
}
