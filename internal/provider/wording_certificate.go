package provider

import (
	"fmt"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/engine"
)

const (
	summaryAdopted = "Something else has a hand in the adopted Secret"
	summaryRenewal = "The first renewal will differ from the adopted certificate"
)

var caWordings = map[engine.Code]wording{
	engine.CADue: {say: saying("the CA has been due for renewal since {at}, and ends at {end}")},
	engine.CAAdopted: {"Adopted an existing CA", saying("{object} holds the CA {certs}, with the SHA-256 fingerprint {fingerprint}. " +
		"It is used in place of a new one. If you do not know that CA, change rotation_triggers")},
	engine.CARotates: {"The CA is rotated", saying("The CA {certs} is replaced, because {causes}.\n" +
		"Each certificate from it gets a new leaf, and its workloads restart once. Each caBundle gains the new CA, and keeps the old one while pods need it")},
	engine.CAKeyLost:        {say: saying("its key lived only in {object}, and is no longer there. With no old key there is no bridge, so the rotation is staged and takes two applies")},
	engine.CAKeyWentMissing: {say: saying("the CA's key has gone from {object} since the plan was made. Nothing was written. Restore that Secret, or plan again for a new CA")},
	engine.PreviousKeyDue:   {say: saying("{object} has kept the key of the previous CA {certs} for 30 days, and it is due to go")},
	engine.CASecretHasOther: {say: saying("{object} holds another CA, {certs}, which this resource did not write and never overwrites. " +
		"If another workspace has rotated it, apply with -replace for this resource to adopt it. If not, delete that Secret, or choose another secret_name")},
	engine.CASecretAltered: {say: saying("{object} does not hold this CA and its key")},
	engine.CASecretUnusable: {say: saying("{object} exists and holds no usable CA in tls.crt and tls.key ({error}). " +
		"Nothing was written. Choose another secret_name, or delete that Secret")},
	engine.CASecretOccupied: {say: saying("{object} exists and holds something other than this CA. " +
		"Nothing was written. Choose another secret_name, or delete that Secret")},
	engine.CASecretAbandoned: {"The CA's old Secret stays",
		saying("{object} is no longer kept up to date, and still holds a CA's key. Delete it when nothing reads it")},
}

