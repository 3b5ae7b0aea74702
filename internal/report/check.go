package report

import (
	"cmp"
	"fmt"
	"strings"
	"unicode"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/webhook"
)

// This file has what the check command says beside the verdict: what to do, and what it could not see.

// Printable spells out each character that a terminal would obey or hide, such as an escape or a line break.
func Printable(text string) string {
	var out strings.Builder
	for _, r := range text {
		if unicode.IsPrint(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(fmt.Sprintf("%+q", r), "'"))
		}
	}
	return out.String()
}

// ForCommand is a finding's text with the command's flag in place of the data sources' argument.
func ForCommand(f Finding) string {
	return strings.ReplaceAll(f.Text, "within min_remaining", "within --min-remaining")
}

// culprit is the object in which a broken verdict's fault lies.
func culprit(v webhook.Verdict) kube.Ref {
	switch v.Reason {
	case webhook.ServiceMissing, webhook.PortMissing, webhook.NoEndpoint:
		return v.Caller.Service
	case webhook.EndpointNotTLS, webhook.EndpointClosed:
		return v.Endpoint.Pod.Ref
	}
	return v.Caller.Object
}

// FaultCode is the code of the fault that a finding belongs to. Some findings only say why no pod is ready.
func FaultCode(f Finding) Code {
	if f.Code == "mounted-secret-gone" || f.Code == "pod-has-trouble" {
		return "no-pod-ready"
	}
	return f.Code
}

// IsAboutTrust reports a finding in which a caller and a certificate disagree.
func IsAboutTrust(f Finding) bool {
	return f.Code == "caller-distrusts" || f.Code == "caller-refuses-pod"
}

// How each manager is made to write a new certificate.
var (
	RenewByApply = because("renew-by-apply", "Run terraform apply in the workspace that manages the Secret")

	RenewByCertManager = because("renew-by-cert-manager", "See why cert-manager has not renewed it, with "+
		"kubectl describe certificate")
	RenewByOpenShift = because("renew-by-openshift", "Delete the Secret, so that OpenShift's service CA writes a new one")
	RenewByHelm      = because("renew-by-helm", "Upgrade the Helm release so that it renders a new certificate and "+
		"its caBundle, then restart the pods")
	RenewByServer = because("renew-by-server", "The server or its operator should renew it, so read their logs")
)

const (
	renewByHand = "Issue a new certificate, add its CA to each caBundle, and then have the server load it"
	restartPods = "Restart the pods with kubectl rollout restart, so that they load the Secret's certificate"
)

// nextSteps has the repair for each fault that needs no new certificate.
var nextSteps = map[Code]string{
	"service-missing": "Create the Service again. If the webhook was uninstalled, delete what still calls it",
	"port-missing":    "Correct the port in the caller, or add that port to the Service",
	"no-pod-ready": "Check the workload's replicas, the pods' events, and the Service's selector and targetPort. " +
		"Restore any Secret that the pods wait for",
	"pod-not-tls":   "Point the Service's targetPort at the server's TLS port, or turn TLS on in the server",
	"pod-is-silent": "Read the pod's log to see why it does not listen, then restart it",
	"api-service-unavailable": "Read the server's log, and check that the API server can reach it and that it " +
		"serves this group and version",
	"caller-has-no-ca": "Put the CA of the served certificate into caBundle",
	"caller-distrusts": "Put the CA of the Secret's certificate into caBundle, or undo the last change to either",
	"caller-refuses-pod": "If the Secret has a newer certificate that callers trust, restart the pods. If the served " +
		"one has expired or lacks the name, replace it. Otherwise put its CA into caBundle",
	"leaf-not-yet-valid": "Check the clock of the machine that issued it, then issue it again or wait",
	"pod-leaf-ends-soon": restartPods,
	"pod-predates-pair":  restartPods,
}

// repairedByApply lists those of the faults above that the provider repairs in a webhook of its own.
var repairedByApply = map[Code]bool{
	"caller-has-no-ca": true, "caller-distrusts": true, "caller-refuses-pod": true,
	"pod-leaf-ends-soon": true, "pod-predates-pair": true,
}

// NextStep says how to repair a fault. renewal is how the webhook gets a new certificate, if that is known.
func NextStep(fault Code, renewal Reason) Reason {
	step, listed := nextSteps[fault]
	switch {
	case !listed:
		step = cmp.Or(renewal.Text, renewByHand)
	case renewal == RenewByApply && repairedByApply[fault]:
		step = renewal.Text + ". Without it: " + strings.ToLower(step[:1]) + step[1:]
	}
	return because(fault, "%s", step)
}

// LastWritten says who last wrote an object, and when.
func LastWritten(object kube.Ref, write kube.Write) Finding {
	if write.At.IsZero() {
		return say("write-unrecorded", "%s: no write is on record", object)
	}
	return say("last-written", "%s: by %s at %s", object, write.Manager, pki.Timestamp(write.At))
}

func KindUnlisted(missing kube.Permission) Finding {
	return say("kind-unlisted", "callers and whole webhooks may be hidden. Grant the permission to %s", missing)
}

// hiddenParts names what each refusal hides.
var hiddenParts = map[webhook.Part]string{
	webhook.Services: "Services", webhook.Pods: "pods", webhook.Secrets: "Secrets", webhook.Workloads: "workloads",
}

func PartUnchecked(refusal webhook.Refusal) Finding {
	return say("part-unchecked", "%s could not be read. Grant the permission to %s",
		hiddenParts[refusal.Part], refusal.Permission)
}

// whyUnseen is [WhyUnknown] with a subject of its own.
func whyUnseen(v webhook.Verdict) string {
	switch v.Reason {
	case webhook.ChainUnseen:
		return fmt.Sprintf("no Secret shows what %s serves, and %s", v.Endpoint.Pod.Ref, WhyUnknown(v))
	case webhook.AllClosed:
		return fmt.Sprintf("%s. The server may listen only on the pod's own address, "+
			"which a port-forward does not reach", WhyUnknown(v))
	}
	return WhyUnknown(v).Text
}

func StatusUnknown(name string, v webhook.Verdict) Finding {
	return say("status-unknown", "it is unknown whether %s works: %s", name, whyUnseen(v))
}

func StatusInferred(name string, e webhook.Endpoint) Finding {
	return say("status-inferred", "%s is judged by its Secret. %s was not asked what it serves, since %s",
		name, e.Pod.Ref, unasked(e))
}

func URLsUnasked() Finding {
	return say("urls-unasked", "a URL is never called from here, so only the dates in its caBundle are checked")
}
