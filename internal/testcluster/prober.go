package testcluster

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"
)

// ProbeLabel is on the prober's ConfigMap, with the value "true", for a webhook's objectSelector.
const ProbeLabel = "testcluster/probe"

const (
	// ProbeInterval gives some 50 probes a second.
	ProbeInterval = 20 * time.Millisecond
	// settleTime is how long the API server can take to act on a changed webhook configuration.
	settleTime = 200 * time.Millisecond
)

// Tally counts probes by their outcome.
type Tally struct {
	// Admitted went through the webhook, Failed were refused, and Bypassed succeeded without it.
	Admitted, Failed, Bypassed int
	// Errors holds the first few distinct failures.
	Errors []string
}

// Clean reports whether there were probes and the webhook admitted them all.
func (t Tally) Clean() bool { return t.Admitted > 0 && t.Failed == 0 && t.Bypassed == 0 }

func (t Tally) String() string {
	counts := fmt.Sprintf("%d admitted, %d failed, %d bypassed", t.Admitted, t.Failed, t.Bypassed)
	return strings.Join(append([]string{counts}, t.Errors...), "\n\t")
}

// Probe asks for n admissions in a row in a namespace, each a dry-run creation of a ConfigMap.
func (c *Cluster) Probe(ctx context.Context, namespace string, n int) Tally {
	var tally Tally
	for range n {
		c.probe(ctx, namespace, &tally)
	}
	return tally
}

// AwaitAdmissions waits until the webhook of a namespace admits several probes
// in a row: enough to have met each of its pods.
func (c *Cluster) AwaitAdmissions(ctx context.Context, namespace string) error {
	return c.eventually(ctx, func() error {
		if tally := c.Probe(ctx, namespace, 4); !tally.Clean() {
			return fmt.Errorf("admissions in %s: %s", namespace, tally)
		}
		return nil
	})
}

func (c *Cluster) probe(ctx context.Context, namespace string, tally *Tally) {
	const configMap = `{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"probe","labels":{"` + ProbeLabel + `":"true"}}}`
	header, _, err := c.send(ctx, http.MethodPost, "/api/v1/namespaces/"+namespace+"/configmaps?dryRun=All", configMap)
	switch {
	case err != nil:
		tally.Failed++
		if len(tally.Errors) < 3 && !slices.Contains(tally.Errors, err.Error()) {
			tally.Errors = append(tally.Errors, err.Error())
		}
	case strings.Contains(strings.Join(header.Values("Warning"), "\n"), AdmittedWarning):
		tally.Admitted++
	default:
		tally.Bypassed++
	}
}

// Prober is a stream of probes.
type Prober struct {
	stop  context.CancelFunc
	done  chan struct{}
	tally Tally
}

// StartProber probes a namespace at an interval until Stop is called or ctx ends.
func (c *Cluster) StartProber(ctx context.Context, namespace string, interval time.Duration) *Prober {
	running, stop := context.WithCancel(ctx)
	p := &Prober{stop: stop, done: make(chan struct{})}
	go func() {
		defer close(p.done)
		ticker := time.NewTicker(interval)
		defer ticker.Stop()
		for {
			// Not under running: stopping must not fail the probe in flight.
			c.probe(ctx, namespace, &p.tally)
			select {
			case <-running.Done():
				return
			case <-ticker.C:
			}
		}
	}()
	return p
}

// Stop probes on until the last write must have taken effect, and returns the counts.
func (p *Prober) Stop() Tally {
	time.Sleep(settleTime)
	p.stop()
	<-p.done
	return p.tally
}

// ProbeConversion has the API server convert a Widget of [Webhook.CRDManifest], by a dry run.
func (c *Cluster) ProbeConversion(ctx context.Context, w Webhook) error {
	widget := `{"apiVersion":"` + w.Group() + `/v2","kind":"Widget","metadata":{"name":"probe"}}`
	_, _, err := c.send(ctx, http.MethodPost, "/apis/"+w.Group()+"/v2/namespaces/"+w.Namespace+"/widgets?dryRun=All", widget)
	return err
}

// ProbeAggregation has the API server pass a request on to the API of [Webhook.APIServiceManifest].
func (c *Cluster) ProbeAggregation(ctx context.Context, w Webhook) error {
	_, err := c.GetPath(ctx, "/apis/metrics."+w.Group()+"/v1/"+AggregatedResource)
	return err
}
