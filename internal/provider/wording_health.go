package provider

import "github.com/webhooktls/terraform-provider-webhooktls/internal/engine"

var healthWordings = map[engine.Code]wording{
	engine.PairUnloadable:  {say: saying("in {first} and {second} of {object}, {error}")},
	engine.LeafForOthers:   {say: saying("the certificate in {object} is not for {host}, but for {for}")},
	engine.LeafExpired:     {say: saying("the certificate in {object} expired at {at}")},
	engine.LeafNotYetValid: {say: saying("the certificate in {object} is not valid until {at}")},
	engine.LeafEndsSoon:    {say: saying("the certificate in {object} expires at {at}, within min_remaining")},
	engine.ServiceMissing:  {say: saying("{object} is missing")},
	engine.ServiceUncalled: {say: saying("nothing calls {object}: no webhook configuration, CustomResourceDefinition or APIService names it")},
	engine.PortMissing:     {say: saying("{place} calls port {first}, which {other} does not have")},
	engine.CallerHasNoCA:   {say: saying("{place} has no CA in its caBundle, so it does not trust the certificate")},
	engine.CallerDistrusts: {say: saying("{place} does not trust the certificate in {other} ({error})")},
	engine.CallerTrustEnds: {say: saying("{place} stops trusting the certificate within min_remaining, when a CA or bridge on its path expires")},
	engine.NoPodReady:      {say: saying("no pod behind {object} is ready")},
	engine.PodPredatesPair: {say: saying("{object} is from before the pair in {other} was written at {at}, and may serve an older one{unasked}")},
}
