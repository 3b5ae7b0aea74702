// Package observe gathers the observation of a webhook from the cluster. It is the only code that
// lists callers, finds endpoints, asks pods what they serve, and parses a Secret.
//
// It judges nothing and writes nothing. A read that is refused is no error: it goes into the
// observation as hidden. Reads go through a [Snapshot], which only saves requests, so a result never
// depends on what another resource has asked before.
package observe

import (
	"context"
	"slices"
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/clock"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/webhook"
)

// Snapshot reads the cluster as it was at one moment, or later. [kube.Snapshot] documents the methods.
type Snapshot interface {
	Secret(ctx context.Context, ref kube.Ref) (*kube.Secret, error)
	Holder(ctx context.Context, kind *kube.HolderKind, namespace, name string) (*kube.Holder, error)
	Holders(ctx context.Context, kind *kube.HolderKind, namespace, selector string) ([]kube.Holder, error)
	Service(ctx context.Context, ref kube.Ref) (*kube.Service, error)
	Pods(ctx context.Context, namespace, selector string) ([]kube.Pod, error)
	StoppingPods(ctx context.Context, namespace string) ([]kube.Pod, error)
	Handshake(ctx context.Context, pod kube.Pod, port int32, serverName string) ([][]byte, error)
	Workloads(ctx context.Context, q kube.WorkloadQuery) (found []kube.Workload, served bool, err error)
	PodsOf(ctx context.Context, w kube.Workload) ([]kube.Pod, error)
	CreatedAt(ctx context.Context, namespace string, use kube.Use) (time.Time, error)
}

// Observer looks at one snapshot.
type Observer struct {
	Snapshot Snapshot
	Clock    clock.Clock
	// Probe is set if pods may be asked what they serve.
	Probe bool
}

// Query says which webhook to observe.
type Query struct {
	// Services are those that the webhook's certificate is for, its own first.
	Services []kube.Ref
	// Hosts are further names by which it is called.
	Hosts []string
	// Secret is the webhook's. If it has no name, FindSecret looks for it among those that the pods mount.
	Secret     webhook.Secret
	FindSecret bool
	// Former are Secrets that held the webhook's pair under an earlier name.
	Former []kube.Ref
	// Callers, unless it is nil, takes the place of a search for the webhook's callers.
	Callers []webhook.Caller
	Depth   Depth
}

func (q Query) isOwn(service kube.Ref) bool { return len(q.Services) > 0 && q.Services[0] == service }

// Depth is how many pods an observation covers.
type Depth int

const (
	// Sample asks a few of the pods behind each Service.
	Sample Depth = iota
	// Survey asks the same, but lists the whole namespace, so that many webhooks share one listing.
	Survey
	// Thorough asks every pod, and adds those that only mount the Secret. The guard needs this.
	Thorough
)

// maxServices bounds the Services of one certificate whose pods are looked at though nothing calls them.
const maxServices = 16

// look is one observation in the making.
type look struct {
	Observer
	Query
	result *webhook.Observation
	// secrets has the mounted Secrets that have been read.
	secrets map[kube.Ref]webhook.Secret
	// otherURLs are the callers by URL that nothing has shown to be the webhook's yet.
	otherURLs []webhook.Caller
}

// Webhook observes one webhook.
func (o Observer) Webhook(ctx context.Context, q Query) (webhook.Observation, error) {
	l := &look{Observer: o, Query: q, secrets: map[kube.Ref]webhook.Secret{}}
	l.result = &webhook.Observation{Secret: q.Secret, Callers: slices.Clone(q.Callers)}
	steps := []func(context.Context) error{
		l.findCallers, l.findEndpoints, l.findCallersOfPods, l.findSecret, l.findSources, l.addStandIns,
	}
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return webhook.Observation{}, err
		}
	}
	return *l.result, nil
}

// hide notes a refused read in hidden, and returns any other error.
func hide(hidden *webhook.Hidden, part webhook.Part, err error) error {
	permission, refused := kube.Refused(err)
	if !refused {
		return err
	}
	*hidden = append(*hidden, webhook.Refusal{Part: part, Permission: permission, Err: err})
	return nil
}
