package report

import (
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/webhook"
)

// This file words the verdict and the guard of package webhook.

// PlaceOf names a caller.
func PlaceOf(c webhook.Caller) Place { return Place{c.Object, c.Entry} }

func leafOf(chain pki.Certs) pki.Certs { return chain[:min(1, len(chain))] }

// Fault says why a caller is broken. Callers that share a fault of their Service or pods get the same text.
func Fault(v webhook.Verdict) Finding {
	return fault(v).about(culprit(v)).titled("The webhook is broken: " + v.Caller.String())
}

// Alarms has what a plan warns of for one caller: its fault, or a Service that it may not reach.
func Alarms(v webhook.Verdict) []Finding {
	switch {
	case v.Broken():
		return []Finding{Fault(v)}
	case v.Caller.Route == webhook.Headless:
		return []Finding{ServiceIsHeadless(v.Caller.Service)}
	}
	return nil
}

func fault(v webhook.Verdict) Finding {
	c, e := v.Caller, v.Endpoint
	switch v.Reason {
	case webhook.ServiceMissing:
		return say("service-missing", "%s is missing", c.Service)
	case webhook.PortMissing:
		return say("port-missing", "%s calls port %d, which %s does not have", PlaceOf(c), c.Port, c.Service)
	case webhook.NoEndpoint:
		return say("no-pod-ready", "no pod behind %s is ready%s", c.Service,
			prefixed(" for calls, since none has a port named ", c.MissingPort))
	case webhook.BundleEmpty:
		return CallerHasNoCA(c)
	case webhook.EndpointNotTLS:
		return say("pod-not-tls", "%s does not speak TLS on the port that %s leads to (%s)",
			e.Pod.Ref, c.Service, Explain(e.Silence.Err))
	case webhook.EndpointClosed:
		return PodIsSilent(e)
	case webhook.APIServiceUnavailable:
		return say("api-service-unavailable", "%s is not Available (%s)", c.Object, c.Unavailable)
	}
	if !e.Answered() {
		return CallerDistrusts(c, e.Source.Ref, v.Err)
	}
	return say("caller-refuses-pod", "%s refuses the certificate %s that %s serves (%s)",
		PlaceOf(c), leafOf(e.Answer), e.Pod.Ref, Explain(v.Err))
}

func CallerHasNoCA(c webhook.Caller) Finding {
	return say("caller-has-no-ca", "%s has no CA in its caBundle, so it does not trust the certificate", PlaceOf(c)).
		about(c.Object)
}

func CallerDistrusts(c webhook.Caller, secret kube.Ref, err error) Finding {
	return say("caller-distrusts", "%s does not trust the certificate in %s (%s)", PlaceOf(c), secret, Explain(err)).
		about(c.Object)
}

func PodIsSilent(e webhook.Endpoint) Finding {
	return say("pod-is-silent", "%s is ready, but does not answer a TLS handshake (%s)", e.Pod.Ref, Explain(e.Silence.Err))
}

func ServiceIsHeadless(service kube.Ref) Finding {
	return say("service-is-headless", "%s is headless, so the API server can reach it only if it runs with "+
		"--enable-aggregator-routing. Give the Service a cluster IP", service).titled("The webhook may be unreachable")
}

// WhyUnknown says why a verdict is unknown.
func WhyUnknown(v webhook.Verdict) Reason {
	switch route := v.Caller.Route; {
	case v.Reason == webhook.AllClosed:
		return because("pod-is-silent", "%s", PodIsSilent(v.Endpoint))
	case v.Reason == webhook.ChainUnseen:
		return unasked(v.Endpoint)
	case route == webhook.ByURL:
		return because("by-url", "%s calls a URL", PlaceOf(v.Caller))
	case route == webhook.ToAPIServer:
		return because("to-api-server", "%s is the API server itself", v.Caller.Service)
	case route == webhook.Headless:
		return because("service-is-headless", "%s is headless", v.Caller.Service)
	case route == webhook.RouteHidden:
		return because("route-hidden", "%s or its pods may not be read", v.Caller.Service)
	}
	return because("service-has-no-pods", "%s has no selector", v.Caller.Service)
}

// unasked says why a pod presented no chain.
func unasked(e webhook.Endpoint) Reason {
	switch e.Silence.Cause {
	case webhook.ProbingOff:
		return because("probing-off", "probe_pods is false")
	case webhook.Forbidden:
		return because("probe-refused", "asking it needs the permission to %s", e.Silence.Permission)
	case webhook.NotRunning:
		return because("pod-not-running", "it does not run, so it cannot be asked")
	case webhook.NotSampled:
		return because("pod-not-sampled", "it was not among the pods that were asked")
	case webhook.NotBehindService:
		return because("pod-not-behind-service", "it serves no port of the Service, so it cannot be asked")
	}
	return because("probe-failed", "a port-forward to it failed (%s)", Explain(e.Silence.Err))
}

func byAge(e webhook.Endpoint) string {
	return ". This is judged only by the pod's age: " + unasked(e).Text
}

