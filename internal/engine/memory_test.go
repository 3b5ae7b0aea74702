package engine

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube/rest"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/webhook"
)

// fakeClock moves only when a test moves it, or the engine sleeps.
type fakeClock struct {
	mu     sync.Mutex
	now    time.Time
	sleeps int
}

func (c *fakeClock) Now() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.now
}

func (c *fakeClock) advance(d time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.now, c.sleeps = c.now.Add(d), 0
}

// Sleep times out after a few turns in a row, since a context's deadline goes by the real time.
func (c *fakeClock) Sleep(ctx context.Context, d time.Duration) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.now, c.sleeps = c.now.Add(d), c.sleeps+1; c.sleeps > 5 {
		return context.DeadlineExceeded
	}
	return ctx.Err()
}

// memoryCluster is a [Cluster], and an [observe.Snapshot] that is never behind. It has any Secrets and holders, and one
// Deployment behind one Service. Tests use its unexported methods, between calls of the engine.
type memoryCluster struct {
	// Policies is nil: only an API server can show what a policy does.
	Policies
	clock   *fakeClock
	secrets map[kube.Ref]*kube.Secret
	holders map[kube.Ref]kube.Holder
	// namespaces holds those that the engine has created.
	namespaces []string
	deployment
	faults
	// tampered, if set, is what the engine gets in place of the cluster.
	tampered Cluster
	// probingOff is probe_pods = false.
	probingOff bool
	// watch, if set, is called before each write of the engine's, and its result after that write.
	watch func(object kube.Ref) (after func())

	version int
	// loaded is the webhook's Secret as it was last parsed.
	loaded webhook.Secret
}

// newMemoryCluster has a webhook with no TLS yet: one caller, and two pods that wait for their Secret.
func newMemoryCluster() *memoryCluster {
	m := &memoryCluster{clock: &fakeClock{now: epoch}}
	m.secrets, m.holders = map[kube.Ref]*kube.Secret{}, map[kube.Ref]kube.Holder{}
	m.addCaller(callerRef.Name, kube.Destination{Service: serviceRef})
	m.deploy()
	return m
}

func (m *memoryCluster) engine() Engine {
	return Engine{Clock: m.clock, Cluster: cmp.Or[Cluster](m.tampered, m), Probe: !m.probingOff}
}

// touch does to an object's metadata what the API server does when manager changes these keys of its data.
func (m *memoryCluster) touch(meta *metav1.ObjectMeta, manager string, keys []string) {
	m.version++
	now := metav1.NewTime(m.now())
	if meta.ResourceVersion = strconv.Itoa(100 + m.version); meta.CreationTimestamp.IsZero() {
		meta.CreationTimestamp, meta.UID = now, types.UID("uid-"+meta.ResourceVersion)
	}
	type fields map[string]map[string]struct{}
	entries := slices.Clone(meta.ManagedFields)
	if !slices.ContainsFunc(entries, func(e metav1.ManagedFieldsEntry) bool { return e.Manager == manager }) {
		entries = append(entries, metav1.ManagedFieldsEntry{Manager: manager})
	}
	for i, entry := range entries {
		owned := fields{"f:data": {}}
		if entry.FieldsV1 != nil {
			must(0, json.Unmarshal(must(entry.FieldsV1.MarshalJSON()), &owned))
		}
		for _, key := range keys {
			if delete(owned["f:data"], "f:"+key); entry.Manager == manager {
				owned["f:data"]["f:"+key] = struct{}{}
			}
		}
		if entry.Manager == manager {
			entries[i].Time = &now
		}
		entries[i].FieldsV1 = &metav1.FieldsV1{}
		must(0, entries[i].FieldsV1.UnmarshalJSON(must(json.Marshal(owned))))
	}
	meta.ManagedFields = entries
}

