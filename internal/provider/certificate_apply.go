package provider

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
)

// maxLeft bounds the earlier Secrets that are remembered.
const maxLeft = 4

// plannedCertificate reads the plan, with the CA's key from wherever it is.
func plannedCertificate(ctx context.Context, from tfsdk.Plan, config tfsdk.Config, diags *diag.Diagnostics) (certificateModel, certificateSpec) {
	plan := load[certificateModel](ctx, from, diags)
	spec, keyed := plan.spec(diags), plan
	keyed.CAKeyWriteOnly = load[certificateModel](ctx, config, diags).CAKeyWriteOnly
	spec.CA = keyed.signer(spec.CA, diags)
	return plan, spec
}

func (r *certificateResource) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	diags := &resp.Diagnostics
	plan, spec := plannedCertificate(ctx, req.Plan, req.Config, diags)
	client := r.cluster.client(diags)
	if diags.HasError() {
		return
	}
	c := certificate{spec: spec, record: certificateRecord{Owner: ownership{ID: newID()}}}
	var hold string
	if failed(diags, "Cannot create the certificate", client.RetryOnConflict(ctx, func() error {
		live, err := client.Secret(ctx, spec.secret)
		if err == nil && !c.record.Owner.holds(live) {
			warnCertManager(spec.secret, live, diags)
			hold, err = c.begin(live, c.gate(ctx, client))
		}
		if err != nil {
			return err
		}
		c.revision = ""
		return c.write(ctx, client, live, certificateSpec{})
	})) {
		return
	}
	c.finish(ctx, client, hold, !c.serving.Adopted, diags)
	plan.show(c)
	store(ctx, &resp.State.Raw, plan, diags)
	c.saveRecord(ctx, resp.Private, diags)
}

// begin decides what a new instance serves, from what its Secret holds.
func (c *certificate) begin(live *kube.Secret, gate pki.Gate) (hold string, err error) {
	now, found := time.Now(), c.spec.keys.found(live)
	verdict := found.Judge(c.spec.Request, now)
	c.record.Owner.Created = live == nil || verdict == pki.Succeed && !strings.HasPrefix(ownerOf(live), adoptedPrefix)
	if verdict == pki.Succeed {
		c.serving, hold, err = pki.Inherit(found, c.spec.Request, gate, now)
		return hold, signingError(err)
	}
	if err := c.mayTake(live); err != nil {
		return "", err
	}
	if verdict == pki.Reuse && c.spec.existing == existingAdopt {
		c.serving, err = pki.Adopt(found, c.spec.Request, now)
	} else {
		c.serving, err = pki.First(c.spec.Request, now)
	}
	return "", signingError(err)
}

// mayTake applies existing_secret to a Secret that is not ours.
func (c certificate) mayTake(live *kube.Secret) error {
	if live == nil || c.spec.existing == existingReplace {
		return nil
	}
	if c.spec.existing == existingFail {
		return fmt.Errorf(`%s exists, and existing_secret is "fail". Nothing was written. Choose another secret_name, or set existing_secret to "adopt" or "replace"`, c.spec.secret)
	}
	if names := c.spec.keys.found(live).OtherNames(c.spec.Names); names != "" {
		return fmt.Errorf(`%s holds a certificate for %s, and not for %s, so something else may be using it. Nothing was written. `+
			`Check secret_name, service_name and namespace, or set existing_secret = "replace" to overwrite it`, c.spec.secret, names, c.spec.Names.Host())
	}
	return nil
}

func signingError(err error) error {
	if err != nil {
		return fmt.Errorf("nothing was written, since no certificate could be issued from ca_cert_pem: %w", err)
	}
	return nil
}

func (r *certificateResource) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	const summary = "Cannot update the certificate"
	diags := &resp.Diagnostics
	plan, spec := plannedCertificate(ctx, req.Plan, req.Config, diags)
	state, prior := loadCertificate(ctx, req.State, req.Private, diags)
	client := r.cluster.client(diags)
	if diags.HasError() {
		return
	}
	prior.serving.CA = state.signer(prior.serving.CA, diags)
	decision, err := prior.decide(ctx, client, spec, diags)
	if failed(diags, summary, err) {
		return
	}
	c := prior
	c.spec = spec
	var hold string
	if c.serving, hold, err = pki.Advance(prior.serving, spec.Request, decision, c.gate(ctx, client), time.Now()); failed(diags, summary, signingError(err)) {
		return
	}
	if decision.Leaf == pki.Stage && prior.record.Seen.Hold != "" {
		hold = prior.record.Seen.Hold
	}
	if failed(diags, summary, c.replace(ctx, client, prior, diags)) {
		return
	}
	c.finish(ctx, client, hold, c.serving.CertPEM != prior.serving.CertPEM, diags)
	planned := plan.Revision
	if plan.show(c); !planned.IsUnknown() {
		// If the Secret was overwritten after the plan, the next Read takes the newer revision from it.
		plan.Revision = planned
	}
	store(ctx, &resp.State.Raw, plan, diags)
	c.record.Seen = sighting{}
	c.saveRecord(ctx, resp.Private, diags)
}

