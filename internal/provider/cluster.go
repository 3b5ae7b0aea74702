package provider

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-log/tflog"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/engine"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
)

var errClusterUnknown = errors.New("the provider block has a value that is not known yet; apply what it depends on first")

// run is what all resources share during one plan or one apply.
type run struct {
	clock   engine.Clock
	probe   bool
	watcher *engine.Watcher
	// connect is nil while any value of the provider block is unknown.
	connect func() (engine.Cluster, error)

	mu sync.Mutex
	// refresh is the snapshot that all Reads share. An apply makes no Read, and so has none.
	refresh engine.Snapshot
}

// connectLazily waits for the first use, since a CA alone needs no cluster.
func (r *run) connectLazily(connection kube.Connection, userAgent string, retryTimeout time.Duration) {
	r.connect = sync.OnceValues(func() (engine.Cluster, error) {
		client, err := kube.NewClient(connection, userAgent, retryTimeout)
		if err != nil {
			return nil, err
		}
		client.OnRetry(func(ctx context.Context, fault error) { tflog.Warn(ctx, "Retrying: "+explain(fault)) })
		return engine.Live{Client: client}, nil
	})
}

// offline is the engine for work that needs no cluster.
func (r *run) offline() engine.Engine {
	return engine.Engine{Clock: r.clock, Probe: r.probe, Watcher: r.watcher, Progress: func(ctx context.Context, f engine.Finding) { tflog.Info(ctx, sentence(f)) }}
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

// refreshing is the engine and the snapshot for a Read. While the cluster is unknown there is neither cluster nor snapshot.
func (r *run) refreshing(diags *diag.Diagnostics) (engine.Engine, engine.Snapshot) {
	e := r.onlineIf(r.connect != nil, diags)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.refresh == nil && e.Cluster != nil {
		r.refresh = e.Cluster.Snapshot()
	}
	return e, r.refresh
}

// querying is refreshing for a data source. It opens no shared snapshot, since it may be read between two writes of an apply.
func (r *run) querying(diags *diag.Diagnostics) (engine.Engine, engine.Snapshot) {
	e := r.onlineIf(r.connect != nil, diags)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.refresh == nil && e.Cluster != nil {
		return e, e.Cluster.Snapshot()
	}
	return e, r.refresh
}
