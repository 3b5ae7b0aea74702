package report

import (
	"cmp"
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/webhook"
)

func Displaced(secret kube.Ref) Finding {
	return say("displaced", "%s has been taken over by another webhooktls resource, perhaps in another workspace, "+
		"so this one writes nothing. To leave it to the other, remove this resource or give it another secret_name. "+
		"To take it back, remove the other, then apply with -replace for this one", secret)
}

func PairForeign(s webhook.Secret) Finding {
	return say("pair-foreign", "%s holds another certificate in %s and %s", s.Ref, s.Keys.Cert, s.Keys.Key)
}

func PairAltered(s webhook.Secret) Finding {
	return say("pair-altered", "%s holds an altered or unusable certificate or private key in %s and %s", s.Ref,
		s.Keys.Cert, s.Keys.Key)
}

func BundleKeyAltered(s webhook.Secret) Finding {
	return say("bundle-key-altered", "%s does not hold the CA bundle in %s", s.Ref, s.Keys.CA)
}

func CombinedAltered(s webhook.Secret) Finding {
	return say("combined-altered", "%s does not hold the private key and the chain in %s", s.Ref, s.Keys.Combined)
}

func PairOverwritten(s webhook.Secret) Finding {
	return say("pair-overwritten", "The field manager %s overwrote the certificate in %s right after it was written. %s",
		cmp.Or(s.Writer(), "of another tool"), s.Ref, ControllerWrites(s)).titled("Another tool overwrote the Secret")
}

func LeafOwed(secret kube.Ref, why Reason) Finding {
	return say("leaf-owed", "the certificate in %s must be replaced: %s", secret, why)
}

func LeafWaits(wait Reason) Finding {
	return say("leaf-waits", "the new certificate has to wait: %s", wait)
}

func LeafRenews(secret kube.Ref, why Reason) Finding {
	return say("leaf-renews", "The certificate in %s must be replaced, because %s. Pods then have to load the "+
		"new one", secret, why).titled("A certificate must be replaced")
}

func LeafStages(secret kube.Ref, why, wait Reason) Finding {
	return say("leaf-stages", "The certificate in %s must be replaced, and this apply only prepares caBundle "+
		"for that: %s; %s", secret, why, wait).titled("A rotation is staged")
}

func LeafWillWait(secret kube.Ref, hosts []string) Finding {
	return say("leaf-will-wait", "The new certificate for %s will wait as long as anything calls %s, which it is not "+
		"for. If this apply also moves the callers, they fail until the next apply. To avoid that, keep the old name "+
		"in other_services, dns_names or ip_addresses until nothing calls it", secret, listed(hosts)).
		titled("The new certificate drops a name that is in use")
}

func LeafStaged(secret kube.Ref, wait Reason) Finding {
	return say("leaf-staged", "The certificate in %s is not replaced yet: %s. Once every caller has "+
		"ca_bundle_pem, apply again", secret, wait).titled("Rotation is staged: another apply is needed")
}

func LeafKeyAbsent(secret kube.Ref, wait Reason) Finding {
	return say("leaf-key-absent", "The private key of the certificate in %s is lost, and no new certificate was "+
		"written%s. Apply again", secret, prefixed(": ", wait.String())).
		titled("The Secret has no new certificate yet: another apply is needed")
}

func RepairWaits(secret kube.Ref, wait Reason) Finding {
	return say("repair-waits", "%s is not changed yet, because caBundle must trust this resource's CA first: "+
		"%s. Apply again",
		secret, wait).titled("The Secret's repair waits: another apply is needed")
}

func WaitedTooLong(secret kube.Ref, wait Reason) Finding {
	return say("waited-too-long", "%s has been left as it is for three applies, so that the webhook keeps working: %s. "+
		"Make that caller a target of a webhooktls_ca_bundle with this certificate's ca_bundle_pem, keep the name that "+
		"it calls, or remove the caller. Then apply again", secret, wait).titled("The new certificate cannot go into service")
}

func CallersUnchecked(secret kube.Ref, missing kube.Permission) Finding {
	return say("callers-unchecked", "The new certificate in %s lacks a name or a CA's signature that the old "+
		"one had, and a caller may need it. Grant the permission to %s, so that callers can be checked",
		secret, missing).titled("Callers were not checked")
}

