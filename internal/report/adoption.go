package report

import (
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/webhook"
)

// This file has what a new certificate says of the Secret that it finds.

func SecretExists(secret kube.Ref) Finding {
	return say("secret-exists", `%s exists, and existing_secret is "fail". Nothing was written. `+
		`Choose another secret_name, or set existing_secret to "adopt" or "replace"`, secret)
}

func SecretForOthers(secret webhook.Secret, host string) Finding {
	return say("secret-for-others", "%s holds a certificate for %s, and not for %s, so something else may be using it. "+
		`Nothing was written. Check secret_name, service_name and namespace, or set existing_secret = "replace" `+
		"to overwrite it", secret.Ref, pki.NamesOf(secret.Chain[0]), host)
}

func SecretOfAnother(secret kube.Ref) Finding {
	return say("secret-of-another", "%s belongs to another webhooktls resource, and two cannot share a Secret. "+
		`Nothing was written. Choose another secret_name or, if the other is gone, set existing_secret = "replace"`, secret)
}

func PairUnderOtherKeys(secret webhook.Secret, host string) Finding {
	return say("pair-under-other-keys", "%s holds a usable certificate for %s, but under other data keys than "+
		"those configured. Nothing was written. To adopt it, add:\n\n  secret_keys {\n    cert = %q\n    key  = "+
		"%q\n    ca   = %q\n  }\n\nIn the module, that is the input secret_keys", secret.Ref, host, secret.Keys.Cert,
		secret.Keys.Key, secret.Keys.CA)
}

func SecretIsNew(secret kube.Ref) Finding {
	return say("secret-is-new", "%s does not exist, and is created", secret)
}

func SecretInherited(secret kube.Ref) Finding {
	return say("secret-inherited", "An earlier resource wrote %s with the same CA. This one takes it over, and "+
		"issues a new certificate", secret)
}

func SecretReplaced(secret kube.Ref) Finding {
	return say("secret-replaced", `%s is overwritten at once, since existing_secret is "replace"`, secret)
}

func SecretHasPair(secret kube.Ref, host string) Finding {
	return say("secret-has-pair", "%s holds a usable certificate for %s, which is adopted and stays in service", secret,
		host)
}

func SecretHasNothing(secret kube.Ref) Finding {
	return say("secret-has-nothing", "%s holds no usable certificate, and is filled", secret)
}

const (
	otherWriter  = "Another tool also writes this Secret"
	firstRenewal = "The first renewal will differ from the adopted certificate"
)

// ControllerWrites names the controller whose mark is on a Secret, and says how to stop it.
func ControllerWrites(secret webhook.Secret) Finding {
	switch secret.Controller() {
	case webhook.CertManager:
		return say("cert-manager-owns", "%s belongs to the Certificate %s, which will overwrite it. Delete that "+
			"Certificate with --cascade=orphan, then remove the annotation %s",
			secret.Ref, secret.Annotation(webhook.CertManagerMark), webhook.CertManagerMark).
			titled("cert-manager also manages the Secret")
	case webhook.OpenShift:
		return say("openshift-owns", "%s belongs to OpenShift's service CA, which will overwrite it. Remove the "+
			"annotation service.beta.openshift.io/serving-cert-secret-name from the Service %s, and then %s from the Secret",
			secret.Ref, secret.Annotation(webhook.OpenShiftMark), webhook.OpenShiftMark).titled(otherWriter)
	}
	return say("secret-has-ca-key", "%s has a ca.key, so its server may manage it, and would then make a new CA "+
		"after a renewal. Turn the server's own rotation off before the first renewal. Wait until the old pods are "+
		"gone, then delete ca.key", secret.Ref).titled(otherWriter)
}

// ControllerFights repeats [ControllerWrites] in the plan of a new leaf.
func ControllerFights(mark Reason) Finding { return Due(mark).titled(otherWriter) }

func SecretHasOwner(secret, owner kube.Ref) Finding {
	return say("secret-has-owner", "%s is owned by %s. Its controller may overwrite it, and it is deleted with that "+
		"owner. Turn that controller's certificates off, then remove the Secret's ownerReferences", secret, owner).
		titled(otherWriter)
}

func SecretHasCopy(secret kube.Ref, keys []string) Finding {
	return say("secret-has-copy", "%s has another copy of the certificate in %s, which is not renewed. If the "+
		"pods read that, name it in secret_keys, as cert or combined", secret, listed(keys)).titled(otherWriter)
}

func AdoptionDropsCAs(secret webhook.Secret, cas pki.Certs) Finding {
	return say("adoption-drops-cas", "In %s, %s also holds %s, which the certificate does not need. That is "+
		"overwritten. If the server checks its clients with it, give secret_keys another name for ca",
		secret.Ref, secret.Keys.CA, cas).titled("Adoption removes a CA from the Secret")
}

func RenewalDropsNames(secret kube.Ref, names []string) Finding {
	return say("renewal-drops-names", "The adopted certificate in %s is also for %s, and its renewal will not be. "+
		"If anything calls those, add them to dns_names, ip_addresses or other_services", secret, listed(names)).
		titled(firstRenewal)
}

func RenewalChangesKey(secret kube.Ref, from, to pki.Algorithm) Finding {
	return say("renewal-changes-key", "The adopted key in %s is %s, and its renewal will be %s. If the server "+
		"needs the present algorithm, set key_algorithm", secret, from, to).titled(firstRenewal)
}

func AdoptedOutlasts(end time.Time) Finding {
	return say("adopted-outlasts", "The adopted certificate lasts until %s, which is longer than validity. "+
		"To replace it sooner than its renewal, change rotation_triggers after this apply", pki.Timestamp(end))
}
