package engine

import (
	"context"
	"errors"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/clock"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/observe"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/report"
)

// Engine applies the rules to one cluster. It is safe for concurrent use.
type Engine struct {
	Clock clock.Clock
	// Cluster is nil for work that needs none, and in a refresh while the cluster is not known.
	Cluster Cluster
	// Probe is set if pods may be asked what they serve.
	Probe bool
	// Watcher, if set, carries on for bundles that keep watching.
	Watcher *Watcher
	// Progress, if set, hears what an apply is doing or waiting for.
	Progress func(context.Context, report.Finding)
}

// Cluster is what the engine needs of Kubernetes beside a snapshot. [kube.Client] documents the methods.
type Cluster interface {
	// Snapshot is a view in which no read is older than this call. A refresh writes nothing,
	// so all of its resources share one. An apply takes a new one before each decision.
	Snapshot() observe.Snapshot
	RetryOnConflict(ctx context.Context, step func() error) error
	GuessTime() time.Time
	Secrets
	Targets
	Policies
	Workloads
}

// Secrets writes the Secrets of CAs and certificates.
type Secrets interface {
	WriteSecret(ctx context.Context, ref kube.Ref, live *kube.Secret, want kube.SecretFields) (*kube.Secret, error)
	DeleteSecret(ctx context.Context, live *kube.Secret) error
	CreateNamespace(ctx context.Context, name string, labels map[string]string) error
	SomePods(ctx context.Context, namespace string) (found []kube.Pod, all bool, err error)
}

// Targets writes the objects that hold a bundle.
type Targets interface {
	WriteBundles(ctx context.Context, match kube.Match, bundles map[string][]byte, owner string) (metav1.ObjectMeta, error)
	TakeOver(ctx context.Context, store kube.Holder, owner string) error
	DeleteStore(ctx context.Context, store kube.Holder) error
	WatchHolders(ctx context.Context, kind *kube.HolderKind, namespace, name string, deliver func(kube.HolderEvent)) error
	LacksNamespace(ctx context.Context, name string) bool
}

// Policies keeps the admission policy of a Service.
type Policies interface {
	Policy(ctx context.Context, service kube.Ref) (kube.Policy, error)
	CheckPolicy(ctx context.Context, want kube.PolicySpec) error
	WritePolicy(ctx context.Context, live kube.Policy, want kube.PolicySpec) error
	PolicyInEffect(ctx context.Context, want kube.PolicySpec) (bool, error)
	DeletePolicy(ctx context.Context, service kube.Ref, owner string) (left bool, err error)
}

// Workloads restarts workloads, and follows their rollouts.
type Workloads interface {
	Restart(ctx context.Context, w kube.Workload, stamp string) error
	Reread(ctx context.Context, w kube.Workload) (*kube.Workload, error)
	RereadTogether(ctx context.Context, w kube.Workload) (*kube.Workload, error)
	Obstacle(ctx context.Context, w kube.Workload) kube.Obstacle
}

// Live is the [Cluster] behind a real API server.
type Live struct{ *kube.Client }

// Snapshot implements [Cluster].
func (l Live) Snapshot() observe.Snapshot { return l.Client.Snapshot() }

// Observer looks at a snapshot with the engine's settings.
func (e Engine) Observer(snap observe.Snapshot) observe.Observer {
	return observe.Observer{Snapshot: snap, Clock: e.Clock, Probe: e.Probe}
}

// Look returns an observer of the cluster as it is now.
func (e Engine) Look() observe.Observer { return e.Observer(e.Cluster.Snapshot()) }

func (e Engine) tell(ctx context.Context, progress report.Finding) {
	if e.Progress != nil {
		e.Progress(ctx, progress)
	}
}

// waitError says why a wait for missing objects ended. Any other error passes through.
func waitError(err error, missing []report.Finding, limit time.Duration) error {
	switch {
	case errors.Is(err, context.Canceled):
		return report.Interrupted().Err()
	case errors.Is(err, context.DeadlineExceeded) && len(missing) > 0:
		return report.StillMissing(limit, missing).Err()
	}
	return err
}

// clusterUnknown is the report of a refresh that has no cluster to look at.
func clusterUnknown() report.Report {
	return report.Report{Pending: []report.Finding{report.ClusterUnknown()}}
}
