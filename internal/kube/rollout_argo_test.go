package kube

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
)

func atSecond(second int) string { return fmt.Sprintf("2030-01-01T00:00:%02dZ", second) }

func argoPod(created int, ready string) string {
	return fmt.Sprintf(`{"metadata": {"creationTimestamp": %q, "labels": {"app": "a", %q: "abc"}},
		"status": {"conditions": [{"type": "Ready", "status": %q}]}}`, atSecond(created), argoPodLabel, ready)
}

// restartedRollout has two replicas, and its status says that the restart at second 10 is done. Its API server's
// Date is at second 15. If pods is nil they may not be listed. patches gets the body of each patch.
func restartedRollout(t *testing.T, strategy string, pods []string) (_ *Client, _ Workload, patches chan []byte) {
	t.Helper()
	rollout := json.RawMessage(fmt.Sprintf(`{"metadata": {"namespace": "a", "name": "web"},
		"spec": {"replicas": 2, "selector": {"matchLabels": {"app": "a"}}, "strategy": {%q: {}}, "restartAt": %[2]q},
		"status": {"phase": "Healthy", "availableReplicas": 2, "restartedAt": %[2]q}}`, strategy, atSecond(10)))
	patches = make(chan []byte, 1)
	client := clientOfHandler(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Date", "Tue, 01 Jan 2030 00:00:15 GMT")
		switch {
		case r.Method == http.MethodPatch:
			body, _ := io.ReadAll(r.Body)
			patches <- body
		case strings.HasSuffix(r.URL.Path, "/rollouts"):
			fmt.Fprintf(w, `{"items": [%s]}`, rollout)
		case strings.HasSuffix(r.URL.Path, "/rollouts/web"):
			_, _ = w.Write(rollout)
		case pods == nil:
			http.Error(w, `{"kind": "Status"}`, http.StatusForbidden)
		default:
			fmt.Fprintf(w, `{"items": [%s]}`, strings.Join(pods, ","))
		}
	})
	kind := customKind(resource{"Rollout", "argoproj.io/v1alpha1", "rollouts"})
	w, _ := kind.workload(listedWorkload{rollout, kind.inspect(rollout)}, WorkloadQuery{Namespace: "a", Annotation: "stamp"})
	return client, w, patches
}

func TestABlueGreenRestartIsDoneOnlyWhenItsPodsAreNewAndReady(t *testing.T) {
	old, fresh, starting := argoPod(9, "True"), argoPod(10, "True"), argoPod(11, "False")
	ofADeployment := strings.Replace(old, argoPodLabel, "pod-template-hash", 1)
	for name, c := range map[string]struct {
		pods []string
		want Shortfall
	}{
		"an old pod is left":         {[]string{old, fresh}, Shortfall{Lack: OldPodsRemain, Have: 1}},
		"the last pod was evicted":   {[]string{fresh}, Shortfall{TooFewReady, 1, 2}},
		"its successor is starting":  {[]string{fresh, starting}, Shortfall{TooFewReady, 1, 2}},
		"all are new":                {[]string{fresh, fresh}, Shortfall{}},
		"a Deployment shares labels": {[]string{fresh, fresh, ofADeployment}, Shortfall{}},
		"pods may not be listed":     {nil, Shortfall{}},
	} {
		client, w, _ := restartedRollout(t, "blueGreen", c.pods)
		got, err := client.Reread(t.Context(), w)
		if err != nil || got.Waiting != c.want {
			t.Errorf("%s: got %+v and %v, want %+v", name, got, err, c.want)
		}
	}

	client, w, _ := restartedRollout(t, "blueGreen", []string{old, fresh})
	if got, err := client.RereadTogether(t.Context(), w); err != nil || got.Finished() {
		t.Errorf("a shared listing gave %+v and %v, want an unfinished restart", got, err)
	}
}

func TestARestartSparesNoPodOfARolloutWhateverTheDateHeaderSays(t *testing.T) {
	for name, c := range map[string]struct {
		pods []string
		want int
	}{
		"the Date is behind":      {[]string{argoPod(30, "True"), argoPod(20, "True")}, 31},
		"the Date is ahead":       {[]string{argoPod(12, "True")}, 13},
		"only an earlier restart": {[]string{}, 11},
		"pods may not be listed":  {nil, 16},
	} {
		client, w, patches := restartedRollout(t, "canary", c.pods)
		if err := client.Restart(t.Context(), w, "revision"); err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		want := fmt.Sprintf(`"restartAt":%q`, atSecond(c.want))
		if got := string(<-patches); !strings.Contains(got, want) {
			t.Errorf("%s: the patch is %s, want %s", name, got, want)
		}
	}
}
