package engine

import (
	"context"
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
)

// caller is one place from which the API server calls a webhook.
type caller struct {
	object kube.Ref
	kube.Slot
}

func callersIn(holders []kube.Holder) (callers []caller) {
	for _, holder := range holders {
		for _, slot := range holder.Slots {
			callers = append(callers, caller{holder.Ref, slot})
		}
	}
	return callers
}

// bundle is the CAs that the caller trusts.
func (c caller) bundle() pki.Certs {
	bundle, _ := pki.LoadCerts(c.Bundle)
	return bundle
}

func (c caller) finding(code Code) Finding {
	return Finding{Code: code, Object: c.object, Entry: c.Name, Host: c.Host()}
}

// accepts reports whether the caller would verify this chain. One that skips verification has no bundle, and so needs nothing of us.
func (c caller) accepts(chain pki.Certs, now time.Time) bool {
	return chain.IsFor(c.Host()) && chain.Verify(c.bundle(), c.Host(), now) == nil
}

// allCallers lists every caller in the cluster. unseen is
// set if webhook configurations may not be listed. Most webhooks have no CRD or
// APIService, so the permission to list those is not demanded.
func allCallers(ctx context.Context, snap Snapshot) (callers []caller, unseen Finding, err error) {
	for _, kind := range kube.CallerKinds() {
		holders, err := snap.Holders(ctx, kind, "", "")
		switch permission, refused := kube.MissingPermission(err); {
		case refused && kind.IsWebhook():
			return nil, Finding{Code: CallersUnseen, Permission: permission}, nil
		case err != nil && !refused:
			return nil, Finding{}, err
		}
		callers = append(callers, callersIn(holders)...)
	}
	return callers, Finding{}, nil
}