var certificateWordings = map[engine.Code]wording{
	engine.SecretExists: {say: saying(`{object} exists, and existing_secret is "fail". Nothing was written. ` +
		`Choose another secret_name, or set existing_secret to "adopt" or "replace"`)},
	engine.SecretForOthers: {say: saying("{object} holds a certificate for {for}, and not for {host}, so something else may be using it. Nothing was written. " +
		`Check secret_name, service_name and namespace, or set existing_secret = "replace" to overwrite it`)},
	engine.SecretOfAnother: {say: saying("{object} belongs to another webhooktls_certificate, and two cannot share a Secret. Nothing was written. " +
		`Choose another secret_name or, if the other is gone, set existing_secret = "replace"`)},
	engine.PairUnderOtherKeys: {say: func(f finding) string {
		return saying("{object} holds a usable pair for {host}, but under other keys than those configured. Nothing was written. To adopt it, add:")(f) +
			fmt.Sprintf("\n\n  secret_keys {\n    cert = %q\n    key  = %q\n    ca   = %q\n  }\n\nIn the module, that is the input secret_keys", f.Names[0], f.Names[1], f.Names[2])
	}},
	engine.SecretIsNew:      {say: saying("{object} does not exist, and is created")},
	engine.SecretInherited:  {say: saying("{object} is from an earlier instance with this CA, and gets a new leaf")},
	engine.SecretReplaced:   {say: saying(`{object} is overwritten at once, since existing_secret is "replace"`)},
	engine.SecretHasPair:    {say: saying("{object} holds a usable pair for {host}, which is adopted and stays in service")},
	engine.SecretHasNothing: {say: saying("{object} holds no usable pair, and is filled")},

	engine.PairForeign:       {say: saying("{object} holds another certificate in {first} and {second}")},
	engine.PairAltered:       {say: saying("{object} holds an altered or unusable pair in {first} and {second}")},
	engine.BundleKeyAltered:  {say: saying("{object} does not hold the CA bundle in {entry}")},
	engine.LabelAltered:      {say: saying("{object} has a missing or altered label {names}")},
	engine.AnnotationAltered: {say: saying("{object} has a missing or altered annotation {names}")},
	engine.LeafOwed:          {say: saying("the certificate in {object} needs a new leaf: {causes}")},
	engine.LeafWaits:         {say: saying("the new leaf has to wait: {causes}")},
	engine.LeafStaged: {"Rotation is staged: another apply is needed",
		saying("For now the certificate in {object} keeps its leaf: {causes}. Once every caller has ca_bundle_pem, apply again")},
	engine.RetirementDue: {say: saying("the previous CA {certs} is due to leave the bundle")},
	engine.RetirementBlocked: {"A previous CA stays trusted",
		saying("the previous CA {certs} cannot leave the bundle of {object} yet: {causes}")},
	engine.CAIsTheLimit: {"The CA is the limit", saying("The CA {certs} ends at {end}, and the certificate in {object} ends with it, " +
		"so renewing gains nothing. Give it a CA that lasts longer before then")},
	engine.CACannotSign:  {"The CA cannot sign", saying("ca_cert_pem: {error}. The apply fails if it has to issue a certificate")},
	engine.SigningFailed: {say: saying("nothing was written, since no certificate could be issued from ca_cert_pem: {error}")},
	engine.CertManagerOwns: {"cert-manager also manages the Secret", saying("{object} belongs to the Certificate {first}, which will overwrite it. " +
		"Delete that Certificate with --cascade=orphan, then remove the annotation {entry}")},
	engine.SecretHasOwner: {summaryAdopted, saying("{object} is owned by {other}. Its controller may overwrite it, and it is deleted with that owner. " +
		"Turn that controller's certificates off, then remove the Secret's ownerReferences")},
	engine.SecretHasCAKey: {summaryAdopted, saying("{object} has a {entry}, so its server may manage it, and would then make a new CA once we renew the leaf. " +
		"Turn the server's own rotation off before the first renewal, then delete {entry}")},
	engine.SecretHasCopy: {summaryAdopted, saying("{object} has another copy of the pair in {names}, which is not renewed. " +
		"If the pods read that, name it in secret_keys, as cert or combined")},
	engine.RenewalDropsNames: {summaryRenewal, saying("The adopted certificate in {object} is also for {names}, and its renewal will not be. " +
		"If anything calls those, add them to dns_names, ip_addresses or other_services")},
	engine.RenewalChangesKey: {summaryRenewal, saying("The adopted key in {object} is {first}, and its renewal will be {second}. " +
		"If the server needs the former, set key_algorithm")},
	engine.CombinedAltered: {say: saying("{object} does not hold the key and the chain in {entry}")},
	engine.LeafRenews:      {"A certificate gets a new leaf", saying("The certificate in {object} is replaced, because {causes}. Its workloads restart once")},
	engine.LeafStages:      {"A rotation is staged", saying("The certificate in {object} needs a new leaf, and this apply only prepares caBundle for it: {causes}")},
	engine.LeafKeyAbsent: {"The Secret has no pair of ours yet: another apply is needed", func(f finding) string {
		return saying("The key of the certificate in {object} is lost, and no new leaf was written")(f) + prefixed(": ", fill("{causes}", f)) + ". Apply again"
	}},
	engine.LeafKeyNeeded: {say: saying(`the key is no longer in {object}, so it cannot come back into state. Nothing was written. Apply with key_storage = "secret" until the plan is empty, and switch then`)},
	engine.CAKeyNotFound: {say: saying("ca_secret: no key in {object} matches the CA {certs} of ca_cert_pem. Nothing was written. " +
		"Name that CA's own Secret or, if it has been rotated, give the new CA as ca_cert_pem")},
	engine.CASecretMissing: {say: func(f finding) string {
		if f.Err != nil {
			return saying("ca_secret: nothing was written, since the CA's key could not be read: {error}")(f)
		}
		return saying("ca_secret: {object} does not exist. Nothing was written. Check its name, or apply the resource that keeps the CA there first")(f)
	}},
	engine.ClockIsAhead: {say: saying("this machine's clock is {limit} ahead of the API server's, which shows {at}, so a new certificate would not be valid there yet. " +
		"Nothing was written. Set the clock right, and apply again")},
	engine.RepairWaits: {"The Secret's repair waits: another apply is needed",
		saying("the pair in service is left in {object} until the bundle has gone first: {causes}. Apply again")},
	engine.WaitedTooLong: {"The new certificate cannot go into service", saying("{object} has been left as it is for three applies, so that the webhook keeps working: {causes}. " +
		"Make that caller a target of a webhooktls_ca_bundle with this certificate's ca_bundle_pem, keep the name that it calls, or remove the caller. Then apply again")},
	engine.CallersUnchecked: {"Callers were not checked", saying("The new chain in {object} lacks a name or a bridge that the old one had, and the right to {permission} is missing, " +
		"so nothing shows that no caller needed it. Grant that right to have it checked")},
	engine.ReloadOwed: {"Pods are restarted to be safe", saying("pods must load the pair in {object} again: {causes}")},
	engine.SecretTypeFixed: {"The Secret's type cannot change", saying("secret_keys: other names for cert or key need an Opaque Secret, " +
		"and {object} has the type kubernetes.io/tls. Change secret_name too, or keep the names")},
	engine.SecretLeft: {"The old Secret stays", saying("{object} is no longer renewed, but pods may still mount it. Point them at {other}, then delete it")},
	engine.KeysLeft: {"The Secret's old keys stay",
		saying("The earlier keys of {object} are no longer renewed, but pods may still read them. Point them at the new ones, then remove the old")},
	engine.SecretPutBack: {"The Secret was put back",
		saying("{object} was missing, and has the same pair again. No pod was restarted, since none serves another")},

	engine.BundleFirst:       {say: saying("the new chain does not verify under the old bundle, so callers must trust the new CA first")},
	engine.CallerWouldRefuse: {say: saying("{place} accepts the old leaf and would refuse the new one")},
	engine.CallerNeedsName:   {say: saying("{place} calls {host}, which the new leaf is not for; keep that name in dns_names or ip_addresses until nothing calls it")},
	engine.CallersUnseen:     {say: saying("the right to {permission} is missing, so there is no telling whether callers trust the new CA; grant it")},
	engine.PodsUnseen:        {say: saying("the right to {permission} is missing, so there is no telling what they serve; grant it")},
	engine.PodIsOld:          {say: saying("{object} is from before the leaf was replaced, and may still serve the old one; restart it{unasked}")},
	engine.PodOnOldSecret:    {say: saying("{object} still mounts the earlier {other}; point it at {first}")},
	engine.PodsMayBeForeign:  {say: saying("{object} has held another certificate, which pods may have loaded")},
}