// patchSecret creates the Secret if need be. Stored Secrets are replaced, never changed, so readers may keep theirs.
func (m *memoryCluster) patchSecret(manager string, ref kube.Ref, want kube.SecretFields) {
	next := &kube.Secret{}
	next.Namespace, next.Name, next.Type = ref.Namespace, ref.Name, corev1.SecretType(want.Type)
	if live := m.secrets[ref]; live != nil {
		next.Secret = *live.DeepCopy()
	}
	changed := next.Changes(want).Data
	if ref == secretRef && slices.Contains(changed, webhook.DefaultKeys.Cert) {
		m.noteReplaced()
	}
	next.Data = merged(next.Data, want.Data, nil)
	maps.DeleteFunc(next.Data, func(_ string, value []byte) bool { return value == nil })
	next.Labels = merged(next.Labels, want.Labels, want.FormerLabels)
	next.Annotations = merged(next.Annotations, want.Annotations, want.FormerAnnotations)
	m.touch(&next.ObjectMeta, manager, changed)
	m.secrets[ref] = next
}

func merged[V any](live, want, former map[string]V) map[string]V {
	next := map[string]V{}
	maps.Copy(next, live)
	for key := range former {
		delete(next, key)
	}
	maps.Copy(next, want)
	return next
}

// putSecret is someone else's write of the webhook's Secret.
func (m *memoryCluster) putSecret(data secretData) {
	m.patchSecret("helm", secretRef, kube.SecretFields{Type: kube.SecretTLS, Data: data})
	m.runPods()
}

func (m *memoryCluster) addCaller(name string, to kube.Destination) {
	entry := kube.Slot{Name: "check.example.com", Destination: to, Port: 443}
	holder := kube.Holder{Ref: validating.Ref("", name), Type: validating, Slots: []kube.Slot{entry}}
	m.touch(&holder.Meta, "helm", nil)
	m.holders[holder.Ref] = holder
}

// patchHolder sets bundles by entry or key.
func (m *memoryCluster) patchHolder(manager string, holder kube.Holder, bundles map[string][]byte) {
	holder.Slots, holder.Data = slices.Clone(holder.Slots), merged(holder.Data, nil, nil)
	positions := map[string]int{}
	for i, slot := range holder.Slots {
		positions[slot.Name] = i
	}
	for name, bundle := range bundles {
		if i, ok := positions[name]; ok {
			holder.Slots[i].Bundle = bundle
		} else {
			holder.Data[name] = string(bundle)
		}
	}
	m.touch(&holder.Meta, manager, slices.Collect(maps.Keys(bundles)))
	m.holders[holder.Ref] = holder
}

// putBundle is someone else's write of the first caller's caBundle.
func (m *memoryCluster) putBundle(cas pki.Certs) { m.putBundleIn(callerRef, cas) }

// putBundleIn does nothing if there is no such caller.
func (m *memoryCluster) putBundleIn(caller kube.Ref, cas pki.Certs) {
	if holder, exists := m.holders[caller]; exists {
		m.patchHolder("helm", holder, map[string][]byte{holder.Slots[0].Name: []byte(cas.PEM())})
	}
}

// bundle is the first caller's caBundle.
func (m *memoryCluster) bundle() pki.Certs {
	cas, _ := pki.LoadCerts(m.holders[callerRef].Slots[0].Bundle)
	return cas
}

func (m *memoryCluster) CreatedAt(_ context.Context, in string, use kube.Use) (time.Time, error) {
	ref := kube.Ref{Kind: use.Kind, Namespace: in, Name: use.Name}
	if use.IsSecret() {
		return webhook.Secret{Live: m.secrets[ref]}.CreatedAt(), m.permitSecret(ref)
	}
	return m.holders[ref].Meta.CreationTimestamp.Time, nil
}

// now is the API server's time, cut to the second like all its timestamps.
func (m *memoryCluster) now() time.Time { return m.clock.Now().Truncate(time.Second) }

func (m *memoryCluster) GuessTime() time.Time { return m.now() }

func (m *memoryCluster) RetryOnConflict(_ context.Context, step func() error) error {
	for tries := 1; ; tries++ {
		if err := step(); !errors.Is(err, errConflict) || tries == 5 {
			return err
		}
	}
}

