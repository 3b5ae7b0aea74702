package provider

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/diag"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
)

// arrival decides what becomes of a Secret that has content and is not ours yet.
type arrival func(kube.Ref, *kube.Secret) error

// keep writes the CA to its Secret, if it has one. arrive is nil for a Secret that we already hold.
func (r *caResource) keep(ctx context.Context, ref kube.Ref, ca *storedCA, arrive arrival, diags *diag.Diagnostics) {
	if ref.Name == "" {
		return
	}
	client := r.cluster.client(diags)
	if client == nil {
		return
	}
	failed(diags, "Cannot keep the CA in its Secret", client.RetryOnConflict(ctx, func() error {
		live, err := client.Secret(ctx, ref)
		if err != nil {
			return err
		}
		if arrive != nil {
			ca.Owner.Created = live == nil || ownerOf(live) == ca.Owner.ID
			if live != nil && !ca.Owner.holds(live) && !isBlank(live) {
				if err := arrive(ref, live); err != nil {
					return err
				}
			}
		}
		return client.WriteSecret(ctx, ref, live, ca.fields(live))
	}))
}

func isBlank(secret *kube.Secret) bool {
	for _, value := range secret.Data {
		if len(value) > 0 {
			return false
		}
	}
	return true
}

func (ca *storedCA) adopt(diags *diag.Diagnostics) arrival {
	return func(ref kube.Ref, live *kube.Secret) error {
		pair, err := loadCA(live)
		if err != nil {
			return fmt.Errorf("%s exists and holds no usable CA in tls.crt and tls.key (%w). Nothing was written. Choose another secret_name, or delete that Secret", ref, err)
		}
		ca.Pair, ca.Issued = pair, pair.Chain[0].NotBefore
		diags.AddWarning("Adopted an existing CA", fmt.Sprintf(
			"%s holds the CA %s, with the SHA-256 fingerprint %s. It is used in place of a new one. If you do not know that CA, change rotation_triggers.",
			ref, pki.Describe(pair.Chain[0]), pair.Fingerprint()))
		return nil
	}
}

func loadCA(live *kube.Secret) (pki.Pair, error) {
	pair, err := pki.LoadPair(live.Data[defaultKeys.cert], live.Data[defaultKeys.key])
	if err != nil {
		return pair, err
	}
	ca, err := pki.ParseCA(pair.CertPEM)
	if err != nil {
		return pair, err
	}
	if !ca.Cert.Equal(pair.Chain[0]) {
		return pair, errors.New("the key does not match the signing CA of its chain")
	}
	return pair, ca.CheckDates(time.Now())
}

// moveIn accepts only a Secret that holds this very CA, since adoption is for create.
func moveIn(current pki.Pair) arrival {
	return func(ref kube.Ref, live *kube.Secret) error {
		if current.HeldBy(live.Data[defaultKeys.cert], live.Data[defaultKeys.key]) {
			return nil
		}
		return fmt.Errorf("%s exists and holds something other than this CA. Nothing was written. Choose another secret_name, or delete that Secret", ref)
	}
}

func (ca storedCA) fields(live *kube.Secret) kube.SecretFields {
	return kube.SecretFields{
		Type:        kube.SecretTLS,
		Data:        defaultKeys.pairData(ca.Pair, live),
		Annotations: map[string]string{kube.OwnerAnnotation: ca.Owner.annotation()},
	}
}

// drift leaves the owner out: workspaces that share a CA through its Secret would take turns at it.
func (ca storedCA) drift(ref kube.Ref, live *kube.Secret) []string {
	switch {
	case live == nil:
		return []string{ref.String() + " is missing"}
	case len(ca.fields(live).Data) > 0:
		return []string{ref.String() + " does not hold this CA and its key"}
	}
	return nil
}
