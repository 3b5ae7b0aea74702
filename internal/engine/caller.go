package engine

import (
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
