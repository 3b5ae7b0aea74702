package inspect

import (
	"crypto/x509"
	"slices"
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/report"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/webhook"
)

// Takeover has the arguments with which a webhooktls_webhook adopts a Secret, and later renews it like for like.
type Takeover struct {
	Secret kube.Ref
	// Names has the Services that share the Secret, and the certificate's further names.
	Names pki.Names
	Keys  webhook.Keys
	// Algorithm is that of the present key, or empty if we cannot make such a key.
	Algorithm pki.Algorithm
	// Rendered is set if a chart renders the Secret, and would delete it when it stops doing so.
	Rendered bool
}

// LeftOut is a webhook that is not safe to take over.
type LeftOut struct {
	Name string
	Why  report.Reason
}

// takeovers offers each Secret once, and only if all the Services that share it are safe to take over.
func (inv Inventory) takeovers(now time.Time) (offered []Takeover, leftOut []LeftOut) {
	obstacles := map[kube.Ref]report.Reason{}
	sharing := map[kube.Ref][]kube.Ref{}
	for _, w := range inv.Webhooks {
		obstacles[w.Service] = w.obstacle(now)
		if !obstacles[w.Service].Given() && len(inv.Unlisted) > 0 {
			obstacles[w.Service] = report.KindUnlisted(inv.Unlisted[0].Permission).Reason()
		}
		sharing[w.Secret.Ref] = append(sharing[w.Secret.Ref], w.Service)
	}
	for _, w := range inv.Webhooks {
		name, services := NameOf(kube.Destination{Service: w.Service}), sharing[w.Secret.Ref]
		blocked := slices.IndexFunc(services, func(service kube.Ref) bool { return obstacles[service].Given() })
		switch {
		case obstacles[w.Service].Given():
			leftOut = append(leftOut, LeftOut{name, obstacles[w.Service]})
		case blocked >= 0:
			leftOut = append(leftOut, LeftOut{name, report.SharedWithLeftOut(w.Secret.Ref, services[blocked])})
		case w.Service == services[0]:
			offered = append(offered, w.takeover(services[1:]))
		}
	}
	for _, c := range inv.URLCallers {
		entry := LeftOut{c.URL, report.CalledByURL}
		if !slices.Contains(leftOut, entry) {
			leftOut = append(leftOut, entry)
		}
	}
	return offered, leftOut
}

// obstacle says why a webhook is not safe to take over. The first case that fits decides.
func (w *Webhook) obstacle(now time.Time) report.Reason {
	verdicts, refusals, otherWriter := w.Verdicts(now), w.refusals(), w.otherWriter()
	broken := slices.IndexFunc(verdicts, webhook.Verdict.Broken)
	unknown := slices.IndexFunc(verdicts, webhook.Verdict.Unknown)
	switch {
	case broken >= 0:
		return report.RepairFirst(report.Fault(verdicts[broken]))
	case len(refusals) > 0:
		return report.PartUnchecked(refusals[0]).Reason()
	case otherWriter.Given():
		return otherWriter
	case unknown >= 0:
		return report.ServerUnknown(verdicts[unknown])
	case !w.Secret.Exists():
		return report.NoSecretMounted
	case len(w.Workloads) == 0:
		return report.NoWorkloadFound
	}
	for _, c := range w.SeenCallers() {
		for _, e := range c.Endpoints {
			if e.Serving && (!e.Loads(w.Secret.Ref) || !e.Chain().SameLeaf(w.Secret.Chain)) {
				return report.ServesAnother(e.Pod.Ref, w.Secret.Ref)
			}
		}
	}
	return w.secretObstacle(now)
}

// otherWriter names whoever would undo a takeover, by writing the Secret or a caBundle again.
func (w *Webhook) otherWriter() report.Reason {
	secret := w.Secret
	injected := slices.IndexFunc(w.Callers, func(c webhook.Caller) bool { return c.Injector != "" })
	switch {
	case w.Manager == ManagedByProvider:
		return report.InAWorkspace(secret.Ref)
	case secret.Controller() != webhook.NoController:
		return report.ControllerManages(secret)
	case injected >= 0:
		return report.BundleIsInjected(w.Callers[injected])
	case !secret.Exists():
		return report.Reason{}
	case len(secret.Live.OwnerReferences) > 0:
		owner := secret.Live.OwnerReferences[0]
		return report.SecretHasOwner(secret.Ref, kube.Ref{Kind: owner.Kind, Name: owner.Name}).Reason()
	case w.Manager == ManagedByServer:
		return report.FilledByOperator(secret)
	case secret.Annotation("helm.sh/hook") != "":
		return report.MadeByHook(secret.Ref)
	case w.Manager == ManagedByUnknown && !isKubectl(secret.Writer()):
		return report.WriterUnknown(secret)
	}
	return report.Reason{}
}

// secretObstacle finds what in the Secret an adoption would refuse, lose or leave to expire.
func (w *Webhook) secretObstacle(now time.Time) report.Reason {
	secret, host := w.Secret, kube.Destination{Service: w.Service}.Host()
	copies := w.copies()
	foreignCA := slices.ContainsFunc(secret.CAs, func(ca *x509.Certificate) bool {
		return now.Before(ca.NotAfter) && !secret.Chain.LeadsTo(pki.Certs{ca})
	})
	switch {
	case w.Keys.Cert == "" || len(secret.Value(w.Keys.Key).Certs) > 0 || !secret.Pair.Usable(host, now):
		return report.NothingToAdopt(secret.Ref, host)
	case secret.Live.IsImmutable():
		return report.CannotBeRenewed(secret.Ref)
	case len(copies) > 1 || len(copies) == 1 && !secret.Value(copies[0]).HasPrivateKey:
		return report.SecretHasCopy(secret.Ref, copies).Reason()
	case foreignCA:
		return report.HoldsFurtherCA(secret)
	}
	return report.Reason{}
}

// copies lists the further data keys that hold the Secret's certificate.
func (w *Webhook) copies() (keys []string) {
	for _, value := range w.Secret.Values {
		if value.Certs.SameLeaf(w.Secret.Chain) && !slices.Contains(w.Keys.All(), value.Key) {
			keys = append(keys, value.Key)
		}
	}
	return keys
}

func (w *Webhook) takeover(others []kube.Ref) Takeover {
	t := Takeover{Secret: w.Secret.Ref, Keys: w.Keys, Rendered: w.Manager == ManagedByHelm}
	if copies := w.copies(); len(copies) > 0 {
		t.Keys.Combined = copies[0]
	}
	t.Algorithm, _ = pki.ParseAlgorithm(string(pki.AlgorithmOf(w.Secret.Chain[0])))

	t.Names = pki.Names{Service: w.Service.Name, Namespace: w.Service.Namespace, ClusterDomain: "cluster.local"}
	// With no list of other Services, a renewal keeps those that the adopted certificate was for.
	for _, service := range others {
		t.Names.Others = append(t.Names.Others, service.Name)
	}
	// A name that is not valid cannot be kept, and the plan warns of it.
	for _, name := range w.Secret.Pair.DroppedNames(pki.Request{Names: t.Names}) {
		if ip, err := pki.ParseIP(name); err == nil {
			t.Names.IPs = append(t.Names.IPs, ip)
		} else if dns, err := pki.ParseDNSName(name); err == nil {
			t.Names.DNS = append(t.Names.DNS, dns)
		}
	}
	return t
}
