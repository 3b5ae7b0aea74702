package engine

import (
	"context"
	"errors"
	"flag"
	"log"
	"runtime/debug"
	"testing"

	"pgregory.net/rapid"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/observe"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
)

func TestMain(m *testing.M) {
	// Flags on the command line are parsed later, and win.
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "90", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			log.Fatal(err)
		}
	}
	// The heap is a few megabytes of certificates that are parsed and dropped, so collecting it often only costs time.
	debug.SetGCPercent(800)
	m.Run()
}

var allDrivers = map[string]resources{
	"four resources": fourResources{}, "one resource": oneResource{}, "an issuer": withIssuer{},
}

func TestThePromisesHoldThroughAnyHistory(t *testing.T) {
	t.Parallel()
	for name, made := range allDrivers {
		t.Run(name, rapid.MakeCheck(func(t *rapid.T) {
			h := histories.Draw(t, "history")
			if err := newWorld(made, h).play(h.Steps); err != nil {
				t.Fatal(err)
			}
		}))
	}
}

// Each of these broke a promise once. A seeded run is too short to be sure of meeting them again.
func TestThePromisesHoldThroughTheseHistories(t *testing.T) {
	t.Parallel()
	apply := step{Kind: "apply"}
	for name, h := range map[string]history{
		"a create adopts a pair that lacks a name": {Steps: []step{
			{Kind: "rename", A: 1}, {Kind: "state rm"}, apply,
		}},
		"pods load a chart's pair after the plan has listed them": {Steps: []step{{"stale plan", 1, 2, 3}}},
		"a new name's caller trusts only the chart's pair in the Secret": {Discovers: true, Steps: []step{
			{Kind: "caller by URL"}, {Kind: "chart"}, apply,
		}},
		"pods serve a name that the Secret has lost": {Steps: []step{
			{Kind: "caller by URL"}, {Kind: "chart", A: 1}, {Kind: "restore Secret"}, {Kind: "state rm"},
			{Kind: "rename"}, apply,
		}},
		"a leaf whose key is lost waits for a name": {KeysInSecrets: true, Steps: []step{
			{Kind: "caller by URL"}, {Kind: "partial apply", A: 3}, {Kind: "rename"}, apply,
		}},
		"the rotation of an expired leaf is killed": {Steps: []step{
			{Kind: "rotate", A: 1}, {Kind: "jump", A: 4}, {Kind: "killed apply", C: 2}, apply,
		}},
		"under the named role, a target's URL has a host that the leaf lacks": {Steps: []step{
			{Kind: "caller by URL"}, {Kind: "rename"}, {Kind: "forbid", A: 2}, apply,
		}},
		"state is lost after pods have loaded a stale pair": {KeysInSecrets: true, Steps: []step{
			{Kind: "rotate", A: 1}, {Kind: "stale mounts", A: 1}, {"partial apply", 1, 1, 0}, apply,
		}},
		"a chart goes before the restart of pods that cannot be listed": {KeysInSecrets: true, Steps: []step{
			{Kind: "forbid", A: 4}, {Kind: "delete", A: 1}, {"overtaken apply", 2, 1, 2},
		}},
		"a CA is replaced after its last leaf has expired": {Steps: []step{
			{Kind: "validity"}, apply, {Kind: "jump", A: 2}, {Kind: "rotate", A: 1}, apply,
		}},
		"a Secret that lacks a name is restored before the restart of pods that cannot be asked": {
			KeysInSecrets: true, Steps: []step{
				{"probing", 1, 1, 4}, {"caller by URL", 0, 4, 0}, apply, {"rotate", 4, 2, 0}, {"overtaken apply", 5, 1, 2},
			},
		},
		"a bridge has ended, and a stranger's server has our host": {Steps: []step{
			{"validity", 2, 5, 1}, {"rotate", 1, 0, 2}, {"caller by URL", 0, 0, 5}, {Kind: "settle"}, {"jump", 4, 2, 2},
			{"stranger", 1, 3, 2},
		}},
		"a node gives pods a chart's pair in two restarts in a row": {Steps: []step{
			{Kind: "stale mounts"}, {Kind: "delete"}, {"rotate", 5, 3, 1}, {"overtaken apply", 2, 0, 1},
			{Kind: "stale mounts", A: 1}, apply,
		}},
		"a caller uses a name that only the next certificate will have": {
			KeysInSecrets: true, Discovers: true, Steps: []step{
				apply, {"forbid", 2, 3, 1}, {Kind: "delete CA"}, {"delete", 3, 1, 2}, {"dead caller", 5, 1, 5},
				{"caller by URL", 3, 1, 1},
			},
		},
		"an apply repairs one caller, and is left waiting for another": {Steps: []step{
			{Kind: "probing"}, {Kind: "stranger"}, {"rename", 1, 2, 1}, {Kind: "hot reload"}, apply, {"rename", 0, 5, 3},
			{Kind: "signer"}, {"chart", 5, 3, 2}, {"partial apply", 2, 1, 0}, {Kind: "outside caller", A: 5},
		}},
		"the old pair lacks a name, and the new one waits for a bundle": {Adopts: true, Steps: []step{
			{"replace", 0, 1, 3}, apply, {"chart", 0, 4, 1}, {"caller by URL", 4, 0, 1}, {Kind: "delete"},
			{"partial apply", 5, 4, 0}, {"outside caller", 1, 5, 1}, {"faulty apply", 1, 2, 2}, {Kind: "restart"},
			{"chart", 0, 1, 1},
		}},
		"a second pair is restored with a Secret from before a rotation": {KeysInSecrets: true, Steps: []step{
			{Kind: "metrics"}, {Kind: "back up"}, {Kind: "rotate", A: 1}, {"partial apply", 1, 2, 0},
			{Kind: "restore backup"},
		}},
	} {
		for driver, made := range allDrivers {
			if err := newWorld(made, h).play(h.Steps); err != nil {
				t.Errorf("%s, with %s: %v", name, driver, err)
			}
		}
	}
}

