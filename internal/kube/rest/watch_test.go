package rest

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/faultproxy"
)

var configMaps = Resource{Kind: "ConfigMap", APIVersion: "v1", Plural: "configmaps"}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func describe(e Event[corev1.ConfigMap]) string {
	if e.Type == Synced {
		return string(e.Type)
	}
	return strings.TrimSpace(fmt.Sprint(e.Type, " ", e.Object.Name, " ", e.Object.Data["v"]))
}

func TestAWatchOfARealAPIServer(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	cluster, err := testcluster.Start(ctx)
	check(t, err)
	defer cluster.Stop()
	object := func(namespace, name, value string) *corev1.ConfigMap {
		return &corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: map[string]string{"watched": "yes"}},
			Data:       map[string]string{"v": value},
		}
	}
	set := func(t *testing.T, name, value string) {
		check(t, cluster.Apply(ctx, "test", object("default", name, value)))
	}
	remove := func(t *testing.T, name string) { check(t, cluster.Delete(ctx, object("default", name, ""))) }

	t.Run("misses no change across a dropped connection, a 410 and a restart", func(t *testing.T) {
		proxy, err := faultproxy.Start(cluster)
		check(t, err)
		defer proxy.Close()
		drop := make(chan struct{})
		isWatch := func(r *http.Request) bool { return r.URL.Query().Has("watch") }
		proxy.Add(faultproxy.Rule{Match: isWatch, Times: 2, Fault: func(w http.ResponseWriter, r *http.Request, upstream http.Handler) {
			held, hangUp := context.WithCancel(r.Context())
			defer hangUp()
			go func() {
				select {
				case <-drop:
					hangUp()
				case <-held.Done():
				}
			}()
			upstream.ServeHTTP(w, r.WithContext(held))
		}})
		changed := make(chan struct{}, 1)
		proxy.Add(faultproxy.Rule{Match: isWatch, Times: 1, Fault: func(w http.ResponseWriter, r *http.Request, upstream http.Handler) {
			drop <- struct{}{}
			select {
			case <-changed:
			case <-r.Context().Done():
			}
			faultproxy.Status(http.StatusGone)(w, r, upstream)
		}})
		client, err := NewClient(Connection{Host: proxy.URL, ClusterCA: cluster.CAPEM, Token: cluster.Admin.Token}, "test", 0)
		check(t, err)

		watching, stop := context.WithCancel(ctx)
		defer stop()
		events, ended := make(chan string, 100), make(chan error, 1)
		expect := func(want ...string) {
			t.Helper()
			for _, next := range want {
				select {
				case got := <-events:
					if got != next {
						t.Fatalf("got %q, want %q", got, next)
					}
				case err := <-ended:
					t.Fatalf("the watch ended before %q: %v", next, err)
				}
			}
		}
		set(t, "a", "1")
		check(t, cluster.Create(ctx, object("kube-public", "elsewhere", "1")))
		go func() {
			ended <- Watch(watching, client, configMaps, "default", map[string][]string{"labelSelector": {"watched"}}, func(e Event[corev1.ConfigMap]) error {
				events <- describe(e)
				return nil
			})
		}()
		expect("ADDED a 1", "SYNCED")
		set(t, "a", "2")
		set(t, "b", "1")
		remove(t, "b")
		expect("MODIFIED a 2", "ADDED b 1", "DELETED b 1")

		drop <- struct{}{}
		for _, name := range []string{"gone", "remade", "same"} {
			set(t, name, "1")
		}
		expect("ADDED gone 1", "ADDED remade 1", "ADDED same 1")
		set(t, "a", "3")
		expect("MODIFIED a 3")

		drop <- struct{}{}
		<-drop
		set(t, "a", "4")
		remove(t, "gone")
		remove(t, "remade")
		set(t, "remade", "2")
		changed <- struct{}{}
		expect("MODIFIED a 4", "DELETED remade", "ADDED remade 2", "DELETED gone", "SYNCED")

		// A new server may or may not know the place, so a further SYNCED may come.
		check(t, cluster.RestartAPIServer(ctx))
		set(t, "a", "5")
		for got := "SYNCED"; got != "MODIFIED a 5"; {
			select {
			case got = <-events:
				if got != "SYNCED" && got != "MODIFIED a 5" {
					t.Fatalf("after the restart: %s", got)
				}
			case err := <-ended:
				t.Fatalf("the restart ended the watch: %v", err)
			}
		}
		stop()
		if err := <-ended; !errors.Is(err, context.Canceled) {
			t.Errorf("it ended with %v", err)
		}
	})

	t.Run("names the permission that it lacks", func(t *testing.T) {
		id, err := cluster.NewIdentity("watcher")
		check(t, err)
		client, err := NewClient(Connection{ConfigPaths: []string{id.Kubeconfig}}, "test", 0)
		check(t, err)
		for _, verb := range []string{"list", "watch"} {
			err := Watch(ctx, client, configMaps, "", nil, func(Event[corev1.ConfigMap]) error { return nil })
			if got, _ := MissingPermission(err); got.String() != verb+" configmaps" {
				t.Errorf("got %v, want a refusal to %s", err, verb)
			}
			check(t, id.Grant(ctx, "", rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"configmaps"}, Verbs: []string{verb}}))
		}
	})
}

