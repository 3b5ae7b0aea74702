package inspect_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/inspect"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube/rest"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/observe"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/report"
	fake "github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/fakecluster"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/testcert"
)

// gateRun is one wait for a webhook that works, unless a test changes it. Only the cluster's clock moves.
type gateRun struct {
	*fake.Cluster
	gate  inspect.Gate
	limit time.Duration
	start time.Time
	// events are the changes that are still to come.
	events []gateEvent
}

type gateEvent struct {
	at     time.Duration
	happen func()
}

func newGateRun() *gateRun {
	r := &gateRun{Cluster: fake.New(), limit: 5 * time.Minute}
	r.start = r.Time
	r.gate = inspect.Gate{Service: fake.ServiceRef, Clock: r.Cluster}
	r.gate.Progress = func(context.Context, report.Finding) {}
	r.gate.Observer = func() observe.Observer {
		for len(r.events) > 0 && r.events[0].at <= r.waited() {
			r.events[0].happen()
			r.events = r.events[1:]
		}
		return r.Observer()
	}
	return r
}

func (r *gateRun) waited() time.Duration { return r.Time.Sub(r.start) }

// at changes the cluster in this second of the wait. Call it in order of time.
func (r *gateRun) at(second int, happen func()) {
	r.events = append(r.events, gateEvent{time.Duration(second) * time.Second, happen})
}

// dryRuns gives the gate a manifest. The API server gives these answers, and then keeps to the last.
func (r *gateRun) dryRuns(served bool, answers ...error) (count *int) {
	count = new(int)
	r.gate.Manifest = &kube.Manifest{Ref: kube.Ref{Kind: "Gadget", Name: "try"}, APIVersion: "example.org/v1"}
	r.gate.DryRun = func(context.Context, *kube.Manifest, string) (bool, error) {
		*count++
		return served, answers[min(*count, len(answers))-1]
	}
	return count
}

func (r *gateRun) await(ctx context.Context) ([]report.Finding, error) {
	r.Deadline = r.start.Add(r.limit)
	return r.gate.Await(ctx, r.limit)
}

// expectWaited allows for the pauses between looks.
func (r *gateRun) expectWaited(t *testing.T, seconds int) {
	t.Helper()
	if late := r.waited() - time.Duration(seconds)*time.Second; late < 0 || late > 4*time.Second {
		t.Errorf("the gate waited for %s, want %d seconds", r.waited(), seconds)
	}
}

var (
	errDryRunDenied  = &rest.Error{Verb: "create", Reason: rest.Denied, Code: http.StatusForbidden, Admitter: "policy"}
	errDryRunInvalid = &rest.Error{Verb: "create", Reason: rest.Rejected, Code: http.StatusUnprocessableEntity}
)

func TestTheGateOpensOnceNoCallerIsBroken(t *testing.T) {
	closePort := func(r *gateRun) { r.Pods[0].Listeners = nil }
	const silent = "does not answer a TLS handshake"
	for _, test := range []struct {
		name     string
		change   func(*gateRun)
		seconds  int
		warnings string
	}{
		{"it works", func(*gateRun) {}, 0, ""},
		{"by its Secret", func(r *gateRun) { r.ProbingOff = true }, 0, ""},
		{"with published pods", func(r *gateRun) { r.Pods[0].Ready, r.Service().PublishNotReady = false, true }, 0, ""},
		{"with CRDs hidden", func(r *gateRun) { r.Forbid(fake.CRD) }, 0, ""},
		{"beside a broken caller of another Service in the certificate", func(r *gateRun) {
			r.PutSecret(fake.SecretRef.Name, r.CA, fake.Issue(r.CA, testcert.For(fake.Host, "other.policy.svc")))
			r.AddCaller(fake.Mutating, "other").Service.Name = "other"
		}, 0, ""},
		{"a pod comes, and then its caller", func(r *gateRun) {
			r.Pods, r.Callers = nil, nil
			r.at(10, func() { r.AddPod("a") })
			r.at(30, func() { r.AddCaller(fake.Validating, "policy") })
		}, 30, ""},

		{"no certificate can be seen", func(r *gateRun) {
			r.Pods[0].Mount()
			r.ProbingOff = true
		}, 0, "probe_pods is false. Set dry_run_manifest"},
		{"but a dry run passes", func(r *gateRun) {
			r.Pods[0].Mount()
			r.ProbingOff = true
			r.dryRuns(true, nil)
		}, 0, ""},
		{
			"an ExternalName Service",
			func(r *gateRun) { *r.Service() = kube.Service{ExternalName: true} }, 0, "has no selector",
		},
		{
			"a headless Service",
			func(r *gateRun) { r.Service().Headless = true }, 0, "Give the Service a cluster IP & is not known",
		},

		{"a silent pod gets a grace", closePort, 20, silent},
		{"of at most half the limit", func(r *gateRun) {
			closePort(r)
			r.limit = 20 * time.Second
		}, 10, silent},
		{"which ends when it listens", func(r *gateRun) {
			closePort(r)
			r.at(5, func() { r.Pods[0].Listeners = map[int32]fake.Listener{fake.Port: fake.Serving(r.Leaf)} })
		}, 5, ""},
		{"the grace starts again for another pod", func(r *gateRun) {
			closePort(r)
			r.at(15, func() { r.Pods[0].UID = "b" })
		}, 35, silent},
		{"and after an answer", func(r *gateRun) {
			closePort(r)
			r.at(10, func() { r.Pods[0].Listeners = map[int32]fake.Listener{fake.Port: fake.Serving(fake.NewCA())} })
			r.at(15, func() { closePort(r) })
		}, 35, silent},
		{"and after the pod was not ready", func(r *gateRun) {
			closePort(r)
			r.at(10, func() { r.Pods[0].Ready = false })
			r.at(30, func() { r.Pods[0].Ready = true })
		}, 50, silent},
	} {
		t.Run(test.name, func(t *testing.T) {
			r := newGateRun()
			test.change(r)
			warnings, err := r.await(t.Context())
			if err != nil {
				t.Fatal(err)
			}
			r.expectWaited(t, test.seconds)
			expectFindings(t, warnings, test.warnings)
		})
	}
}