// The controls take a safeguard away behind the engine's back. Some history must then break a promise.
func TestWithoutASafeguardAPromiseFails(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		cluster func(*memoryCluster) Cluster
		want    error
	}{
		"the bridge":    {func(m *memoryCluster) Cluster { return withoutBridges{m} }, errHarm},
		"the handshake": {func(m *memoryCluster) Cluster { return answersFromSecret{m} }, errSilent},
	} {
		for driver, made := range allDrivers {
			fails := func(seed int) bool {
				h := histories.Example(seed)
				w := newWorld(made, h)
				w.tampered = c.cluster(w.memoryCluster)
				return errors.Is(w.play(h.Steps), c.want)
			}
			seed := 0
			for seed < 100 && !fails(seed) {
				seed++
			}
			if seed == 100 {
				t.Errorf("with %s, no history fails without %s, so the property test proves nothing", driver, name)
			}
		}
	}
}

// withoutBridges drops all of a chain but its leaf on the way to the Secret.
type withoutBridges struct{ *memoryCluster }

func (c withoutBridges) WriteSecret(
	ctx context.Context, ref kube.Ref, live *kube.Secret, want kube.SecretFields,
) (*kube.Secret, error) {
	if chain, _ := pki.LoadCerts(want.Data["tls.crt"]); len(chain) > 1 {
		want.Data["tls.crt"] = []byte(chain[:1].PEM())
	}
	return c.memoryCluster.WriteSecret(ctx, ref, live, want)
}

// answersFromSecret has every pod seem to serve what the Secret holds.
type answersFromSecret struct{ *memoryCluster }

func (c answersFromSecret) Snapshot() observe.Snapshot {
	snap := c.copy()
	for i := range snap.pods {
		snap.reload(i)
	}
	return snap
}
