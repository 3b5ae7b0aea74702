package realnode

import (
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster"
)

// Tally counts probes by their outcome. Unlike [testcluster.Tally] it keeps every
// failure, since on a real node some are the network's and have to be told apart.
type Tally struct {
	// Admitted went through the webhook, and Bypassed succeeded without it.
	Admitted, Bypassed int
	// Failures counts the refused probes by their message.
	Failures map[string]int
}

// Failed is the number of refused probes.
func (t Tally) Failed() int {
	total := 0
	for _, count := range t.Failures {
		total += count
	}
	return total
}

// FailedTLS is the number of probes that were refused over a certificate or a handshake.
func (t Tally) FailedTLS() int {
	total := 0
	for message, count := range t.Failures {
		if strings.Contains(message, "x509:") || strings.Contains(message, "tls:") || strings.Contains(message, "root certificates") {
			total += count
		}
	}
	return total
}

// Clean reports whether there were probes and the webhook admitted them all.
func (t Tally) Clean() bool { return t.Admitted > 0 && t.Failed() == 0 && t.Bypassed == 0 }

func (t Tally) String() string {
	lines := []string{fmt.Sprintf("%d admitted, %d failed (%d over TLS), %d bypassed", t.Admitted, t.Failed(), t.FailedTLS(), t.Bypassed)}
	for _, message := range slices.Sorted(maps.Keys(t.Failures)) {
		lines = append(lines, fmt.Sprintf("%d times: %s", t.Failures[message], message))
	}
	return strings.Join(lines, "\n\t")
}

// add counts the outcome of one probe.
func (t *Tally) add(header http.Header, err error) {
	switch {
	case err != nil:
		t.Failures[err.Error()]++
	case strings.Contains(header.Get("Warning"), testcluster.AdmittedWarning):
		t.Admitted++
	default:
		t.Bypassed++
	}
}

// Probe asks for count admissions in a row in a namespace, each a dry-run creation of a ConfigMap.
func (n *Node) Probe(ctx context.Context, namespace string, count int) Tally {
	tally := Tally{Failures: map[string]int{}}
	for range count {
		tally.add(n.probe(ctx, namespace))
	}
	return tally
}

// StartProber probes a namespace until stop is called, which returns the counts.
func (n *Node) StartProber(ctx context.Context, namespace string) (stop func() Tally) {
	tally := Tally{Failures: map[string]int{}}
	running, cancel := context.WithCancel(ctx)
	var (
		mu     sync.Mutex
		probes errgroup.Group
	)
	// Probes overlap, since a call to a pod that has just gone can hang for ten seconds.
	probes.SetLimit(32)
	probes.Go(func() error {
		for ticks := time.Tick(testcluster.ProbeInterval); running.Err() == nil; <-ticks {
			probes.Go(func() error {
				// Not under running: stopping must not fail the probes in flight.
				header, err := n.probe(ctx, namespace)
				mu.Lock()
				defer mu.Unlock()
				tally.add(header, err)
				return nil
			})
		}
		return nil
	})
	return func() Tally {
		// The API server takes a moment to act on the last write.
		time.Sleep(time.Second)
		cancel()
		_ = probes.Wait() // Failures are in the tally.
		return tally
	}
}

func (n *Node) probe(ctx context.Context, namespace string) (http.Header, error) {
	return n.send(ctx, http.MethodPost, "/api/v1/namespaces/"+namespace+"/configmaps?dryRun=All", `{"metadata": {"name": "probe"}}`)
}

// send makes exactly one request, where client-go might retry and so hide a failure.
func (n *Node) send(ctx context.Context, method, path, content string) (http.Header, error) {
	request, err := http.NewRequestWithContext(ctx, method, "https://"+apiAddress+path, strings.NewReader(content))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := n.admin.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode < http.StatusMultipleChoices {
		return response.Header, err
	}
	var status metav1.Status
	if err := yaml.Unmarshal(body, &status); err != nil {
		status.Message = string(body)
	}
	return nil, fmt.Errorf("%s: %s", response.Status, status.Message)
}
