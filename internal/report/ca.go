package report

import (
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
)

func CADue(since, end time.Time) Reason {
	return because("ca-due", "the CA has been due for renewal since %s, and ends at %s",
		pki.Timestamp(since), pki.Timestamp(end))
}

func CANotYetValid(start time.Time) Reason {
	return because("ca-not-yet-valid", "the CA is not valid until %s, so a clock was wrong when it was made",
		pki.Timestamp(start))
}

func CAKeyLost(secret kube.Ref) Reason {
	return because("ca-key-lost", "its private key lived only in %s, and is no longer there", secret)
}

func CAAdopted(secret kube.Ref, ca pki.Certs) Finding {
	return say("ca-adopted", "%s holds the CA %s, with the SHA-256 fingerprint %s. It is used in place of a new one. "+
		"If you do not know that CA, replace it: change ca_rotation_triggers or, on a webhooktls_ca, rotation_triggers",
		secret, ca, pki.Fingerprint(ca[0])).titled("Adopted an existing CA")
}

func CARotates(ca pki.Certs, why Reason) Finding {
	if why.Code == "ca-key-lost" {
		why.Text += ". Without the old key, callers must trust the new CA first, so the rotation is staged and " +
			"takes two applies"
	}
	return say("ca-rotates", "The CA %s is replaced, because %s.\nEach certificate from it is replaced too, and "+
		"pods then have to load the new one. Each caBundle gains the new CA, and keeps the old one while pods "+
		"need it", ca, why).
		titled("The CA is rotated")
}

func CAKeyWentMissing(secret kube.Ref) Finding {
	return say("ca-key-went-missing", "the CA's private key has gone from %s since the plan was made. Nothing "+
		"was written. Restore that Secret, or plan again for a new CA", secret)
}

func PreviousKeyDue(secret kube.Ref, cas pki.Certs) Finding {
	return say("previous-key-due", "%s has kept the private key of the previous CA %s for 30 days, and that key "+
		"is due for removal", secret, cas)
}

func CASecretHasOther(secret kube.Ref, ca pki.Certs) Finding {
	return say("ca-secret-has-other", "%s holds another CA, %s, which this resource did not write and never "+
		"overwrites. If another workspace has rotated it, apply with -replace for this resource to adopt it. "+
		"If not, delete that Secret, or choose another secret_name", secret, ca)
}

func CASecretAltered(secret kube.Ref) Finding {
	return say("ca-secret-altered", "%s does not hold this CA and its private key", secret)
}

const chooseAnother = ". Nothing was written. Choose another secret_name, or delete that Secret"

func CASecretUnusable(secret kube.Ref, err error) Finding {
	return say("ca-secret-unusable", "%s exists and holds no usable CA in tls.crt and tls.key (%s)"+chooseAnother,
		secret, Explain(err))
}

func CASecretOccupied(secret kube.Ref) Finding {
	return say("ca-secret-occupied", "%s exists and holds something other than this CA"+chooseAnother, secret)
}

func CASecretAbandoned(secret kube.Ref) Finding {
	return say("ca-secret-abandoned", "%s is no longer kept up to date, and still holds a CA's private key. "+
		"Delete it when nothing reads it", secret).titled("The CA's old Secret stays")
}