func TestAWatchResumesFromBookmarksOutlastsAnOutageAndListsAfterAnErrorEvent(t *testing.T) {
	const a, b = `{"metadata":{"name":"a","resourceVersion":"1"}}`, `{"metadata":{"name":"b","resourceVersion":"2"}}`
	script := []struct{ asks, reply string }{
		{"limit=", `{"metadata":{"continue":"more"},"items":[` + a + `]}`},
		{"continue=more", `{"metadata":{"resourceVersion":"5"},"items":[` + b + `]}`},
		{"resourceVersion=5", `{"type":"BOOKMARK","object":{"metadata":{"resourceVersion":"7"}}}{"type":"ADDED","object":{"cut`},
		{"resourceVersion=7", `{"type":"ERROR","object":{"kind":"Status","code":410}}`},
		{"limit=", `{"metadata":{"resourceVersion":"9"},"items":[` + b + `]}`},
	}
	synctest.Test(t, func(t *testing.T) {
		start, step := time.Now(), 0
		client := clientOver(&scriptedServer{answer: func(_ int, r *http.Request) (*http.Response, error) {
			if step == 3 && time.Since(start) < 10*time.Minute {
				return nil, syscall.ECONNREFUSED
			}
			next := script[step]
			step++
			if !strings.Contains(r.URL.RawQuery, next.asks) {
				t.Errorf("request %d is %s, want %s", step, r.URL.RawQuery, next.asks)
			}
			return rawReply(200, next.reply)
		}}, 0)
		var got []string
		enough := errors.New("enough")
		err := Watch(t.Context(), client, configMaps, "", nil, func(e Event[corev1.ConfigMap]) error {
			if got = append(got, describe(e)); e.Type == Deleted {
				return enough
			}
			return nil
		})
		if want := []string{"ADDED a", "ADDED b", "SYNCED", "DELETED a"}; !slices.Equal(got, want) || !errors.Is(err, enough) {
			t.Errorf("got %q and %v, want %q", got, err, want)
		}
	})
}

func TestAnObjectThatDoesNotFitItsTypeEndsAWatch(t *testing.T) {
	client := clientOver(&scriptedServer{answer: func(int, *http.Request) (*http.Response, error) {
		return rawReply(200, `{"items":[{"metadata":{"name":"a"},"data":1}]}`)
	}}, 0)
	err := Watch(t.Context(), client, configMaps, "", nil, func(Event[corev1.ConfigMap]) error { return nil })
	expectErrorSays(t, err, "decoding ConfigMap a")
}
