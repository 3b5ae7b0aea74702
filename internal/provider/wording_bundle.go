package provider

import (
	"slices"
	"strings"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/engine"
)

const (
	summaryRival  = "Something else writes the CA bundle"
	summaryTarget = "A target needs attention"
)

var bundleWordings = map[engine.Code]wording{
	engine.BundleEmpty:      {say: saying("{place} has no CA bundle")},
	engine.BundleLacksCA:    {say: saying("{place} has a CA bundle that lacks {certs}")},
	engine.BundleHasExtraCA: {say: saying("{place} has an extra CA in its bundle: {certs}")},
	engine.BundleHasJunk:    {say: saying("{place} has junk in its CA bundle")},
	engine.PinDeparted:      {say: saying("{place} departs from its pin in {names}")},
	engine.ExtraCAKept: {"A CA stays in the bundle until the next apply",
		saying("{place} also trusts {certs}, which pods may still serve under. Apply again once they have restarted, to remove it")},
	engine.ExtraCANeeded: {"A CA stays in the bundle while pods need it",
		saying("{place} also trusts {certs}, which is not in ca_bundle_pem: {causes}. To remove it all the same, set exclusive = true")},
	engine.ConsumersMayBeStale: {say: saying("pods may have loaded other CAs from {object}, so the revision moves")},
	engine.NothingMatches:      {say: nothingMatches},
	engine.NamespaceMissing:    {say: saying("the namespace of {object} does not exist")},
	engine.EntryMissing:        {say: saying("{object} has no webhook named {entry}")},
	engine.TargetCallsNothing:  {say: saying("{object} calls no webhook or Service, so it takes no caBundle")},
	engine.TargetCallsOthers:   {say: func(f finding) string { return f.Object.String() + " has no chosen entry that calls " + called(f) }},
	engine.TargetUnverified: {summaryTarget,
		saying("{object} has insecureSkipTLSVerify: true, and so refuses a caBundle; turn that off in the manifest that owns it")},
	engine.TargetHoldsKey: {say: saying("{place} is a private key, or part of a webhooktls_certificate's own Secret, and is not overwritten; choose another name or key")},
	engine.WatchPatched:   {say: saying("Put the CA bundle in {object}, which had appeared or lost it")},
	engine.WatchGaveUp:    {say: saying("Stopped watching {object}: something else keeps taking the CA bundle out of it")},
	engine.TargetsRefused: {say: saying("{causes}")},
	engine.TargetRerouted: {summaryTarget, saying("{place} called {first} and now calls {second}. " +
		"If that is a mistake, put it back or pin its clientConfig; if not, change triggers to accept it")},
	engine.InjectorWrites: {summaryRival, saying("{object} has the annotation {first}, so an injector overwrites its caBundle. Remove the annotation")},
	engine.RivalWrites: {summaryRival, saying("In {place}, the field manager {names} claims the CA bundle with another value. " +
		"If it still renders that field, even as empty, it will overwrite ours or fail on it: leave the field out of its manifest")},
	engine.StoreShared: {"An object stays", saying("{object} has keys that something else wrote. Delete it when nothing reads it")},
}

func nothingMatches(f finding) string {
	var kinds []string
	for _, target := range f.Targets {
		kinds = append(kinds, target.Kind.String()+withLabels(target.Selector))
	}
	return "nothing matches a " + strings.Join(kinds, " or ") + prefixed(" that calls ", called(f))
}

// called names the Service and the hosts that a bundle is for.
func called(f finding) string {
	destinations := f.Names
	if f.Other.Name != "" {
		// The Service stands for its own names.
		own := func(host string) bool {
			return strings.HasPrefix(host+".", f.Other.Name+"."+f.Other.Namespace+".") || host == f.Other.Name
		}
		destinations = append([]string{f.Other.String()}, slices.DeleteFunc(slices.Clone(f.Names), own)...)
	}
	return strings.Join(destinations, " or ")
}

// prefixed is empty if text is.
func prefixed(prefix, text string) string {
	if text == "" {
		return ""
	}
	return prefix + text
}
