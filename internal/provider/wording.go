package provider

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/diag"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/engine"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
)

type finding = engine.Finding

// wording is how one of the engine's codes is put to people.
type wording struct {
	// summary heads a warning. It heads an error too, in place of the operation's.
	summary string
	// say gives the text, without a final full stop.
	say func(finding) string
}

// wordings has a row for every code. It is filled in init, since rows word their causes through it.
var wordings = map[engine.Code]wording{}

func init() {
	for _, table := range []map[engine.Code]wording{
		generalWordings, caWordings, certificateWordings, podWordings, previewWordings,
		bundleWordings, restartWordings, healthWordings, inventoryWordings, readyWordings,
	} {
		maps.Copy(wordings, table)
	}
}

// sentence words a finding.
func sentence(f finding) string { return discreet(wordings[f.Code].say(f)) }

func sentences(findings []finding) []string {
	texts := make([]string, len(findings))
	for i, f := range findings {
		texts[i] = sentence(f)
	}
	return texts
}

// saying makes a wording's text from a template. Each {name} stands for one of the placeholders.
func saying(template string) func(finding) string {
	return func(f finding) string {
		// One pass, so that braces in a user's text stay text.
		return placeholder.ReplaceAllStringFunc(template, func(name string) string { return fill(name, f) })
	}
}

var placeholder = regexp.MustCompile(`\{\w+\}`)

func fill(name string, f finding) string {
	switch name {
	case "{object}":
		return f.Object.String()
	case "{entry}":
		return f.Entry
	case "{place}":
		return place(f)
	case "{other}":
		return f.Other.String()
	case "{host}":
		return f.Host
	case "{names}":
		return strings.Join(f.Names, ", ")
	case "{first}":
		return f.Names[0]
	case "{second}":
		return f.Names[1]
	case "{permission}":
		return f.Permission.String()
	case "{at}":
		return pki.Timestamp(f.At)
	case "{limit}":
		return f.Limit.String()
	case "{certs}":
		return f.Certs.String()
	case "{for}":
		return pki.NamesOf(f.Certs[0])
	case "{end}":
		return pki.Timestamp(f.Certs[0].NotAfter)
	case "{fingerprint}":
		return pki.Fingerprint(f.Certs[0])
	case "{causes}":
		return strings.Join(sentences(f.Causes), "; ")
	case "{unasked}":
		return prefixed(". This rests on its age alone: ", fill("{causes}", f))
	case "{leaf}":
		return f.Certs[:min(1, len(f.Certs))].String()
	case "{error}":
		return errorText(f.Err)
	}
	panic("no such placeholder: " + name)
}

// place names an object, with its webhook entry or key if the finding has one.
func place(f finding) string {
	switch {
	case f.Entry == "":
		return f.Object.String()
	case f.Object.Kind == "ConfigMap" || f.Object.Kind == "Secret":
		return fmt.Sprintf("%s (key %s)", f.Object, f.Entry)
	}
	return fmt.Sprintf("%s (webhook %s)", f.Object, f.Entry)
}

// errorText words the engine's errors and the transport's.
func errorText(err error) string {
	if err == nil {
		return "no answer"
	}
	if failure, ok := errors.AsType[*engine.Error](err); ok {
		return sentence(failure.Finding)
	}
	return explain(err)
}

// tell passes on a report's warnings and the operation's error. It reports whether there is a result to store.
func tell(diags *diag.Diagnostics, summary string, report engine.Report, err error) bool {
	if warn(diags, report.Warnings); report.Failure.Found() {
		failed(diags, summary, &engine.Error{Finding: report.Failure})
	}
	return !failed(diags, summary, err)
}

// warn gives one warning for each summary, since Terraform shows only one of those that share it.
func warn(diags *diag.Diagnostics, findings []finding) {
	texts := map[string][]string{}
	for _, f := range findings {
		summary := cmp.Or(wordings[f.Code].summary, "The webhook needs attention")
		texts[summary] = append(texts[summary], sentence(f)+".")
	}
	for _, summary := range slices.Sorted(maps.Keys(texts)) {
		diags.AddWarning(summary, strings.Join(slices.Compact(slices.Sorted(slices.Values(texts[summary]))), "\n"))
	}
}

