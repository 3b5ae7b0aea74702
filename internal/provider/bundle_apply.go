package provider

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/types"
	"github.com/hashicorp/terraform-plugin-log/tflog"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
)

// bundleRun is one apply of a bundle.
type bundleRun struct {
	spec   bundleSpec
	record bundleRecord
	// prior is the last apply's bundle, and nil on create.
	prior  pki.Certs
	client *kube.Client
	diags  *diag.Diagnostics

	survey kube.Survey
	// lacking is set once any target has been seen to need a CA.
	lacking bool
	// wrote and wroteConfigMap are when the set entered an API object, and a ConfigMap.
	wrote, wroteConfigMap time.Time
}

func (r *bundleResource) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	diags := &resp.Diagnostics
	plan := load[bundleModel](ctx, req.Plan, diags)
	run := bundleRun{spec: plan.spec(diags), client: r.cluster.client(diags), diags: diags}
	if !diags.HasError() && run.apply(ctx, &plan, run.spec.timeouts.create) {
		store(ctx, &resp.State.Raw, plan, diags)
		saveRecord(ctx, resp.Private, diags, run.record)
	}
}

func (r *bundleResource) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	diags := &resp.Diagnostics
	plan := load[bundleModel](ctx, req.Plan, diags)
	state := load[bundleModel](ctx, req.State, diags)
	run := bundleRun{
		spec: plan.spec(diags), prior: state.spec(diags).certs, record: loadRecord[bundleRecord](ctx, req.Private, diags),
		client: r.cluster.client(diags), diags: diags,
	}
	if !diags.HasError() && run.apply(ctx, &plan, run.spec.timeouts.update) {
		store(ctx, &resp.State.Raw, plan, diags)
		saveRecord(ctx, resp.Private, diags, run.record)
	}
}

// apply patches what is there at once, and then waits for what is not.
func (b *bundleRun) apply(ctx context.Context, plan *bundleModel, limit time.Duration) (ok bool) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	if b.record.Owner == "" {
		b.record.Owner = newID()
	}
	b.spec.query.Called = b.record.Called
	// missing is from the last whole pass, since the timeout may cut one short.
	var missing []string
	err := kube.Poll(ctx, func() (bool, error) {
		if err := b.client.RetryOnConflict(ctx, func() error { return b.pass(ctx) }); err != nil {
			return false, err
		}
		if missing = b.spec.missing(b.survey); len(missing) > 0 {
			tflog.Info(ctx, "Waiting: "+strings.Join(missing, "; "))
		}
		return len(missing) == 0, nil
	})
	if failed(b.diags, "Cannot write the CA bundle", waitError(err, missing, limit)) {
		return false
	}
	if plan.Revision.IsUnknown() {
		at := b.revisionTime()
		b.client.AwaitTime(ctx, at)
		plan.Revision = types.StringValue(string(pki.NewRevision(at, b.spec.certs.Digest())))
	}
	plan.found(matchedHolders(b.survey), nil)
	b.record.Called, b.record.Seen = b.spec.called(b.survey), pki.Sighting{}
	return true
}

// pass reads every target, and writes those that differ.
func (b *bundleRun) pass(ctx context.Context) error {
	survey, err := b.spec.survey(ctx, b.client, time.Now())
	if err != nil {
		return err
	}
	b.survey = survey
	b.spec.warnAbout(survey, b.diags)
	_, seen := b.spec.drift(survey)
	b.lacking = b.lacking || seen.Lacking
	removal := pki.Removable(b.prior, b.spec.certs, b.record.Seen, b.lacking)
	removal.All = b.spec.exclusive
	var kept []string
	defer func() { warnAll(b.diags, "A CA stays in the bundle until the next apply", kept) }()
	for i, match := range survey.Matches {
		stay, err := b.write(ctx, match, removal)
		if match.Absent && kube.IsNotFound(err) {
			b.survey.Missing = append(b.survey.Missing, fmt.Sprintf("the namespace of %s does not exist", match.Ref))
			continue
		}
		if err != nil {
			return err
		}
		b.survey.Matches[i].Absent, kept = false, append(kept, stay...)
	}
	if len(survey.Refused) > 0 {
		return errors.New(strings.Join(survey.Refused, "; "))
	}
	return nil
}

