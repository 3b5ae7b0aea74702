package testcluster_test

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/faultproxy"
)

func configMapsAt(t *testing.T, config *rest.Config, namespace string) dynamic.ResourceInterface {
	t.Helper()
	config.BearerToken, config.CAData = cluster.Admin.Token, []byte(cluster.CAPEM)
	client, err := dynamic.NewForConfig(config)
	check(t, err)
	return client.Resource(corev1.SchemeGroupVersion.WithResource("configmaps")).Namespace(namespace)
}

func TestEachFaultHitsOneWriteAndTakesEffectAsDocumented(t *testing.T) {
	t.Parallel()
	succeeded := func(err error) bool { return err == nil }
	timedOut := func(err error) bool { return errors.Is(err, context.DeadlineExceeded) }
	broken := func(err error) bool { return err != nil && !timedOut(err) && apierrors.ReasonForError(err) == "" }
	for name, c := range map[string]struct {
		fault   faultproxy.Fault
		outcome func(error) bool
		written bool
	}{
		"conflict":    {faultproxy.Status(http.StatusConflict), apierrors.IsConflict, false},
		"unavailable": {faultproxy.Status(http.StatusServiceUnavailable), apierrors.IsServiceUnavailable, false},
		"expired":     {faultproxy.Status(http.StatusGone), apierrors.IsResourceExpired, false},
		"throttled":   {faultproxy.Status(http.StatusTooManyRequests), succeeded, true}, // client-go follows Retry-After.
		"reset":       {faultproxy.Reset(), broken, false},
		"lost":        {faultproxy.LoseReply(), broken, true},
		"stalled":     {faultproxy.Stall(), timedOut, false},
		"cut":         {faultproxy.StallBody(), timedOut, true},
		"hooked":      {faultproxy.After(func() {}), succeeded, true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx, w := install(t, name)
			proxy, err := faultproxy.Start(cluster)
			check(t, err)
			defer proxy.Close()
			rule := proxy.Add(faultproxy.Rule{Match: faultproxy.Writes("/configmaps"), Skip: 1, Times: 1, Fault: c.fault})
			client := configMapsAt(t, &rest.Config{Host: proxy.URL}, w.Namespace)
			create := func(ctx context.Context, name string) error {
				_, err := client.Create(ctx, testcluster.Ref("v1", "ConfigMap", w.Namespace, name), metav1.CreateOptions{})
				return err
			}

			check(t, create(ctx, "before"))
			briefly := ctx
			if c.outcome(context.DeadlineExceeded) {
				var cancel context.CancelFunc
				briefly, cancel = context.WithTimeout(ctx, 3*time.Second)
				defer cancel()
			}
			if err := create(briefly, "faulted"); !c.outcome(err) {
				t.Errorf("the faulted write returned %v", err)
			}
			check(t, create(ctx, "after"))
			_, err = testcluster.Get[corev1.ConfigMap](ctx, cluster, w.Namespace, "faulted")
			if written := err == nil; written != c.written || rule.Hits() != 1 {
				t.Errorf("written: %t after %d hits, want %t after 1", written, rule.Hits(), c.written)
			}
		})
	}
}

func TestTheTunnelLeadsToTheAPIServer(t *testing.T) {
	t.Parallel()
	tunnel := faultproxy.StartTunnel(cluster)
	defer tunnel.Close()
	address, err := url.Parse(tunnel.URL)
	check(t, err)
	_, err = configMapsAt(t, &rest.Config{Host: cluster.Host, Proxy: http.ProxyURL(address)}, "default").List(t.Context(), metav1.ListOptions{})
	check(t, err)
	if got := tunnel.Connections(); got != 1 {
		t.Errorf("%d connections went through the tunnel, want 1", got)
	}
}

func TestAGatewayHasItsOwnClockAndPath(t *testing.T) {
	t.Parallel()
	proxy, err := faultproxy.Start(cluster)
	check(t, err)
	defer proxy.Close()
	proxy.ShiftDate(-time.Hour)
	client, err := rest.HTTPClientFor(configFor(proxy.URL, cluster.Admin))
	check(t, err)
	for host, want := range map[string]int{proxy.ServeUnder("/clusters/one"): http.StatusOK, proxy.URL: http.StatusNotFound} {
		reply, err := client.Get(host + "/version")
		check(t, err)
		check(t, reply.Body.Close())
		dates := reply.Header.Values("Date")
		date, err := http.ParseTime(dates[0])
		check(t, err)
		if reply.StatusCode != want || len(dates) != 1 || time.Since(date).Round(time.Hour) != time.Hour {
			t.Errorf("%s answered %d at %v, want %d an hour ago", host, reply.StatusCode, dates, want)
		}
	}
}
