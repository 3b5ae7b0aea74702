package report

import (
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
)

// This file has what only webhooktls_webhook says.

// WebhookChange is what an update of a webhook will do. A reason that is not given means no such change.
type WebhookChange struct {
	Secret         kube.Ref
	NewCA, NewLeaf Reason
	// Waits is why the new leaf waits for someone else to write caBundle.
	Waits Reason
	// LeafUnknown is set if an argument that decides the leaf is not known yet.
	LeafUnknown bool
	// Moved is set in the first update after a move, which does not know the workloads yet.
	Moved     bool
	Overlap   *time.Duration
	Retires   pki.Certs
	Restarts  bool
	Workloads []kube.Ref
}

// Findings has the one warning that says what will happen and why, unless there is nothing to say.
func (c WebhookChange) Findings() []Finding {
	var lines []Finding
	add := func(format string, args ...any) { lines = append(lines, say("webhook-changes", format, args...)) }
	if c.NewCA == TriggersChanged {
		c.NewCA.Text = "ca_" + c.NewCA.Text
	}
	switch {
	case c.NewCA.Given():
		add("The CA and the certificate are replaced, because %s. Callers trust both CAs while any pod needs the old one",
			c.NewCA)
	case c.Waits.Given():
		add("The certificate must be replaced, because %s. That waits until callers have ca_bundle_pem: %s", c.NewLeaf,
			c.Waits)
	case c.NewLeaf.Given():
		add("The certificate is replaced, because %s", c.NewLeaf)
	case c.LeafUnknown:
		add("The certificate may be replaced, because an argument is not known until apply")
	}
	if c.Moved && len(lines) == 0 {
		add("This resource takes over the CA and the certificate as they are")
	}
	if c.Moved && c.Restarts {
		add("A workload restarts only if its pods lack the certificate")
	}
	if len(lines) > 0 && !c.Restarts {
		lines = append(lines, RestartIsOff())
	}
	if len(c.Workloads) > 0 {
		lines = append(lines, WillRestart(c.Workloads))
	}
	if c.NewCA.Given() && c.Overlap != nil && *c.Overlap == 0 {
		add("The old CA then leaves every caBundle, because ca_overlap is zero")
	}
	if len(c.Retires) > 0 {
		add("The previous CA %s leaves every caBundle", c.Retires)
	}
	if len(lines) == 0 {
		return nil
	}
	return []Finding{SecretPreview(c.Secret, lines)}
}

func WillRestart(workloads []kube.Ref) Finding {
	return say("will-restart", "These workloads restart once, unless their pods have the certificate already: %s",
		refs(workloads))
}

func AdoptedIsDue(secret kube.Ref, why Reason) Finding {
	return say("adopted-is-due", "The certificate in %s is replaced once callers trust our CA, because %s", secret, why)
}

func RestartIsOff() Finding {
	return say("restart-is-off", "No workload is restarted, because restart is false")
}

func LaterCallers() Finding {
	return say("later-callers", "A caller that is created later gets its CA only while this apply runs, or from the "+
		"next apply. To keep this apply running until your release is up, add a webhooktls_ready with the release's "+
		"revision in its triggers. With admission_policy = true, the API server fills in the CA at any time")
}

func NoSuchWorkload(workload kube.Ref, instead []string) Finding {
	return say("no-such-workload", "%s does not exist%s"+unlessInstalled+"the workload block",
		workload, prefixed("; what is there is ", some(instead)))
}

func MovePending(secret kube.Ref) Finding {
	return say("move-pending", "%s has moved to this resource, and the next apply records that", secret)
}

func MoveNeedsCASecret(ca kube.Ref) Finding {
	return say("move-needs-ca-secret", "The CA's key is only in %s. If this plan destroys the webhooktls_ca "+
		"that made that Secret, the key is lost. Add a removed block for that resource, with "+
		"lifecycle { destroy = false }", ca).titled("The move needs the CA's Secret: " + ca.String())
}

func LeftForNextApply(secret kube.Ref, pending []Finding) Finding {
	return say("left-for-next-apply", "Some work is left, because it waits for something else or the plan did "+
		"not show it: %s. Apply again", joined(pending)).titled("Another apply is needed for " + secret.String())
}

func CAsBorrowed(service kube.Ref, cas pki.Certs) Finding {
	return say("cas-borrowed", "A pod behind %s serves a certificate that only %s verifies, so ca_bundle_pem has that CA "+
		"too. It leaves once every pod serves the certificate from the Secret", service, cas).
		titled("ca_bundle_pem includes another tool's CA")
}

// ControllerHasPair takes what [ControllerWrites] said.
func ControllerHasPair(mark Reason) Finding {
	return say("controller-has-pair", "The certificate cannot be replaced, because a controller would put its own "+
		`back. %s. Or set existing_secret = "replace"`, mark).titled("Another tool manages the certificate")
}

// WillFail announces in the plan the error with which the apply ends.
func WillFail(secret kube.Ref, refusal Finding) Finding {
	return SecretPreview(secret, []Finding{say("will-fail", "The apply will fail, and write nothing"), refusal})
}

// HelmRenders takes whether the Secret has the annotation that keeps Helm from deleting it.
func HelmRenders(secret kube.Ref, kept bool) Finding {
	step := "Turn the chart's own TLS off after this apply"
	if !kept {
		step = "Helm deletes it once the chart's own TLS is off, so " +
			`add annotations = { "helm.sh/resource-policy" = "keep" }, apply, and then turn that TLS off`
	}
	return say("helm-renders", "A Helm chart renders %s, so an upgrade may overwrite it. %s. If the chart has to go on "+
		"rendering the Secret, set helm_release_name", secret, step).titled("Helm also writes this Secret")
}

func HelmHookWrites(secret kube.Ref) Finding {
	return say("helm-hook-writes", "A Helm hook makes %s. The next upgrade deletes it and makes another with a new CA, "+
		"and admissions then fail. Turn the chart's own TLS off in the very next upgrade", secret).
		titled("A Helm hook also writes this Secret")
}

func OtherWorkspaceWrites(secret kube.Ref) Finding {
	return say("other-workspace-writes", "Another webhooktls resource has written %s, perhaps in another workspace. "+
		"This one takes over. If the other is still in a configuration, its applies fail until you remove it there",
		secret).titled("Another workspace may manage this Secret")
}

func ReloaderRestarts(workload, secret kube.Ref) Finding {
	return say("reloader-restarts", "Reloader restarts %s at every change of %s, also when only the CAs change. "+
		`Add annotations = { "reloader.stakater.com/ignore" = "true" }`, workload, secret).
		titled("Reloader also restarts the workload")
}

func SecretsStay(secret, user kube.Ref) Finding {
	return say("secrets-stay", "%s is not deleted, and nor is the CA's Secret if there is one, because %s "+
		"still needs it. Delete them when the webhook is gone", secret, user).titled(secretStays + ": " + secret.String())
}

func SecretsMayStay(secret, user kube.Ref) Finding {
	return say("secrets-may-stay", "%s still needs it, so it is left, and so is the CA's Secret if there is one. "+
		"They are deleted only if this apply first removes all that needs them", user).
		titled("A Secret stays while it is in use: " + secret.String())
}

func SecretsStayUnchecked(secret kube.Ref, missing kube.Permission) Finding {
	return say("secrets-stay-unchecked", "%s is not deleted, because it may be in use, and the permission to %s "+
		"is missing. Delete it when the webhook is gone", secret, missing).titled(secretStays + ": " + secret.String())
}

func RecordLost(secret kube.Ref) Finding {
	return say("record-lost", "this resource's private state is gone, so the next apply adopts %s again", secret)
}