// decide repeats the plan's decision, and then holds back any retirement that the pods of this moment forbid.
func (c certificate) decide(ctx context.Context, client *kube.Client, spec certificateSpec, diags *diag.Diagnostics) (pki.Decision, error) {
	seen := c.record.Seen.Observation
	d := pki.Decide(c.serving, spec.Request, seen)
	if len(d.Retire) > 0 {
		live, err := client.Secret(ctx, c.spec.secret)
		if err == nil {
			seen.Pods, err = c.pods(ctx, client, live)
		}
		if err != nil {
			return d, err
		}
		_, d.Blocked = c.serving.Retirements(spec.Overlap, seen)
		d.Retire = d.Retire.Without(d.Blocked)
	}
	if len(d.Blocked) > 0 {
		diags.AddWarning("A previous CA stays trusted", fmt.Sprintf("For %s, %s.", c, blockedSentence(d.Blocked, seen.Pods)))
	}
	return d, nil
}

// replace brings the Secret from prior's content to c's.
func (c *certificate) replace(ctx context.Context, client *kube.Client, prior certificate, diags *diag.Diagnostics) error {
	ref, moved := c.spec.secret, c.spec.secret != prior.spec.secret
	former := prior.spec
	if moved {
		former, c.record.SecretType = certificateSpec{}, ""
		c.record.Left = slices.DeleteFunc(append([]kube.Ref{prior.spec.secret}, c.record.Left...), func(left kube.Ref) bool { return left == ref })
		c.record.Left = c.record.Left[:min(len(c.record.Left), maxLeft)]
	}
	advanced, missing := c.serving, false
	err := client.RetryOnConflict(ctx, func() error {
		live, err := client.Secret(ctx, ref)
		if err != nil {
			return err
		}
		if moved {
			c.record.Owner.Created = live == nil || ownerOf(live) == c.record.Owner.ID
		}
		if moved && !c.record.Owner.holds(live) {
			if err := c.mayTake(live); err != nil {
				return err
			}
		}
		missing = missing || live == nil
		// A write that lost a race must not leave its time behind.
		c.serving, c.revision = advanced, prior.revision
		return c.write(ctx, client, live, former)
	})
	switch {
	case err != nil:
	case moved:
		diags.AddWarning("The old Secret stays", fmt.Sprintf(
			"%s is no longer renewed, but pods may still mount it. Point them at %s, then delete it.", prior.spec.secret, ref))
	case c.spec.keys != prior.spec.keys:
		diags.AddWarning("The Secret's old keys stay", fmt.Sprintf(
			"The earlier keys of %s are no longer renewed, but pods may still read them. Point them at the new ones, then remove the old.", ref))
	case missing && c.revision == prior.revision:
		diags.AddWarning("The Secret was put back", fmt.Sprintf(
			"%s was missing, and has the same pair again. No pod was restarted. If one loaded another pair in between, restart it.", ref))
	}
	return err
}

// finish waits for the revision's time, and warns of what is left to do.
func (c certificate) finish(ctx context.Context, client *kube.Client, hold string, issued bool, diags *diag.Diagnostics) {
	if at, ok := c.revision.Time(); ok {
		client.AwaitTime(ctx, at)
	}
	if hold != "" {
		diags.AddWarning("Rotation is staged: another apply is needed", fmt.Sprintf(
			"For now %s keeps its leaf: %s. Once every caller has ca_bundle_pem, apply again.", c, hold))
	}
	if issued && c.serving.EndsWithCA() {
		c.warnCALimit(diags)
	}
}

func (r *certificateResource) Delete(ctx context.Context, req resource.DeleteRequest, resp *resource.DeleteResponse) {
	state := load[certificateModel](ctx, req.State, &resp.Diagnostics)
	owner := loadRecord[certificateRecord](ctx, req.Private, &resp.Diagnostics).Owner
	if !state.KeepSecret.ValueBool() {
		r.deleteSecret(ctx, kube.SecretRef(state.Namespace.ValueString(), state.SecretName.ValueString()), owner, &resp.Diagnostics)
	}
}