// BundleFirst is why a leaf is staged when no bridge can lead to its CA.
var BundleFirst = because("bundle-first",
	"the old caBundle does not verify the new certificate, so callers must trust the new CA first")

func RetirementDue(cas pki.Certs) Finding {
	return say("retirement-due", "the previous CA %s is due to leave the bundle", cas)
}

func RetirementBlocked(secret kube.Ref, ca pki.Certs, why Reason) Finding {
	return say("retirement-blocked", "the previous CA %s cannot leave the bundle of %s yet: %s", ca, secret, why).
		titled("A previous CA stays trusted")
}

func CAIsTheLimit(secret kube.Ref, ca pki.Certs) Finding {
	return say("ca-is-the-limit", "The CA %s ends at %s, and the certificate in %s ends with it, so renewing gains "+
		"nothing. Give it a CA that lasts longer before then", ca, pki.Timestamp(ca.LastEnd()), secret).
		titled("The CA is the limit")
}

func CACannotSign(err error) Finding {
	return say("ca-cannot-sign", "ca_cert_pem: %s. The apply fails if it has to issue a certificate", Explain(err)).
		titled("The CA cannot sign")
}

func SigningFailed(err error) Finding {
	return say("signing-failed", "nothing was written, since no certificate could be issued from ca_cert_pem: %s",
		Explain(err))
}

func CAKeyNotFound(secret kube.Ref, ca pki.Certs) Finding {
	return say("ca-key-not-found", "ca_secret: no private key in %s matches the CA %s of ca_cert_pem. Nothing "+
		"was written. Name that CA's own Secret or, if it has been rotated, give the new CA as ca_cert_pem", secret, ca)
}

func CASecretUnreadable(err error) Finding {
	return say("ca-secret-unreadable", "ca_secret: nothing was written, since the CA's key could not be read: %s",
		Explain(err))
}

func CASecretMissing(secret kube.Ref) Finding {
	return say("ca-secret-missing", "ca_secret: %s does not exist. Nothing was written. Check its name, or apply the "+
		"resource that keeps the CA there first", secret)
}

func ClockIsAhead(now, server time.Time) Finding {
	return say("clock-is-ahead", "this machine's clock is %s ahead of the API server's, which shows %s, so a new "+
		"certificate would not be valid there yet. Nothing was written. Correct the clock, and apply again",
		now.Sub(server).Round(time.Minute), pki.Timestamp(server))
}

func ReloadOwed(secret kube.Ref, why Reason) Finding {
	return say("reload-owed", "pods must load the certificate in %s again: %s", secret,
		why).titled("Pods are restarted to be safe")
}

func SecretTypeFixed(secret kube.Ref) Finding {
	return say("secret-type-fixed", "secret_keys: other names for cert or key need an Opaque Secret, and %s has the type "+
		"kubernetes.io/tls. Change secret_name too, or keep the names", secret).titled("The Secret's type cannot change")
}

func SecretLeft(old, next kube.Ref) Finding {
	return say("secret-left", "%s is no longer renewed, but pods may still mount it. Point them at %s, then delete it",
		old, next).titled("The old Secret stays")
}

func KeysLeft(secret kube.Ref) Finding {
	return say("keys-left", "The earlier data keys of %s are no longer renewed, but pods may still read them. "+
		"Point the pods at the new data keys, then remove the old ones", secret).
		titled("The Secret's old data keys stay")
}

func SecretPutBack(secret kube.Ref) Finding {
	return say("secret-put-back", "%s was missing, and has the same certificate again. No pod was restarted, "+
		"since none serves another", secret).titled("The Secret was put back")
}

func SecretInUse(secret, pod kube.Ref) Finding {
	return say("secret-in-use", "%s is deleted, but pods still mount it, such as %s. No new pod can start without it. "+
		"To keep it, first apply with keep_secret_on_destroy = true. If you are renaming this resource, add a moved block",
		secret, pod).titled("A Secret that is in use is deleted: " + secret.String())
}