// WouldRefuse says why the guard holds back a new pair or a restart. hidden is the observation's.
func WouldRefuse(call webhook.Call, next webhook.NextChain, hidden webhook.Hidden) Reason {
	c := call.Caller
	switch refusal, _ := hidden.Of(webhook.Configurations); {
	case c.Assumed:
		return because("callers-unseen", "the permission to %s is missing, so it is unknown whether callers "+
			"trust the new CA; grant it", refusal.Permission)
	case !next.IsFor(c.Host()):
		return because("caller-needs-name", "%s calls %s, which the new certificate is not for; keep that name "+
			"in other_services, dns_names or ip_addresses until nothing calls it", PlaceOf(c), c.Host())
	}
	return because("caller-would-refuse", "%s accepts the old certificate and would refuse the new one", PlaceOf(c))
}

// NeedsCA says why the guard keeps a CA in a bundle.
func NeedsCA(call webhook.Call, hidden webhook.Hidden) Reason {
	e := call.Endpoint
	switch call.Evidence {
	case webhook.Asked:
		return because("pod-serves-under-ca", "%s still serves %s, which needs it; restart that pod, or wait until "+
			"it reloads", e.Pod.Ref, leafOf(call.Chain))
	case webhook.InSecret:
		if e.Pod.Name == "" {
			return because("secret-needs-ca", "the certificate %s in %s needs it", leafOf(call.Chain), e.Source.Ref)
		}
		return because("pod-would-load-ca", "%s mounts %s, whose certificate %s needs it",
			e.Pod.Ref, e.Source.Ref, leafOf(call.Chain))
	case webhook.Starting:
		return because("pod-is-starting", "%s is still starting, so it cannot be asked what it has loaded", e.Pod.Ref)
	case webhook.NoSource:
		return because("pod-is-unknown", "it is unknown what %s serves: %s", e.Pod.Ref, unasked(e))
	case webhook.PodsHidden:
		return PodsUnseen(hidden)
	case webhook.UnknownServer:
		return because("server-is-unknown", "it calls %s, and the server there may be someone else's", call.Caller.URL)
	}
	return because("pod-is-old", "%s was created before the certificate was replaced, and may still serve the "+
		"old one; restart it%s", e.Pod.Ref, byAge(e))
}

func PodsUnseen(hidden webhook.Hidden) Reason {
	refusal, _ := hidden.Of(webhook.Pods, webhook.Services)
	return because("pods-unseen", "the permission to %s is missing, so it is unknown what they serve; grant it",
		refusal.Permission)
}

func PodOnOldSecret(pod, old, next kube.Ref) Reason {
	return because("pod-on-old-secret", "%s still mounts the earlier %s; point it at %s", pod, old, next.Name)
}

func PodsMayBeForeign(secret kube.Ref) Reason {
	return because("pods-may-be-foreign", "%s has held another certificate, which pods may have loaded", secret)
}

func PodLoadedOther(e webhook.Endpoint) Reason {
	return because("pod-loaded-other", "%s has loaded another certificate, %s", e.Pod.Ref, leafOf(e.Answer))
}

func PodMayHaveLoadedOther(e webhook.Endpoint) Reason {
	return because("pod-may-have-loaded-other", "the Secret was rewritten, emptied or deleted, and %s may have "+
		"loaded another certificate meanwhile%s", e.Pod.Ref, byAge(e))
}

func PodLoadedOtherCAs(pod kube.Ref, key string) Reason {
	return because("pod-loaded-other-cas", "%s started while %s held someone else's CAs", pod, key)
}

// What to do about a pod that serves another certificate than its Secret's.
var (
	RestartHelps       = because("restart-helps", "restart the pod, unless it is about to reload")
	RestartDoesNotHelp = because("restart-does-not-help", "restarting does not help, since the new pods serve it too. "+
		"Check which file the server reads, and that secret_keys names it")
)

func PodMountsOthers(secret kube.Ref, others []string) Reason {
	return because("pod-mounts-others", "the pod does not mount %s%s. Check secret_name, or point the pods at that Secret",
		secret, prefixed(", but ", listed(others)))
}

func PodServesOther(e webhook.Endpoint, secret kube.Ref, remedy Reason) Finding {
	return say("pod-serves-other", "%s serves %s, and not the certificate in %s. That stops working at %s: %s",
		e.Pod.Ref, leafOf(e.Answer), secret, pki.Timestamp(e.Answer[0].NotAfter), remedy).
		titled("A pod serves another certificate")
}

func PodServesUnusable(e webhook.Endpoint, err error, remedy Reason) Finding {
	return say("pod-serves-unusable", "%s serves %s, which no caller can accept (%s): %s",
		e.Pod.Ref, leafOf(e.Answer), Explain(err), remedy)
}

func PodMayServeExpired(e webhook.Endpoint, end time.Time) Finding {
	return say("pod-may-serve-expired", "%s may still serve an earlier certificate, which expired at %s; "+
		"restart it%s", e.Pod.Ref, pki.Timestamp(end), byAge(e))
}

func CallerLivesOnBridge(c webhook.Caller, until time.Time) Finding {
	return say("caller-lives-on-bridge", "%s does not trust the present CA, and accepts the certificate only "+
		"until %s, when the previous CA's signature ends. Make it a target of a webhooktls_ca_bundle before then",
		PlaceOf(c), pki.Timestamp(until)).titled("A caller will stop working")
}

func CallerLostBridge(c webhook.Caller) Finding {
	return say("caller-lost-bridge", "%s does not trust the present CA, and the previous CA's signature has "+
		"ended; make it a target of a webhooktls_ca_bundle", PlaceOf(c))
}
