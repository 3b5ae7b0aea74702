package acceptance

import (
	"context"
	"encoding/json"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/go-plugin"
	"github.com/hashicorp/terraform-plugin-framework/providerserver"
	"github.com/hashicorp/terraform-plugin-go/tfprotov6/tf6server"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/clock"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/provider"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/cli"
)

// providerClock runs at a distance from the real time. The API server verifies
// by the real time, so a test issues in the past and then returns to the present.
type providerClock struct {
	clock.System
	behind atomic.Int64
}

func (c *providerClock) Now() time.Time { return time.Now().Add(-time.Duration(c.behind.Load())) }

// setBehind puts the clock this far before the real time.
func (c *providerClock) setBehind(d time.Duration) { c.behind.Store(int64(d)) }

// serveWithClock has the workspace's commands use a provider in this process, which reads the returned clock.
func (f *fixture) serveWithClock() *providerClock {
	f.t.Helper()
	clock := &providerClock{}
	ctx, stop := context.WithCancel(f.ctx)
	listening, closed, failure := make(chan *plugin.ReattachConfig, 1), make(chan struct{}), make(chan error, 1)
	go func() {
		failure <- tf6server.Serve(provider.Address, providerserver.NewProtocol6(provider.New("test", clock)()),
			tf6server.WithDebug(ctx, listening, closed),
			tf6server.WithGoPluginLogger(hclog.NewNullLogger()), tf6server.WithLoggingSink(f.t), tf6server.WithoutLogStderrOverride())
	}()
	f.t.Cleanup(stop)
	select {
	case err := <-failure:
		f.t.Fatalf("the provider did not start: %v", err)
	case config := <-listening:
		f.t.Cleanup(func() { stop(); <-closed })
		f.workspace.Env["TF_REATTACH_PROVIDERS"] = f.reattachment(config)
	}
	return clock
}

// reattachment tells the CLI where the provider listens.
func (f *fixture) reattachment(config *plugin.ReattachConfig) string {
	f.t.Helper()
	type address struct{ Network, String string }
	type running struct {
		Protocol             plugin.Protocol
		ProtocolVersion, Pid int
		Test                 bool
		Addr                 address
	}
	text, err := json.Marshal(map[string]running{cli.RegistryHost(f.program) + "/webhooktls/webhooktls": {
		config.Protocol, config.ProtocolVersion, config.Pid, config.Test, address{config.Addr.Network(), config.Addr.String()},
	}})
	f.check(err)
	return string(text)
}