func TestTheGateSaysAtItsLimitWhatWasLacking(t *testing.T) {
	for _, test := range []struct {
		name   string
		change func(*gateRun)
		want   string
	}{
		{"no Service", func(r *gateRun) { clear(r.Services) }, "Service/policy/webhook is missing"},
		{"a pod that waits for its Secret", func(r *gateRun) {
			clear(r.Secrets)
			r.Pods[0].Ready, r.Pods[0].Trouble = false, "ContainerCreating"
		}, "no pod behind Service/policy/webhook is ready; " +
			"Secret/policy/webhook-tls, which Pod/policy/a uses, is missing; Pod/policy/a reports ContainerCreating"},
		{"no pod with the target port", func(r *gateRun) {
			r.Service().Ports[0].Target = intstr.FromString("hooks")
		}, "none has a port named hooks"},
		{"plain HTTP", func(r *gateRun) { r.Pods[0].Listeners[fake.Port] = fake.PlainHTTP }, "does not speak TLS"},
		{"a wrong bundle", func(r *gateRun) {
			r.Callers[0].Trust(fake.NewCA())
		}, "(webhook check.example.com) refuses the certificate"},
		{"the same, by the Secret", func(r *gateRun) {
			r.Callers[0].Trust(fake.NewCA())
			r.ProbingOff = true
		}, "does not trust the certificate in Secret/policy/webhook-tls"},
		{"a URL in the certificate, with a wrong bundle", func(r *gateRun) {
			r.PutSecret(fake.SecretRef.Name, r.CA, fake.Issue(r.CA, testcert.For(fake.Host, "hooks.example.com")))
			byURL := r.AddCaller(fake.Mutating, "by-url")
			byURL.CallURL("hooks.example.com")
			byURL.Trust(fake.NewCA())
		}, "MutatingWebhookConfiguration/by-url (webhook check.example.com) refuses"},
		{"an APIService", func(r *gateRun) {
			r.AddCaller(fake.APIService, "v1.metrics").Unavailable = "FailedDiscoveryCheck"
		}, "is not Available"},
		{"no caller that may be seen", func(r *gateRun) {
			r.Callers = nil
			r.Forbid(fake.APIService)
		}, "APIService names it; a caller may be hidden, because the permission to list apiservices"},
		{"the last lack, and not the first", func(r *gateRun) {
			r.Pods, r.Callers = nil, nil
			r.at(5, func() { r.AddPod("a") })
		}, "after 20s, nothing calls"},
		{"a denied dry run", func(r *gateRun) { r.dryRuns(true, errDryRunDenied) }, "dry_run_manifest is not admitted"},
		{"a kind that is not served", func(r *gateRun) {
			r.dryRuns(false, nil)
		}, "serves no kind Gadget in example.org/v1"},
	} {
		t.Run(test.name, func(t *testing.T) {
			r := newGateRun()
			r.limit = 20 * time.Second
			test.change(r)
			_, err := r.await(t.Context())
			if text := fmt.Sprint(err); !strings.HasPrefix(text, "after 20s, ") || !strings.Contains(text, test.want) {
				t.Errorf("got the error %v, want one with %q", err, test.want)
			}
			r.expectWaited(t, 20)
		})
	}
}

func TestTheGateFailsEarlyWhereWaitingCannotHelp(t *testing.T) {
	for _, test := range []struct {
		name    string
		change  func(*gateRun)
		seconds int
		want    string
	}{
		{"a hidden Service", func(r *gateRun) { r.Forbid("Service") }, 0, "without the permission to get services"},
		{"hidden pods", func(r *gateRun) { r.Forbid("Pod") }, 0, "without the permission to list pods"},
		{"hidden callers", func(r *gateRun) { r.Forbid(fake.Mutating) }, 0, "to list mutatingwebhookconfigurations"},
		{"a failing API server", func(r *gateRun) { r.Errors["Pod"] = errors.New("etcd is down") }, 0, "etcd is down"},
		{
			"an invalid manifest",
			func(r *gateRun) { r.dryRuns(true, errDryRunInvalid) }, 3, "is refused, and not by a webhook",
		},
	} {
		t.Run(test.name, func(t *testing.T) {
			r := newGateRun()
			test.change(r)
			if _, err := r.await(t.Context()); err == nil || !strings.Contains(err.Error(), test.want) {
				t.Errorf("got the error %v, want one with %q", err, test.want)
			}
			r.expectWaited(t, test.seconds)
		})
	}
}

func TestTheGateWantsThreeDryRunsInARowToPass(t *testing.T) {
	r := newGateRun()
	count := r.dryRuns(true, errDryRunInvalid, nil, nil, errDryRunDenied, nil)
	if _, err := r.await(t.Context()); err != nil || *count != 7 {
		t.Errorf("got %d dry runs and the error %v, want 7 and none", *count, err)
	}
}

func TestAnInterruptedGateSaysSo(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	r := newGateRun()
	r.Pods = nil
	r.at(5, cancel)
	if _, err := r.await(ctx); err == nil || err.Error() != report.Interrupted().Text {
		t.Errorf("got the error %v", err)
	}
}
