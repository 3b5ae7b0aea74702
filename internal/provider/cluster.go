package provider

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-log/tflog"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/clock"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/engine"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/observe"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/report"
)

var errClusterUnknown = errors.New("the provider block has a value that is not known yet; apply what it " +
	"depends on first")

// previewLimit bounds what a cluster that does not answer costs a plan.
const previewLimit = 10 * time.Second

// run is what all resources share during one plan or one apply.
type run struct {
	clock   clock.Clock
	probe   bool
	watcher *engine.Watcher
	// connect is nil while any value of the provider block is unknown.
	connect func() (engine.Cluster, error)
	// client is set once connect has succeeded.
	client *kube.Client

	mu sync.Mutex
	// refresh is the snapshot that all Reads share. An apply makes no Read, and so has none.
	refresh observe.Snapshot
	// preview is the one that all previews share.
	preview observe.Snapshot
	// previewsOver is set once the cluster has failed a preview.
	previewsOver bool
	// applying is set by the first create or update.
	applying atomic.Bool
}

// connectLazily waits for the first use, since a CA alone needs no cluster.
func (r *run) connectLazily(connection kube.Connection, userAgent string, retryTimeout time.Duration) {
	r.connect = sync.OnceValues(func() (engine.Cluster, error) {
		client, err := kube.NewClient(connection, userAgent, retryTimeout)
		if err != nil {
			return nil, err
		}
		client.OnRetry(func(ctx context.Context, fault error) { tflog.Warn(ctx, "Retrying: "+report.Explain(fault)) })
		r.client = client
		return engine.Live{Client: client}, nil
	})
}

// offline is the engine for work that needs no cluster.
func (r *run) offline() engine.Engine {
	return engine.Engine{Clock: r.clock, Probe: r.probe, Watcher: r.watcher,
		Progress: func(ctx context.Context, f report.Finding) { tflog.Info(ctx, f.Text) }}
}

// look is one of the engine's previews, with its last argument left open.
type look[Spec any] func(engine.Engine, context.Context, observe.Snapshot, Spec) ([]report.Finding, error)

// preview looks at the cluster for the plan of a create or a destroy. It reports false if it could not.
// Terraform plans each change again as it applies it, and a preview would then only repeat itself.
func preview[Spec any](ctx context.Context, r *run, look look[Spec], spec Spec, diags *diag.Diagnostics) bool {
	if r.applying.Load() || diags.HasError() {
		return false
	}
	var unreachable diag.Diagnostics
	e := r.online(&unreachable)
	r.mu.Lock()
	if r.previewsOver = r.previewsOver || unreachable.HasError(); r.preview == nil && !r.previewsOver {
		if r.preview = r.refresh; r.preview == nil {
			r.preview = e.Cluster.Snapshot()
		}
	}
	over, snap := r.previewsOver, r.preview
	r.mu.Unlock()
	if over {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, previewLimit)
	defer cancel()
	warnings, err := look(e, ctx, snap, spec)
	warn(diags, warnings)
	if _, refused := kube.MissingPermission(err); err != nil && !refused {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.previewsOver = true
	}
	return err == nil
}

// writing is the engine for a create or an update. It connects only where that is needed.
func (r *run) writing(needsCluster bool, diags *diag.Diagnostics) engine.Engine {
	r.applying.Store(true)
	return r.onlineIf(needsCluster, diags)
}

// online is the engine with its cluster. It is usable only if it reports no error.
func (r *run) online(diags *diag.Diagnostics) engine.Engine {
	e, err := r.offline(), errClusterUnknown
	if r.connect != nil {
		e.Cluster, err = r.connect()
	}
	failed(diags, "Cannot reach the cluster", err)
	return e
}

// onlineIf connects only where that is needed.
func (r *run) onlineIf(needed bool, diags *diag.Diagnostics) engine.Engine {
	if needed {
		return r.online(diags)
	}
	return r.offline()
}

// refreshing is the engine and the snapshot for a Read.
// While the cluster is unknown there is neither cluster nor snapshot.
func (r *run) refreshing(diags *diag.Diagnostics) (engine.Engine, observe.Snapshot) {
	e := r.onlineIf(r.connect != nil, diags)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.refresh == nil && e.Cluster != nil {
		r.refresh = e.Cluster.Snapshot()
	}
	return e, r.refresh
}

// querying is refreshing for a data source.
// It opens no shared snapshot, since it may be read between two writes of an apply.
func (r *run) querying(diags *diag.Diagnostics) (engine.Engine, observe.Snapshot) {
	e := r.onlineIf(r.connect != nil, diags)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.refresh == nil && e.Cluster != nil {
		return e, e.Cluster.Snapshot()
	}
	return e, r.refresh
}