func (m *memoryCluster) Secret(_ context.Context, ref kube.Ref) (*kube.Secret, error) {
	if err := m.permitSecret(ref); err != nil {
		return nil, err
	}
	return m.secrets[ref], nil
}

func (m *memoryCluster) WriteSecret(
	_ context.Context, ref kube.Ref, live *kube.Secret, want kube.SecretFields,
) (*kube.Secret, error) {
	if live != nil {
		if changes := live.Changes(want); len(changes.Data)+len(changes.Labels)+len(changes.Annotations) == 0 {
			return live, nil
		}
	}
	unchanged := func() bool { return live == m.secrets[ref] }
	if err := m.write(ref, unchanged, func() { m.patchSecret(kube.FieldManager, ref, want) }); err != nil {
		return nil, err
	}
	return m.secrets[ref], nil
}

func (m *memoryCluster) DeleteSecret(_ context.Context, live *kube.Secret) error {
	ref := kube.SecretRef(live.Namespace, live.Name)
	return m.write(ref, func() bool { return live == m.secrets[ref] }, func() { delete(m.secrets, ref) })
}

func (m *memoryCluster) Holder(_ context.Context, kind *kube.HolderKind, in, name string) (*kube.Holder, error) {
	if holder, ok := m.holders[kind.Ref(in, name)]; ok {
		return &holder, nil
	}
	return nil, nil
}

// Holders knows no labels, so every selector matches.
func (m *memoryCluster) Holders(
	_ context.Context, kind *kube.HolderKind, namespace, _ string,
) (holders []kube.Holder, err error) {
	if kind.IsWebhook() {
		if err := m.permit("list", "webhookconfigurations"); err != nil {
			return nil, err
		}
	}
	for _, holder := range m.holders {
		if holder.Type == kind && (namespace == "" || holder.Namespace == namespace) {
			holders = append(holders, holder)
		}
	}
	slices.SortFunc(holders, func(a, b kube.Holder) int { return cmp.Compare(a.String(), b.String()) })
	return holders, nil
}

// changeHolder writes a holder that is still as it was read.
func (m *memoryCluster) changeHolder(read kube.Holder, change func()) error {
	unchanged := func() bool { return read.Meta.ResourceVersion == m.holders[read.Ref].Meta.ResourceVersion }
	return m.write(read.Ref, unchanged, change)
}

func (m *memoryCluster) WriteBundles(
	_ context.Context, match kube.Match, bundles map[string][]byte, owner string,
) (metav1.ObjectMeta, error) {
	if len(bundles) == 0 {
		return match.Meta, nil
	}
	if match.Absent {
		match.Meta.Annotations = map[string]string{kube.OwnerAnnotation: owner}
	}
	err := m.changeHolder(match.Holder, func() { m.patchHolder(kube.FieldManager, match.Holder, bundles) })
	return m.holders[match.Ref].Meta, err
}

func (m *memoryCluster) TakeOver(_ context.Context, store kube.Holder, owner string) error {
	live := m.holders[store.Ref]
	live.Meta.Annotations = merged(live.Meta.Annotations, map[string]string{kube.OwnerAnnotation: owner}, nil)
	return m.changeHolder(live, func() { m.patchHolder(kube.FieldManager, live, nil) })
}

func (m *memoryCluster) DeleteStore(_ context.Context, store kube.Holder) error {
	return m.changeHolder(store, func() { delete(m.holders, store.Ref) })
}

func (m *memoryCluster) LacksNamespace(_ context.Context, name string) bool {
	return name != namespace && !slices.Contains(m.namespaces, name)
}

func (m *memoryCluster) CreateNamespace(_ context.Context, name string, _ map[string]string) error {
	m.namespaces = append(m.namespaces, name)
	return nil
}

// WatchHolders is refused, as it is under a role without that verb.
func (m *memoryCluster) WatchHolders(
	_ context.Context, kind *kube.HolderKind, _, _ string, _ func(kube.HolderEvent),
) error {
	return &rest.Error{Verb: "watch", Resource: rest.Resource{Kind: kind.String()}, Reason: rest.Forbidden}
}
