package testcluster_test

import (
	"context"
	"fmt"
	"maps"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/testcert"
)

// awaitServed waits until just these pods run, each with the leaf of its version of the Secret.
func awaitServed(ctx context.Context, t *testing.T, w testcluster.Webhook, versions map[string]*corev1.Secret) {
	t.Helper()
	want := map[string]string{}
	for pod, secret := range versions {
		want[pod] = testcert.Fingerprint(leafIn(t, secret))
	}
	check(t, testcluster.Eventually(ctx, func() error {
		if got := cluster.Served(w.Namespace); !maps.Equal(got, want) {
			return fmt.Errorf("served: %v, want %v", got, want)
		}
		return nil
	}))
}

func reloading(w testcluster.Webhook) testcluster.Webhook {
	w.PodAnnotations = maps.Collect(maps.All(w.PodAnnotations))
	w.PodAnnotations[testcluster.HotReloadAnnotation] = "true"
	return w
}

func TestNewPodsLoadAStaleMountUntilItEnds(t *testing.T) {
	t.Parallel()
	ctx, w := install(t, "stale")
	issue(ctx, t, w)
	earlier := secretOf(ctx, t, w)
	issue(ctx, t, w)

	cluster.MountStale(earlier, 1)
	startPod(ctx, t, w, "first")
	startPod(ctx, t, w, "second")
	middle := secretOf(ctx, t, w)

	release := cluster.MountStale(earlier, testcluster.AllPods)
	startPod(ctx, t, reloading(w), "reloading")
	issue(ctx, t, w)
	latest := secretOf(ctx, t, w)
	startPod(ctx, t, w, "third")
	awaitServed(ctx, t, w, map[string]*corev1.Secret{"first": earlier, "second": middle, "reloading": earlier, "third": earlier})

	release()
	startPod(ctx, t, w, "fourth")
	awaitServed(ctx, t, w, map[string]*corev1.Secret{"first": earlier, "second": middle, "reloading": latest, "third": earlier, "fourth": latest})
}

func TestADelayedPodStartsAfterAWriteThatItNeverSaw(t *testing.T) {
	t.Parallel()
	ctx, w := install(t, "delay")
	issue(ctx, t, w)
	mounted := secretOf(ctx, t, w)
	release := cluster.DelayStarts(w.Namespace)
	pod, initializing := podOf(w, "pulling"), podOf(reloading(w), "initializing")
	initializing.Spec.InitContainers = []corev1.Container{{Name: "migrate", Image: "example.com/migrate"}}
	check(t, cluster.Create(ctx, pod, initializing))
	awaitState(ctx, t, pod, "ContainerCreating")
	awaitState(ctx, t, initializing, "PodInitializing")
	if delayed := cluster.DelayedPods(w.Namespace); len(delayed) != 2 || pod.Status.Phase != corev1.PodPending || len(cluster.Served(w.Namespace)) > 0 {
		t.Errorf("delayed: %v in phase %s, want two pending pods that serve nothing", delayed, pod.Status.Phase)
	}

	issue(ctx, t, w)
	written := time.Now()
	time.Sleep(time.Second) // Kubernetes keeps whole seconds.
	release()
	awaitState(ctx, t, pod, "Ready")
	if started := pod.Status.ContainerStatuses[0].State.Running.StartedAt; !started.After(written) {
		t.Errorf("started at %v, want after the write at %v", started, written)
	}
	awaitServed(ctx, t, w, map[string]*corev1.Secret{"pulling": mounted, "initializing": secretOf(ctx, t, w)})
}
