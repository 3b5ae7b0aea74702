package engine

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
)

// Engine applies the rules to one cluster. It is safe for concurrent use.
type Engine struct {
	Clock Clock
	// Cluster is nil for work that needs none, and in a refresh while the cluster is not known.
	Cluster Cluster
	// Probe is set if pods may be asked what they serve.
	Probe bool
	// Watcher, if set, carries on for bundles that keep watching.
	Watcher *Watcher
	// Progress, if set, hears what an apply is doing or waiting for.
	Progress func(context.Context, Finding)
}

// Clock is this machine's time.
type Clock interface {
	Now() time.Time
	// Sleep returns early, with ctx's error, if ctx ends.
	Sleep(ctx context.Context, d time.Duration) error
}

// Cluster is all that the engine asks of Kubernetes. [kube.Client] documents the methods.
type Cluster interface {
	Secrets
	Holders
	Workloads
	// Snapshot is a view in which no listing is older than this call.
	Snapshot() Snapshot
	RetryOnConflict(ctx context.Context, step func() error) error
	GuessTime() time.Time
	SomePods(ctx context.Context, namespace string) (found []kube.Pod, all bool, err error)
}

// Secrets reads and writes single Secrets.
type Secrets interface {
	Secret(ctx context.Context, ref kube.Ref) (*kube.Secret, error)
	WriteSecret(ctx context.Context, ref kube.Ref, live *kube.Secret, want kube.SecretFields) (*kube.Secret, error)
	CreateNamespace(ctx context.Context, name string, labels map[string]string) error
	DeleteSecret(ctx context.Context, live *kube.Secret) error
}

// Holders reads and writes single objects that hold a bundle.
type Holders interface {
	Holder(ctx context.Context, kind *kube.HolderKind, namespace, name string) (*kube.Holder, error)
	WriteBundles(ctx context.Context, match kube.Match, bundles map[string][]byte, owner string) (metav1.ObjectMeta, error)
	TakeOver(ctx context.Context, store kube.Holder, owner string) error
	DeleteStore(ctx context.Context, store kube.Holder) error
	WatchHolders(ctx context.Context, kind *kube.HolderKind, namespace, name string, deliver func(kube.HolderEvent)) error
	LacksNamespace(ctx context.Context, name string) bool
}

// Workloads restarts and follows single workloads.
type Workloads interface {
	Restart(ctx context.Context, w kube.Workload, stamp string) error
	Reread(ctx context.Context, w kube.Workload) (*kube.Workload, error)
	FollowWorkload(ctx context.Context, w kube.Workload, crowded bool) kube.NextWorkload
	Obstacle(ctx context.Context, w kube.Workload) kube.Obstacle
	Answers(w kube.Workload) []kube.Answer
}

// Snapshot lists objects. A refresh writes nothing, so all of its resources
// share one. An apply takes a new one before each decision.
type Snapshot interface {
	Holders(ctx context.Context, kind *kube.HolderKind, namespace, selector string) ([]kube.Holder, error)
	FollowCallers(ctx context.Context, kind *kube.HolderKind, selector string) (holders []kube.Holder, listed bool, err error)
	Workloads(ctx context.Context, q kube.WorkloadQuery) (found []kube.Workload, served bool, err error)
	Pods(ctx context.Context, namespace, selector string) ([]kube.Pod, error)
	PodsOf(ctx context.Context, w kube.Workload) ([]kube.Pod, error)
	Service(ctx context.Context, ref kube.Ref) (*kube.Service, error)
	CreatedAt(ctx context.Context, namespace string, use kube.Use) (time.Time, error)
	Handshake(ctx context.Context, pod kube.Pod, port int32, serverName string) ([][]byte, error)
}

// Live is the [Cluster] behind a real API server.
type Live struct{ *kube.Client }

// Snapshot implements [Cluster].
func (l Live) Snapshot() Snapshot { return l.Client.Snapshot() }

// SystemClock is the real [Clock].
type SystemClock struct{}

// Now implements [Clock].
func (SystemClock) Now() time.Time { return time.Now() }

// Sleep implements [Clock].
func (SystemClock) Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}

func (e Engine) tell(ctx context.Context, findings ...Finding) {
	for _, f := range findings {
		if e.Progress != nil {
			e.Progress(ctx, f)
		}
	}
}

// poll calls check until it reports done or fails, or until ctx ends.
func (e Engine) poll(ctx context.Context, check func() (done bool, err error)) error {
	for start := e.Clock.Now(); ; {
		if done, err := check(); done || err != nil {
			return err
		}
		// Quick at first, for small rollouts, and gentle on long ones.
		pause := min(100*time.Millisecond+e.Clock.Now().Sub(start)/10, 2*time.Second)
		if err := e.Clock.Sleep(ctx, pause); err != nil {
			return err
		}
	}
}