// failed reports err, if there is one: each on its own, if it joins several.
func failed(diags *diag.Diagnostics, summary string, err error) bool {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, each := range joined.Unwrap() {
			failed(diags, summary, each)
		}
		return true
	}
	if failure, ok := errors.AsType[*engine.Error](err); ok {
		summary = saying(cmp.Or(wordings[failure.Code].summary, summary))(failure.Finding)
	}
	if err != nil {
		diags.AddError(summary, errorText(err)+".")
	}
	return err != nil
}

var generalWordings = map[engine.Code]wording{
	engine.ClusterUnknown: {say: saying("the cluster is not known until apply")},
	engine.Interrupted:    {say: saying("interrupted; apply again to finish")},
	engine.Waiting:        {say: saying("Waiting: {causes}")},
	engine.StillMissing:   {say: saying("after {limit}, {causes}. Check the names, create what is missing, raise timeouts, or set allow_missing = true")},
	engine.ObjectMissing:  {say: saying("{object} does not exist")},
	engine.StateIsNewer: {"State is from a newer provider",
		saying("This resource's private state has version {first}, and this build reads up to {second}. Upgrade the provider")},
	engine.StateIsDamaged: {"State is damaged", saying("This resource's state cannot be read ({error}). " +
		"Restore an earlier state, or remove the resource with `terraform state rm` and apply, which adopts what is in the cluster")},
	engine.SecretMissing: {say: saying("{object} is missing")},
	engine.KeyLeftState: {"A key leaves state, but not its history", saying("The key in {object} is no longer stored in state. " +
		"Earlier versions of the state, and their backups, still hold it: change rotation_triggers to replace it")},
	engine.ImportPending:  {say: saying("{object} is imported, and the next apply adopts it")},
	engine.ImportNotFound: {say: saying("{object} does not exist. Check the id, which is NAMESPACE/SECRET")},
	engine.ImportOfAnother: {say: saying("{object} was imported, and the configuration does not name that Secret. Nothing was written. " +
		"Name it there, or remove this resource with `terraform state rm` and import the right one")},
	engine.Displaced: {say: saying("{object} has been taken over by another webhooktls_certificate, perhaps in another workspace, so this one writes nothing. " +
		"To leave it to the other, remove this resource or give it another secret_name. To take it back, remove the other, then apply with -replace for this one")},
	engine.SecretShared: {"A Secret stays", saying("{object} has keys that something else wrote: {names}. Delete it when nothing reads it")},
	engine.SecretImmutable: {say: saying("{object} is immutable, and its keys {names} would have to change. Nothing was written. " +
		"Choose another secret_name, and point the pods at it: a kubelet does not follow an immutable Secret that is made again under the same name")},
	engine.UnseenRenewal: {"Renewal is due", unseen("has been due for renewal since")},
	engine.UnseenExpiry:  {"Certificate has expired", unseen("expired at")},

	engine.Expired:           {say: saying("it expired at {at}")},
	engine.RenewalDue:        {say: saying("renewal has been due since {at}")},
	engine.CAChanged:         {say: saying("the CA changed")},
	engine.NamesChanged:      {say: saying("its names changed")},
	engine.AlgorithmChanged:  {say: saying("key_algorithm changed")},
	engine.ValidityChanged:   {say: saying("validity changed")},
	engine.TriggersChanged:   {say: saying("rotation_triggers changed")},
	engine.ClientAuthChanged: {say: saying("it does not match client_auth")},
	engine.KeyFormatChanged:  {say: saying("private_key_format changed")},
	engine.KeyLost:           {say: saying("its key lived only in {object}, and is no longer there")},
	engine.ChainTooLong:      {say: saying("bridge is false, and its chain has more than one certificate")},
	engine.AdoptedLacksNames: {say: saying("the adopted certificate is not for {names}")},
}

func unseen(what string) func(finding) string {
	return func(f finding) string {
		subject := "The certificate in {object} "
		if f.Object.Name == "" {
			subject = "The CA {certs} "
		}
		return saying(subject + what + " {at}, and this plan does not renew it, because it was made before then or with -refresh=false. Plan again, with refresh")(f)
	}
}
