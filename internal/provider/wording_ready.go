package provider

import (
	"errors"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/engine"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube/rest"
)

var readyWordings = map[engine.Code]wording{
	engine.NeverReady: {"The webhook is not ready", saying("after {limit}, {causes}. Mend that or raise timeouts, then apply again")},
	engine.ReadinessHidden: {say: saying("there is no telling whether {object} is ready without the permission to {permission}. " +
		"Grant it, as the discovery roles in the RBAC guide do")},
	engine.ReadinessUnproven: {"The webhook's certificate was not seen",
		saying("{object} counts as ready, though what its pods serve is not known: {causes}. Set dry_run_manifest to have the API server try it")},
	engine.ServiceHasNoPods:   {say: saying("{object} has no selector")},
	engine.CallersUnlisted:    {say: saying("a caller may be hidden, for want of the permission to {permission}")},
	engine.PodHasTrouble:      {say: saying("{object} reports {first}")},
	engine.PodIsSilent:        {say: saying("{object} is ready, but does not answer a TLS handshake ({error})")},
	engine.DryRunKindUnserved: {say: saying("the cluster serves no kind {first} in {second}, which dry_run_manifest names")},
	engine.DryRunRefused:      {say: func(f finding) string { return "dry_run_manifest is not admitted: " + dryRunFailure(f.Err) }},
	engine.DryRunHopeless: {"The dry run is refused", func(f finding) string {
		return "dry_run_manifest is refused, and not by a webhook: " + errorText(f.Err)
	}},
}

// dryRunFailure leaves out a failed write's next step, such as to exempt the object, which would defeat a dry run.
func dryRunFailure(err error) string {
	failure, ok := errors.AsType[*rest.Error](err)
	if !ok {
		return errorText(err)
	}
	if failure.Withheld {
		return failure.Error() + serverDetail(failure)
	}
	return failure.Error()
}
