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
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster"
)

var configMaps = Resource{Kind: "ConfigMap", APIVersion: "v1", Plural: "configmaps"}

var errEnough = errors.New("enough")

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func describe(e Event[corev1.ConfigMap]) string {
	return strings.TrimSpace(fmt.Sprint(e.Type, " ", e.Object.Name, " ", e.Object.Data["v"]))
}

func TestAWatchOfARealAPIServer(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	cluster, err := testcluster.Start(ctx)
	check(t, err)
	defer cluster.Stop()
	object := func(name, watched, value string) *corev1.ConfigMap {
		return &corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name, Labels: map[string]string{"watched": watched}},
			Data:       map[string]string{"v": value},
		}
	}
	check(t, cluster.Apply(ctx, "test", object("a", "yes", "1")))
	check(t, cluster.Create(ctx, object("other", "no", "1")))
	admin := Connection{Host: cluster.Host, ClusterCA: cluster.CAPEM, Token: cluster.Admin.Token}
	client, err := NewClient(admin, "test", 0)
	check(t, err)

	var got []string
	filter := map[string][]string{"labelSelector": {"watched=yes"}}
	err = Watch(ctx, client, configMaps, "default", filter, func(e Event[corev1.ConfigMap]) error {
		got = append(got, describe(e))
		switch e.Type {
		case Added:
			return cluster.Apply(ctx, "test", object("a", "yes", "2"))
		case Modified:
			return cluster.Delete(ctx, object("a", "yes", ""))
		}
		return errEnough
	})
	want := []string{"ADDED a 1", "MODIFIED a 2", "DELETED a 2"}
	if !slices.Equal(got, want) || !errors.Is(err, errEnough) {
		t.Errorf("got %q and %v, want %q", got, err, want)
	}
}

func TestAWatchResumesFromBookmarksOutlastsAnOutageAndListsAgainWhenItsPlaceHasExpired(t *testing.T) {
	object := func(name, version string) string {
		return fmt.Sprintf(`{"metadata":{"name":%q,"resourceVersion":%q}}`, name, version)
	}
	event := func(kind EventType, version string) string {
		return fmt.Sprintf(`{"type":%q,"object":%s}`, kind, object("a", version))
	}
	script := []struct {
		asks string
		code int
		body string
	}{
		{"limit=", 200, `{"metadata":{"continue":"more"},"items":[` + object("a", "1") + `]}`},
		{"continue=more", 200, `{"metadata":{"resourceVersion":"5"},"items":[` + object("b", "2") + `]}`},
		{"resourceVersion=5", 200, event(bookmark, "7") + `{"type":"ADDED","object":{"cut`},
		// This follows the outage: an API server that has just started refuses everyone.
		{"resourceVersion=7", 403, `{"kind":"Status"}`},
		{"resourceVersion=7", 200, event(Modified, "8")},
		{"resourceVersion=8", 200, `{"type":"ERROR","object":{"kind":"Status","code":410}}`},
		{"limit=", 200, `{"metadata":{"resourceVersion":"9"},"items":[` + object("a", "8") + `]}`},
		{"resourceVersion=9", 410, `{"kind":"Status"}`},
		{"limit=", 200, `{"metadata":{"resourceVersion":"10"}}`},
		{"resourceVersion=10", 200, event(Deleted, "11")},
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
			return rawReply(next.code, next.body)
		}}, 0)
		var got []string
		err := Watch(t.Context(), client, configMaps, "", nil, func(e Event[corev1.ConfigMap]) error {
			got = append(got, describe(e))
			if e.Type == Deleted {
				return errEnough
			}
			return nil
		})
		want := []string{"ADDED a", "ADDED b", "MODIFIED a", "ADDED a", "DELETED a"}
		if !slices.Equal(got, want) || !errors.Is(err, errEnough) {
			t.Errorf("got %q and %v, want %q", got, err, want)
		}
	})
}

// listingAndThen serves an empty listing, and gives watches the answer.
func listingAndThen(answer serverScript) *scriptedServer {
	return &scriptedServer{answer: func(n int, r *http.Request) (*http.Response, error) {
		if r.URL.Query().Has("watch") {
			return answer(n, r)
		}
		return rawReply(200, `{"metadata":{"resourceVersion":"1"}}`)
	}}
}

func TestAWatchBacksOffWhileItFails(t *testing.T) {
	for name, answer := range map[string]serverScript{
		"429":          always(429, ""),
		"503":          always(503, ""),
		"no answer":    neverAnswer,
		"ends at once": func(int, *http.Request) (*http.Response, error) { return rawReply(200, "") },
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), 10*time.Minute)
			defer cancel()
			server := listingAndThen(answer)
			err := Watch(ctx, clientOver(server, 0), configMaps, "", nil, func(Event[corev1.ConfigMap]) error { return nil })
			if n := server.requests.Load(); n > 30 || !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("%s: ten minutes took %d requests, and ended with %v", name, n, err)
			}
		})
	}
}

func TestAWatchThatIsNotPermittedEndsAndNamesThePermission(t *testing.T) {
	client := clientOver(listingAndThen(always(403, "")), 0)
	err := Watch(t.Context(), client, configMaps, "", nil, func(Event[corev1.ConfigMap]) error { return nil })
	if got, _ := MissingPermission(err); got.String() != "watch configmaps" {
		t.Errorf("got %v, want a refusal to watch", err)
	}
}

func TestAnObjectThatDoesNotFitItsTypeEndsAWatch(t *testing.T) {
	client := clientOver(&scriptedServer{answer: func(int, *http.Request) (*http.Response, error) {
		return rawReply(200, `{"items":[{"metadata":{"name":"a"},"data":1}]}`)
	}}, 0)
	err := Watch(t.Context(), client, configMaps, "", nil, func(Event[corev1.ConfigMap]) error { return nil })
	expectErrorSays(t, err, "decoding a watched ConfigMap")
}
