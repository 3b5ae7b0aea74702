package provider

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-log/tflog"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
)

const clusterUnknown = "the cluster is not known until apply"

// cluster is what all resources share during one plan or one apply.
type cluster struct {
	// unknown is set while any value of the provider block is. No client is built then.
	unknown bool
	connect func() (*kube.Client, error)
	// refreshing is set by the first Read, which only a plan makes.
	refreshing atomic.Bool
}

// connectLazily waits for the first use, since a CA alone needs no cluster.
func (c *cluster) connectLazily(connection kube.Connection, userAgent string, retryTimeout time.Duration) {
	c.connect = sync.OnceValues(func() (*kube.Client, error) {
		client, err := kube.NewClient(connection, userAgent, retryTimeout)
		if err == nil {
			client.OnRetry(func(ctx context.Context, fault error) { tflog.Warn(ctx, "Retrying: "+explain(fault)) })
		}
		return client, err
	})
}

// client returns nil after reporting an error.
func (c *cluster) client(diags *diag.Diagnostics) *kube.Client {
	if c == nil || c.connect == nil {
		failed(diags, "Cannot reach the cluster", errors.New("the provider block has a value that is not known yet; apply what it depends on first"))
		return nil
	}
	client, err := c.connect()
	failed(diags, "Cannot reach the cluster", err)
	return client
}

// listedSince is how old a shared listing may be. A refresh writes nothing, so one listing serves all of it.
func (c *cluster) listedSince() time.Time {
	if c.refreshing.Load() {
		return time.Time{}
	}
	return time.Now()
}

// base is what every resource has.
type base struct {
	name    string
	cluster *cluster
}

func (b *base) Metadata(_ context.Context, req resource.MetadataRequest, resp *resource.MetadataResponse) {
	resp.TypeName = req.ProviderTypeName + "_" + b.name
}

func (b *base) Configure(_ context.Context, req resource.ConfigureRequest, _ *resource.ConfigureResponse) {
	b.cluster, _ = req.ProviderData.(*cluster)
}

// observe starts a Read. It returns no client if the cluster is unknown, which it adds to pending, or after an error.
func (b *base) observe(pending *[]string, diags *diag.Diagnostics) *kube.Client {
	if b.cluster != nil && b.cluster.unknown {
		*pending = append(*pending, clusterUnknown)
		return nil
	}
	client := b.cluster.client(diags)
	if client != nil {
		b.cluster.refreshing.Store(true)
	}
	return client
}

// failed reports err, if there is one.
func failed(diags *diag.Diagnostics, summary string, err error) bool {
	if err != nil {
		diags.AddError(summary, explain(err)+".")
	}
	return err != nil
}
