package provider

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
)

// gate asks the live callers of the Service whether a new chain is safe.
func (c certificate) gate(ctx context.Context, client *kube.Client) pki.Gate {
	return func(inService, candidate pki.Certs) (string, error) {
		return c.holdFromCallers(ctx, client, time.Now(), inService, func(bundle pki.Certs) bool {
			return candidate.Verify(bundle, c.spec.Names.Host(), time.Now()) == nil
		})
	}
}

// holdFromCallers names a caller that accepts the chain in service and is not ready for the next.
func (c certificate) holdFromCallers(ctx context.Context, client *kube.Client, since time.Time, inService pki.Certs, ready func(pki.Certs) bool) (string, error) {
	for _, kind := range kube.CallerKinds() {
		callers, err := client.Callers(ctx, kind, c.spec.service(), since)
		if right, refused := kube.MissingPermission(err); refused {
			// Most webhooks have no CRD or APIService, so the right to list those is not demanded.
			if kind.IsWebhook() {
				return fmt.Sprintf("the right to %s is missing, so there is no telling whether callers trust the new CA; grant it", right), nil
			}
		} else if err != nil {
			return "", fmt.Errorf("checking who calls %s: %w", c.spec.service(), err)
		}
		for _, caller := range callers {
			for _, entry := range caller.Entries {
				bundle, _ := pki.LoadCerts(entry.Bundle)
				if inService.Verify(bundle, c.spec.Names.Host(), time.Now()) == nil && !ready(bundle) {
					return caller.Where(entry.Slot) + " accepts the old leaf and would refuse the new one", nil
				}
			}
		}
	}
	return "", nil
}

// pods finds the pod that has served longest, which decides whether a previous CA may go.
func (c certificate) pods(ctx context.Context, client *kube.Client, live *kube.Secret) (pki.Pods, error) {
	if c.holding(live) == otherLeaf {
		return pki.Pods{Unknown: c.spec.secret.String() + " holds another certificate, which pods may have loaded; apply again after its repair"}, nil
	}
	var oldest pki.Pods
	for _, secret := range slices.Concat([]kube.Ref{c.spec.secret}, c.record.Left) {
		pods, err := client.Pods(ctx, secret.Namespace, "")
		if right, refused := kube.MissingPermission(err); refused {
			return pki.Pods{Unknown: fmt.Sprintf("the right to %s is missing, so there is no telling what they serve; grant it", right)}, nil
		}
		if err != nil {
			return oldest, err
		}
		for _, pod := range pods {
			switch {
			case !pod.Uses(secret.Use()) || pod.Since.IsZero():
			case secret != c.spec.secret:
				return pki.Pods{Unknown: fmt.Sprintf("%s still mounts the earlier %s; point it at %s", pod.Ref, secret, c.spec.secret)}, nil
			case oldest.Oldest == "" || pod.Since.Before(oldest.Since):
				oldest = pki.Pods{Oldest: pod.String(), Since: pod.Since}
			}
		}
	}
	return oldest, nil
}