// write patches one object, and says which unwanted CAs stay in it.
func (b *bundleRun) write(ctx context.Context, match kube.Match, removal pki.Removal) (stay []string, err error) {
	bundles := map[string][]byte{}
	var changes, overwrites bool
	for _, entry := range match.Entries {
		d := pki.Compare(entry.Bundle, b.spec.certs)
		kept, write := d.Reconcile(removal, time.Now())
		if write {
			bundles[entry.Name] = []byte(b.spec.certs.With(kept...).PEM())
		}
		if len(kept) > 0 {
			stay = append(stay, fmt.Sprintf("%s also trusts %s, which pods may still serve under. Apply again once they have restarted, to remove it.", match.Where(entry.Slot), kept))
		}
		// A create that only clears junk away gives no consumer a reason to restart.
		changes = changes || len(d.Missing) > 0 || write && b.prior != nil
		overwrites = overwrites || len(entry.Bundle) > 0
	}
	switch {
	case changes && match.IsConfigMap() && overwrites:
		// A pod may have read the old bundle within this second.
		b.wroteConfigMap = b.client.Now().Add(time.Second)
	case changes && match.IsConfigMap() && b.wroteConfigMap.IsZero():
		b.wroteConfigMap = b.client.Now()
	case changes && !match.IsConfigMap():
		b.wrote = b.client.Now()
	}
	if err := b.client.WriteBundles(ctx, match, bundles, b.record.Owner); err != nil {
		return nil, err
	}
	return stay, b.own(ctx, match, overwrites)
}

// own records a ConfigMap that we created. A new instance also takes over one
// that has its key already, so that the instance it replaces does not delete it.
func (b *bundleRun) own(ctx context.Context, match kube.Match, hadKey bool) error {
	owner := match.Owner()
	switch {
	case !match.IsConfigMap():
		return nil
	case match.Absent || owner == b.record.Owner:
	case b.prior == nil && owner != "" && hadKey:
		if err := b.client.TakeOver(ctx, match.Holder, b.record.Owner); err != nil {
			return err
		}
	default:
		return nil
	}
	i := slices.IndexFunc(b.record.ConfigMaps, func(c ownedConfigMap) bool { return c.Namespace == match.Namespace && c.Name == match.Name })
	if i < 0 {
		i, b.record.ConfigMaps = len(b.record.ConfigMaps), append(b.record.ConfigMaps, ownedConfigMap{Namespace: match.Namespace, Name: match.Name})
	}
	for _, entry := range match.Entries {
		if owned := &b.record.ConfigMaps[i]; !slices.Contains(owned.Keys, entry.Name) {
			owned.Keys = append(owned.Keys, entry.Name)
		}
	}
	return nil
}

// revisionTime is when the set was first written to where consumers read it:
// the ConfigMaps if there are any, or else the API objects.
func (b *bundleRun) revisionTime() time.Time {
	matches, at := b.survey.Matches, b.wrote
	if i := slices.IndexFunc(matches, kube.Match.IsConfigMap); i >= 0 {
		matches, at = matches[i:], b.wroteConfigMap
	}
	switch {
	case !at.IsZero():
		return at
	case b.prior == nil:
		// Nothing was written, so no pod may count as older.
		return time.Unix(0, 0)
	case len(matches) > 0:
		// It was there already, perhaps from an apply whose state was lost.
		return matches[0].WrittenAt(matches[0].Entries[0].Slot)
	}
	return b.client.Now()
}

func (r *bundleResource) Delete(ctx context.Context, req resource.DeleteRequest, resp *resource.DeleteResponse) {
	diags := &resp.Diagnostics
	record := loadRecord[bundleRecord](ctx, req.Private, diags)
	for _, owned := range record.ConfigMaps {
		client := r.cluster.client(diags)
		if client == nil {
			return
		}
		shared, err := client.DeleteConfigMap(ctx, owned.Namespace, owned.Name, owned.Keys, record.Owner)
		if !failed(diags, "Cannot delete the ConfigMap", err) && shared {
			diags.AddWarning("A ConfigMap stays", fmt.Sprintf("ConfigMap/%s/%s has keys that something else wrote. Delete it when nothing reads it.", owned.Namespace, owned.Name))
		}
	}
}
