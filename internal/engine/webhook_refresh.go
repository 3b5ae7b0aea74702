package engine

import (
	"context"
	"crypto/x509"
	"slices"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/observe"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/report"
)

// RefreshWebhook refreshes each part. They share the snapshot, so nothing is read twice.
func (e Engine) RefreshWebhook(
	ctx context.Context, snap observe.Snapshot, w Webhook,
) (_ Webhook, out report.Report, err error) {
	if w.Record.Moved {
		out.Pend(report.MovePending(w.Certificate.Spec.Secret))
	}
	if w.CA != nil {
		ca, part, err := e.RefreshCA(ctx, snap, *w.CA)
		if err != nil {
			return w, out, err
		}
		w.CA = &ca
		out.Add(part)
	}
	c, part, err := e.RefreshCertificate(ctx, snap, w.Certificate)
	if err != nil {
		return w, out, err
	}
	w.setCertificate(c)
	out.Add(part)
	if e.Cluster != nil && !c.Record.Seen.Displaced {
		part, err = e.refreshCallersAndWorkloads(ctx, snap, &w)
		out.Add(part)
	}
	out.Pending = report.Distinct(out.Pending)
	return w, out, err
}

func (e Engine) refreshCallersAndWorkloads(
	ctx context.Context, snap observe.Snapshot, w *Webhook,
) (out report.Report, err error) {
	if w.Spec.PatchBundles {
		b, part, err := e.RefreshBundle(ctx, snap, w.bundle())
		if err != nil {
			return out, err
		}
		w.Record.Bundle = b.Record
		out.Add(part)
	}
	if w.Spec.Restart {
		t, part, err := e.RefreshTrigger(ctx, snap, w.trigger())
		if err != nil {
			return out, err
		}
		w.Record.Trigger, w.Record.Workloads = t.Record, t.Matched
		out.Add(part)
	}
	if !w.Certificate.Record.Seen.ForeignChain {
		w.Borrowed = nil
		return out, nil
	}
	warnings, err := e.borrow(ctx, snap, w)
	out.Warn(warnings...)
	return out, err
}

// borrow finds the CAs in live bundles that alone verify a chain which a pod presents.
func (e Engine) borrow(ctx context.Context, snap observe.Snapshot, w *Webhook) ([]report.Finding, error) {
	c, observer := w.Certificate, e.Observer(snap)
	secret, err := observer.Secret(ctx, c.Spec.Secret, c.Spec.Keys)
	if err != nil {
		return nil, err
	}
	seen, err := c.observe(ctx, observer, secret, observe.Thorough)
	if err != nil {
		return nil, err
	}
	w.Borrowed = slices.DeleteFunc(seen.NeededBeyond(c.Serving.Bundle(), e.Clock.Now()), func(ca *x509.Certificate) bool {
		return slices.Contains(w.Record.Retired, pki.Fingerprint(ca))
	})
	if len(w.Borrowed) == 0 {
		return nil, nil
	}
	return []report.Finding{report.CAsBorrowed(w.Spec.service(), w.Borrowed)}, nil
}
