package provider

import "github.com/webhooktls/terraform-provider-webhooktls/internal/engine"

var podWordings = map[engine.Code]wording{
	engine.PodServesUnderCA:      {say: saying("{object} still serves {leaf}, which needs it; restart that pod, or wait until it reloads")},
	engine.PodIsStarting:         {say: saying("{object} is still starting, so it cannot be asked what it has loaded")},
	engine.PodLoadedOther:        {say: saying("{object} has loaded another certificate, {leaf}")},
	engine.PodMayHaveLoadedOther: {say: saying("the Secret was rewritten, emptied or deleted, and {object} may have loaded another pair meanwhile{unasked}")},
	engine.PodLoadedOtherCAs:     {say: saying("{object} started while {entry} held someone else's CAs")},
	engine.PodServesOther: {"A pod serves another certificate",
		saying("{object} serves {leaf}, and not the certificate in {other}. That stops working at {end}: {causes}")},
	engine.PodServesUnusable: {say: saying("{object} serves {leaf}, which no caller can accept ({error}): {causes}")},
	engine.RestartHelps:      {say: saying("restart the pod, unless it is about to reload")},
	engine.RestartDoesNotHelp: {say: saying("restarting does not help, since the new pods serve it too. " +
		"Check which file the server reads, and that secret_keys names it")},
	engine.PodMountsOthers: {say: func(f finding) string {
		return saying("the pod does not mount {other}")(f) + prefixed(", but ", fill("{names}", f)) + ". Check secret_name, or point the pods at that Secret"
	}},
	engine.PodMayServeExpired: {say: saying("{object} may still serve an earlier leaf, which expired at {at}; restart it{unasked}")},
	engine.PodWouldLoadCA:     {say: saying("{object} mounts {other}, whose certificate {leaf} needs it")},
	engine.PodIsUnknown:       {say: saying("there is no telling what {object} serves: {causes}")},
	engine.PodLeafEndsSoon:    {say: saying("{object} serves {leaf}, not the Secret's certificate, and that expires at {end}, within min_remaining")},

	engine.CallerRefusesPod: {say: saying("{place} refuses the certificate {leaf} that {other} serves ({error})")},
	engine.CallerLivesOnBridge: {"A caller will stop working", saying("{place} does not trust the present CA, and accepts the certificate only until {at}, " +
		"through its bridge. Make it a target of a webhooktls_ca_bundle before then")},
	engine.CallerLostBridge: {say: saying("{place} does not trust the present CA, and the bridge to it has ended; make it a target of a webhooktls_ca_bundle")},

	engine.ProbingOff:          {say: saying("probe_pods is false")},
	engine.ProbeRefused:        {say: saying("asking it needs the right to {permission}")},
	engine.ProbeFailed:         {say: saying("a port-forward to it failed ({error})")},
	engine.PodNotRunning:       {say: saying("it does not run, so it cannot be asked")},
	engine.PodNotSampled:       {say: saying("it was not among the pods that were asked")},
	engine.PodNotBehindService: {say: saying("it serves no port of the Service, so it cannot be asked")},
}
