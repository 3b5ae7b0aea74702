package report

import (
	"errors"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube/rest"
)

// CannotCheck is [Explain] for the check command, which has flags and a kubeconfig but no provider block.
func CannotCheck(err error) Finding {
	if failure, ok := errors.AsType[*rest.ConnectionError](err); ok {
		return say("cannot-check", "%v. Choose a cluster with --kubeconfig, KUBECONFIG or --context, as for kubectl",
			failure)
	}
	failure, ok := errors.AsType[*rest.Error](err)
	if !ok {
		return say("cannot-check", "%v", err)
	}
	return say("cannot-check", "cannot check the cluster at %s: %s", failure.Route.Host, explainToCommand(failure))
}

func explainToCommand(e *rest.Error) string {
	switch e.Reason {
	case rest.TimedOut:
		if e.Route.Plugin {
			return "it did not answer in time. If the kubeconfig's exec plugin waits for a login, log in first " +
				"or raise --connect-timeout"
		}
		return "it did not answer in time. Check the network and the API server's health, or raise --connect-timeout"
	case rest.Unreachable:
		return e.Err.Error() + ". Check the network, and that the API server is up"
	case rest.PluginFailed:
		return e.Err.Error() + ". Run the kubeconfig's exec command by hand to see why"
	case rest.Unauthorized:
		return e.Status() + ". The kubeconfig's credentials are wrong or have expired, so log in again"
	case rest.NotAPIServer:
		return e.Status() + ", which is not from an API server. Check the kubeconfig's server, and any gateway before it"
	}
	if e.Code == 0 {
		return e.Err.Error() + ". Check the kubeconfig's cluster and user"
	}
	return e.Error() + ". Check the API server's health, then try again"
}
