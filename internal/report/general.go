package report

import (
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
)

// This file has the messages that any resource can give.

func ClusterUnknown() Finding { return say("cluster-unknown", "the cluster is not known until apply") }

func Interrupted() Finding { return say("interrupted", "interrupted; apply again to finish") }

func Waiting(causes ...Finding) Finding { return say("waiting", "Waiting: %s", joined(causes)) }

// starvation is the next step for a wait that may have kept Terraform from creating what it waited for.
const starvation = ". If ten or more resources wait at once, they can use up Terraform's -parallelism " +
	"and so hold back what they wait for; raise it"

func StillMissing(limit time.Duration, missing []Finding) Finding {
	return say("still-missing", "after %s, %s. Check the names, create what is missing, raise timeouts, "+
		"or set allow_missing = true"+starvation, limit, joined(missing))
}

func ObjectMissing(object kube.Ref) Finding {
	return say("object-missing", "%s does not exist", object)
}

func StateIsNewer(stored, newest int) Finding {
	return say("state-is-newer", "This resource's private state has version %d, and this build reads up to %d. "+
		"Upgrade the provider", stored, newest).titled("State is from a newer provider")
}

func StateIsDamaged(err error) Finding {
	return say("state-is-damaged", "This resource's state cannot be read (%s). Restore an earlier state, or remove the "+
		"resource with `terraform state rm` and apply, which adopts what is in the cluster", Explain(err)).
		titled("State is damaged")
}

func ImportPending(secret kube.Ref) Finding {
	return say("import-pending", "%s is imported, and the next apply adopts it", secret)
}

func ImportNotFound(secret kube.Ref) Finding {
	return say("import-not-found", "%s does not exist. Check the id, which is NAMESPACE/SECRET", secret)
}

func ImportOfAnother(imported kube.Ref) Finding {
	return say("import-of-another", "%s was imported, and the configuration does not name that Secret. Nothing was "+
		"written. Name it there, or remove this resource with `terraform state rm` and import the right one", imported)
}

func SecretMissing(secret kube.Ref) Finding { return say("secret-missing", "%s is missing", secret) }

func SecretImmutable(secret kube.Ref, keys []string) Finding {
	return say("secret-immutable", "%s is immutable, and its data keys %s would have to change. Nothing was "+
		"written. Choose another secret_name, and point the pods at it: a kubelet does not follow an immutable "+
		"Secret that is made again under the same name", secret, listed(keys))
}

const secretStays = "A Secret stays"

func SecretShared(secret kube.Ref, keys []string) Finding {
	return say("secret-shared", "%s has data keys that something else wrote: %s. Delete it when nothing reads it",
		secret, listed(keys)).titled(secretStays)
}

func SecretHoldsOther(secret kube.Ref) Finding {
	return say("secret-holds-other", "%s holds a certificate or private key that this resource did not write, "+
		"so it was not deleted. Delete it when nothing reads it", secret).titled(secretStays)
}

func LabelAltered(object kube.Ref, names []string) Finding {
	return say("label-altered", "%s has a missing or altered label %s", object, listed(names))
}

func AnnotationAltered(object kube.Ref, names []string) Finding {
	return say("annotation-altered", "%s has a missing or altered annotation %s", object, listed(names))
}

func KeyLeftState(secret kube.Ref) Finding {
	return say("key-left-state", "The private key in %s is no longer stored in state. Earlier versions of the "+
		"state, and their backups, still hold it: change rotation_triggers to replace it", secret).
		titled("A key leaves state, but not its history")
}

// TheCA and TheCertificate are the subjects of the next two messages.
func TheCA(ca pki.Certs) string             { return "The CA " + ca.String() }
func TheCertificate(secret kube.Ref) string { return "The certificate in " + secret.String() }

const unrefreshed = ", and this plan does not renew it, because it was made before then or with -refresh=false. " +
	"Plan again, with refresh"

func UnseenRenewal(subject string, due time.Time) Finding {
	return say("unseen-renewal", "%s has been due for renewal since %s"+unrefreshed, subject, pki.Timestamp(due)).
		titled("Renewal is due")
}

func UnseenExpiry(subject string, end time.Time) Finding {
	return say("unseen-expiry", "%s expired at %s"+unrefreshed, subject, pki.Timestamp(end)).
		titled("Certificate has expired")
}

// The reasons for a new CA or a new leaf.
var (
	CAChanged         = because("ca-changed", "the CA changed")
	NamesChanged      = because("names-changed", "its names changed")
	AlgorithmChanged  = because("algorithm-changed", "key_algorithm changed")
	ValidityChanged   = because("validity-changed", "validity changed")
	TriggersChanged   = because("triggers-changed", "rotation_triggers changed")
	ClientAuthChanged = because("client-auth-changed", "it does not match client_auth")
	KeyFormatChanged  = because("key-format-changed", "private_key_format changed")
	ChainTooLong      = because("chain-too-long", "bridge is false, and its chain has more than one certificate")
)

func Expired(at time.Time) Reason { return because("expired", "it expired at %s", pki.Timestamp(at)) }

func RenewalDue(at time.Time) Reason {
	return because("renewal-due", "renewal has been due since %s", pki.Timestamp(at))
}

func KeyLost(secret kube.Ref) Reason {
	return because("key-lost", "its private key lived only in %s, and is no longer there", secret)
}

func AdoptedLacksNames(names []string) Reason {
	return because("adopted-lacks-names", "the adopted certificate is not for %s", listed(names))
}

// Due makes a reason a finding of its own.
func Due(why Reason) Finding { return Finding{Code: why.Code, Text: why.String()} }
