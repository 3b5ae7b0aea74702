package report

import (
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
)

// This file has the messages about certificate requests, and about what an external issuer has signed.

// The reasons to put an issued certificate in service, or to load it again.
var (
	NewIssued    = because("new-issued", "issued has a new one")
	ChainChanged = because("chain-changed", "the certificate's intermediates changed")
	PlaceChanged = because("place-changed", "namespace or secret_name changed")
)

func IssuedRefused(err error) Finding {
	return say("issued-refused", "issued: %s. The webhook's Secret and its callers were not changed", Explain(err)).
		titled("The issued certificate cannot be used")
}

func IssuedWillBeRefused(err error) Finding {
	return say("issued-will-be-refused", "issued: %s. An apply of this resource fails until then", Explain(err)).
		titled("The issued certificate cannot be used")
}

func IssuedKeyNotFound(request kube.Ref, exists bool) Finding {
	cause := "the certificate is for another key than the one in %s. Have the issuer sign the request's present csr_pem"
	if !exists {
		cause = "the certificate's key is not at hand, because %s does not exist. Apply a " +
			"webhooktls_certificate_request with the same namespace and secret_name, and have its csr_pem signed"
	}
	return say("issued-key-not-found", "issued: "+cause+", or set private_key_pem for a pair that was made elsewhere. "+
		"The webhook's Secret and its callers were not changed", request).
		titled("The issued certificate cannot be used")
}

func IssuedReplaces(secret kube.Ref) Finding {
	return say("issued-replaces", "%s holds a pair, which the issued certificate replaces as soon as callers trust "+
		"ca_pem", secret)
}

func IssuedIsDue(secret kube.Ref, since, end time.Time) Finding {
	return say("issued-is-due", "The certificate in %s has been due for renewal since %s, and ends at %s. No new one "+
		"has come: get one from its issuer, and give it in issued", secret, pki.Timestamp(since), pki.Timestamp(end)).
		titled("An issued certificate is due")
}

func IssuedExpired(secret kube.Ref, end time.Time) Finding {
	return say("issued-expired", "the certificate in %s expired at %s", secret, pki.Timestamp(end))
}

func RenewBeforeHalved(secret kube.Ref, term pki.Term, renewAt time.Time) Finding {
	return say("renew-before-halved", "The issuer gave the certificate in %s a lifetime of %s, and renew_before is "+
		"not less than that. So it counts as half the lifetime, and the certificate is due at %s. Shorten "+
		"renew_before, or have the issuer allow a longer lifetime", secret, term.Lifetime(), pki.Timestamp(renewAt)).
		titled("renew_before is too long for the issued certificate")
}

func RequestOwed(why Reason) Finding {
	return say("request-owed", "a new key and request are needed, because %s", why)
}

func RequestUnanswered(secret kube.Ref) Finding {
	return say("request-unanswered", "%s has not held a certificate for this request's key, so the request cannot "+
		"tell when to renew. Have csr_pem signed, and give the result to the issued block of the webhooktls_webhook "+
		"with the same namespace and secret_name", secret).
		titled("A request has no certificate yet")
}

func RequestDisplaced(request kube.Ref) Finding {
	return say("request-displaced", "%s has been taken over by another webhooktls_certificate_request, perhaps in "+
		"another workspace, so this one writes nothing. Remove one of the two. To take it back, apply with -replace "+
		"for this one", request)
}

func RequestSecretOccupied(request kube.Ref) Finding {
	return say("request-secret-occupied", "%s exists and holds something other than a request's key"+chooseAnother,
		request)
}

func RequestKeyWentMissing(request kube.Ref) Finding {
	return say("request-key-went-missing", "the request's key has gone from %s since the plan was made. Nothing was "+
		"written. Plan again for a new request", request)
}

func PreviousKeyStays(request kube.Ref, err error) Finding {
	return say("previous-key-stays", "%s still holds the previous certificate's key, until the next request: %s",
		request, Explain(err)).titled("A previous key was not removed")
}
