package report

import (
	"slices"
	"strings"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
)

const (
	rivalWriter     = "Something else writes the CA bundle"
	targetAttention = "A target needs attention"
)

func BundleEmpty(at Place) Finding { return say("bundle-empty", "%s has no CA bundle", at) }

func BundleLacksCA(at Place, cas pki.Certs) Finding {
	return say("bundle-lacks-ca", "%s has a CA bundle that lacks %s", at, cas)
}

func BundleHasExtraCA(at Place, cas pki.Certs) Finding {
	return say("bundle-has-extra", "%s has an extra CA in its bundle: %s", at, cas)
}

func BundleHasJunk(at Place) Finding {
	return say("bundle-has-junk", "%s has something other than certificates in its CA bundle", at)
}

func PinDeparted(at Place, fields []string) Finding {
	return say("pin-departed", "%s differs from its pin in %s", at, listed(fields))
}

func ExtraCAKept(at Place, cas pki.Certs) Finding {
	return say("extra-ca-kept", "%s also trusts %s, which pods may still need. Apply again once they have "+
		"restarted, to remove it", at, cas).titled("A CA stays in the bundle until the next apply")
}

func ExtraCANeeded(at Place, cas pki.Certs, why Reason) Finding {
	return say("extra-ca-needed", "%s also trusts %s, which is not in ca_bundle_pem: %s. To remove it all the same, "+
		"take it out by hand, or set exclusive = true on a webhooktls_ca_bundle", at, cas, why).
		titled("A CA stays in the bundle while pods need it")
}

func ConsumersMayBeStale(store kube.Ref) Finding {
	return say("consumers-may-be-stale", "pods may have loaded other CAs from %s, so the revision changes", store)
}

// Search is a kind of object that was looked for, with a label selector that may be empty.
type Search struct{ Kind, Selector string }

func NothingMatches(searches []Search, service kube.Ref, hosts []string) Finding {
	var kinds []string
	for _, search := range searches {
		kinds = append(kinds, search.Kind+withLabels(search.Selector))
	}
	return say("nothing-matches", "nothing matches a %s%s",
		strings.Join(kinds, " or "), prefixed(" that calls ", called(service, hosts)))
}

// called names the Service and the hosts that a bundle is for. The Service stands for its own names.
func called(service kube.Ref, hosts []string) string {
	if service.Name == "" {
		return strings.Join(hosts, " or ")
	}
	further := slices.DeleteFunc(slices.Clone(hosts), func(host string) bool {
		return host == service.Name || strings.HasPrefix(host+".", service.Name+"."+service.Namespace+".")
	})
	return strings.Join(append([]string{service.String()}, further...), " or ")
}

func NamespaceMissing(object kube.Ref) Finding {
	return say("namespace-missing", "the namespace of %s does not exist", object)
}

func PodStopping(pod kube.Ref) Finding {
	return say("pod-stopping", "%s is shutting down, and may still take calls", pod)
}

func CAOutlastsApply(cause Finding) Finding {
	return say("ca-outlasts-apply", "the timeout came before an old CA could leave caBundle, because %s. Apply again",
		cause.Text)
}

func EntryMissing(object kube.Ref, entry string) Finding {
	return say("entry-missing", "%s has no webhook named %s", object, entry)
}

func TargetCallsNothing(object kube.Ref) Finding {
	return say("target-calls-nothing", "%s calls no webhook or Service, so it takes no caBundle", object)
}

func TargetCallsOthers(object, service kube.Ref, hosts []string) Finding {
	return say("target-calls-others", "%s has no chosen entry that calls %s", object, called(service, hosts))
}

func TargetUnverified(object kube.Ref) Finding {
	return say("target-unverified", "%s has insecureSkipTLSVerify: true, and so refuses a caBundle; turn that off in "+
		"the manifest that owns it", object).titled(targetAttention)
}

func TargetHoldsKey(at Place) Finding {
	return say("target-holds-key", "%s is a private key, or part of a webhooktls_certificate's own Secret, and "+
		"is not overwritten; choose another name or data key", at)
}

func TargetsRefused(causes []Finding) Finding { return say("targets-refused", "%s", joined(causes)) }

func TargetRerouted(at Place, from, to kube.Destination) Finding {
	return say("target-rerouted", "%s called %s and now calls %s. If that is a mistake, put it back; a "+
		"webhooktls_ca_bundle can pin its clientConfig. To accept it, change triggers on that resource, or "+
		"release_inputs on a webhooktls_webhook or the module", at, from, to).titled(targetAttention)
}

func InjectorWrites(object kube.Ref, annotation string) Finding {
	return say("injector-writes", "%s has the annotation %s, so an injector overwrites its caBundle. Remove the "+
		"annotation", object, annotation).titled("An injector also writes the CA bundle")
}

func RivalWrites(at Place, managers []string) Finding {
	return say("rival-writes", "In %s, the field manager %s claims the CA bundle with another value. If it still "+
		"renders that field, even as empty, it will overwrite the bundle or fail on it: leave the field out of its manifest",
		at, listed(managers)).titled(rivalWriter)
}

func StoreShared(store kube.Ref) Finding {
	return say("store-shared", "%s has data keys that something else wrote. Delete it when nothing reads it", store).
		titled("An object stays")
}

func WatchPatched(object kube.Ref) Finding {
	return say("watch-patched", "Put the CA bundle in %s, which had appeared or lost it", object)
}

func WatchRefused(object kube.Ref, err error) Finding {
	return say("watch-refused", "The CA bundle could not be put in %s: %s", object, Explain(err)).
		titled("A caller did not get its CA bundle")
}

func WatchGaveUp(object kube.Ref, err error) Finding {
	return say("watch-gave-up", "Stopped patching %s: %s", object, Explain(err))
}
