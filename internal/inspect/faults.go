package inspect

import (
	"slices"
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/report"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/webhook"
)

// Fault is one thing to repair, however many Services, callers and pods share it.
type Fault struct {
	Code     report.Code
	Webhooks []string
	// Causes has a finding for each caller or pod.
	Causes []report.Finding
	// Objects are those in which the fault may lie.
	Objects  []Object
	NextStep report.Reason
}

// Object is an object with its last write.
type Object struct {
	kube.Ref
	kube.Write
}

// renewals says how each manager is made to write a new certificate.
var renewals = map[Manager]report.Reason{
	ManagedByProvider:    report.RenewByApply,
	ManagedByCertManager: report.RenewByCertManager,
	ManagedByOpenShift:   report.RenewByOpenShift,
	ManagedByHelm:        report.RenewByHelm,
	ManagedByServer:      report.RenewByServer,
}

// faultKey is what the findings of one fault have in common.
type faultKey struct {
	code   report.Code
	server string
}

// faultList keeps faults in the order in which they were found.
type faultList struct {
	faults []Fault
	index  map[faultKey]int
}

func (inv Inventory) faults(now time.Time) []Fault {
	list := faultList{index: map[faultKey]int{}}
	for _, w := range inv.Webhooks {
		name, verdicts := NameOf(kube.Destination{Service: w.Service}), w.Verdicts(now)
		for _, finding := range slices.Concat(w.Problems, troubles(verdicts)) {
			fault := list.of(faultKey{report.FaultCode(finding), w.server()}, w.Manager)
			fault.add(name, finding, w.suspects(finding, verdicts)...)
		}
	}
	for _, c := range inv.URLCallers {
		for _, finding := range c.Problems {
			list.of(faultKey{report.FaultCode(finding), c.Host()}, "").add(c.URL, finding, finding.Object)
		}
	}
	return list.faults
}

// of returns the fault with this key, which it adds if need be.
func (l *faultList) of(key faultKey, manager Manager) *Fault {
	i, listed := l.index[key]
	if !listed {
		i = len(l.faults)
		l.index[key] = i
		l.faults = append(l.faults, Fault{Code: key.code, NextStep: report.NextStep(key.code, renewals[manager])})
	}
	return &l.faults[i]
}

func (f *Fault) add(webhook string, cause report.Finding, objects ...kube.Ref) {
	if !slices.Contains(f.Webhooks, webhook) {
		f.Webhooks = append(f.Webhooks, webhook)
	}
	if !slices.ContainsFunc(f.Causes, func(other report.Finding) bool { return other.Text == cause.Text }) {
		f.Causes = append(f.Causes, cause)
	}
	for _, ref := range objects {
		if ref.Name != "" && !slices.Contains(f.Objects, Object{Ref: ref}) {
			f.Objects = append(f.Objects, Object{Ref: ref})
		}
	}
}

// server is the same for all Services that lead to one server: its Secret or, failing that, its oldest pod.
func (w *Webhook) server() string {
	switch {
	case w.Secret.Exists():
		return w.Secret.Ref.String()
	case len(w.Pods) > 0:
		return w.Pods[0].Pod.String()
	}
	return w.Service.String()
}

// troubles gives what pods say of why they are not ready, where a caller has no endpoint.
func troubles(verdicts []webhook.Verdict) (findings []report.Finding) {
	for _, v := range verdicts {
		for _, e := range v.Caller.Endpoints {
			if v.Reason == webhook.NoEndpoint && e.Pod.Trouble != "" {
				findings = append(findings, report.PodHasTrouble(e.Pod))
			}
		}
	}
	return findings
}

// suspects lists the objects of which one may have caused a finding. Where two objects
// disagree, as on a port or on a certificate, either of them may have changed.
func (w *Webhook) suspects(finding report.Finding, verdicts []webhook.Verdict) []kube.Ref {
	objects := []kube.Ref{finding.Object}
	if report.IsAboutTrust(finding) {
		objects = append(objects, w.Secret.Ref)
	}
	for _, v := range verdicts {
		switch {
		case !v.Broken() || report.Fault(v).Text != finding.Text:
		case v.Reason == webhook.ChainRefused && v.Endpoint.Answered():
			objects = append(objects, v.Endpoint.Pod.Ref)
		case v.Reason == webhook.PortMissing:
			objects = append(objects, v.Caller.Object)
		case v.Reason == webhook.EndpointNotTLS:
			objects = append(objects, w.Service)
		}
	}
	return objects
}
