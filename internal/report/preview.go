package report

import (
	"slices"
	"strings"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
)

// This file has what the plan of a create says. Each summary names its object,
// since Terraform shows only one of the warnings that share a summary.

func SecretPreview(secret kube.Ref, lines []Finding) Finding {
	return paragraph("secret-preview", lines).titled("What happens to " + secret.String())
}

// BundlePreview is about a Service or the first target, or else about nothing.
func BundlePreview(about kube.Ref, lines []Finding) Finding {
	if about.Name == "" {
		return paragraph("bundle-preview", lines).titled("The CA bundle has no target yet")
	}
	return paragraph("bundle-preview", lines).titled("Who gets the CA bundle for " + about.String())
}

func paragraph(code Code, lines []Finding) Finding {
	return Finding{Code: code, Text: strings.Join(Texts(lines), ".\n")}
}

func WillRefuse(causes ...Finding) Finding {
	return say("will-refuse", "The apply will fail: %s", joined(causes))
}

func MarkMayGo() Finding {
	return say("mark-may-go", "Another webhooktls resource has written it before. If this apply destroys that "+
		"one first, the Secret may be created again. If that one is still in use elsewhere, its applies fail "+
		"from now on")
}

func CASecretMayGo() Finding {
	return say("ca-secret-may-go", "If this apply first destroys the resource that made that Secret, the Secret may "+
		"be deleted, and a new CA is then made")
}

func PodsHaveThePair() Finding {
	return say("pods-have-the-pair", "Its pods have that certificate already, so they need no restart")
}

func PodsNeedRestart(pod kube.Ref) Finding {
	return say("pods-need-restart", "%s may serve an earlier certificate, so its workload needs a restart", pod)
}

const unlessInstalled = ". That is expected if this apply installs the webhook; if not, check "

func NothingMounts(instead []string) Finding {
	return say("nothing-mounts", "No pod mounts it%s"+unlessInstalled+"secret_name",
		prefixed("; pods there mount ", some(instead)))
}

func NothingCalls(service kube.Ref, instead []string) Finding {
	return say("nothing-calls", "Nothing calls %s%s"+unlessInstalled+"namespace and service_name",
		service, prefixed("; what is called is ", some(instead)))
}

func WillPatch(objects []kube.Ref) Finding {
	return say("will-patch", "The bundle goes into %s", refs(objects))
}

func WillWait(missing []Finding, instead []string) Finding {
	return say("will-wait", "The apply will wait as long as %s"+unlessInstalled+"the names%s",
		joined(missing), prefixed(". What is there: ", some(instead)))
}

func WillWaitForWorkload(missing []Finding, instead []string) Finding {
	return WillWait(missing, instead).titled("The apply will wait for a workload: " + missing[0].Text)
}

// some lists a few of the names that exist, in place of one that was not found.
func some(names []string) string {
	const most = 8
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	return listed(names[:min(len(names), most)])
}
