package kube

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

func podFrom(t *testing.T, text string) (Pod, bool) {
	t.Helper()
	var pod corev1.Pod
	if err := json.Unmarshal([]byte(text), &pod); err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return summarisePod(&pod)
}

func TestEveryWayOfUsingASecretOrConfigMapCounts(t *testing.T) {
	for spec, want := range map[string]string{
		`"volumes": [{"secret": {"secretName": "a"}}, {"configMap": {"name": "b"}}]`:                          "[Secret/a ConfigMap/b]",
		`"volumes": [{"projected": {"sources": [{"secret": {"name": "a"}}, {"configMap": {"name": "b"}}]}}]`:  "[Secret/a ConfigMap/b]",
		`"containers": [{}, {"envFrom": [{"secretRef": {"name": "a"}}, {"configMapRef": {"name": "b"}}]}]`:    "[Secret/a ConfigMap/b]",
		`"containers": [{"env": [{"value": "a"}, {"valueFrom": {"secretKeyRef": {"name": "a"}}}]}]`:           "[Secret/a]",
		`"initContainers": [{"env": [{"valueFrom": {"configMapKeyRef": {"name": "b"}}}]}]`:                    "[ConfigMap/b]",
		`"imagePullSecrets": [{"name": "a"}], "volumes": [{"name": "a", "emptyDir": {}}], "containers": [{}]`: "[]",
	} {
		if pod, _ := podFrom(t, `{"spec": {`+spec+`}}`); fmt.Sprint(pod.Used) != want {
			t.Errorf("%s uses %v, want %s", spec, pod.Used, want)
		}
	}
}

func TestUsesIsSpeltAsForKubectl(t *testing.T) {
	for text, want := range map[string]Use{"Secret/a": {"Secret", "a"}, "secrets/a.b": {"Secret", "a.b"}, "cm/a": {"ConfigMap", "a"}} {
		if got, err := ParseUse(text); err != nil || got != want {
			t.Errorf("%q gives %v, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "a", "Secret/", "Pod/a", "Secret/A", "Secret/ns/a"} {
		if got, err := ParseUse(text); err == nil {
			t.Errorf("%q was taken for %v", text, got)
		}
	}
}

func TestAPodRanBeforeATimeIfEitherClockSaysSo(t *testing.T) {
	moment := time.Date(2030, 1, 1, 0, 0, 5, 0, time.UTC)
	at := func(second int) string { return fmt.Sprintf(`"2030-01-01T00:00:0%dZ"`, second) }
	running := func(second int) string { return `{"state": {"running": {"startedAt": ` + at(second) + `}}}` }
	for name, c := range map[string]struct {
		reported int
		status   string
		want     bool
	}{
		"running since before":       {9, `"containerStatuses": [` + running(4) + `]`, true},
		"started in the same second": {9, `"containerStatuses": [` + running(5) + `]`, false},
		"started later":              {9, `"containerStatuses": [` + running(6) + `]`, false},
		"still waiting":              {1, `"containerStatuses": [{"state": {"waiting": {}}}]`, false},
		"one container of two":       {9, `"containerStatuses": [` + running(6) + `,` + running(2) + `]`, true},
		"a sidecar":                  {9, `"initContainerStatuses": [` + running(2) + `]`, true},
		"a node with a fast clock":   {4, `"containerStatuses": [` + running(9) + `]`, true},
		"finished":                   {1, `"phase": "Failed", "containerStatuses": [` + running(2) + `]`, false},
	} {
		pod, counts := podFrom(t, `{"metadata": {"managedFields": [{"subresource": "status", "time": `+at(c.reported)+`}]}, "status": {`+c.status+`}}`)
		if got := counts && pod.RanBefore(moment); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestANamedTargetPortIsTheFirstTCPPortOfThatName(t *testing.T) {
	port := func(name string, number int, protocol string) string {
		return fmt.Sprintf(`"ports": [{"name": %q, "containerPort": %d, "protocol": %q}]`, name, number, protocol)
	}
	first, second := port("https", 9443, "TCP"), port("https", 8443, "TCP")
	const keepsRunning = `"restartPolicy": "Always", `
	for name, c := range map[string]struct {
		containers, initContainers string
		want                       int32
	}{
		"one container":                    {first, "", 9443},
		"a sidecar repeats the name":       {first + "}, {" + second, "", 9443},
		"UDP comes first":                  {port("https", 9443, "UDP") + "}, {" + second, "", 8443},
		"an init container that runs on":   {"", keepsRunning + first, 9443},
		"ordinary containers come before":  {second, keepsRunning + first, 8443},
		"an init container that ends":      {"", first, 0},
		"no container has a port so named": {port("metrics", 9443, "TCP"), "", 0},
	} {
		pod, _ := podFrom(t, `{"spec": {"containers": [{`+c.containers+`}], "initContainers": [{`+c.initContainers+`}]}}`)
		if got := (ServicePort{Target: intstr.FromString("https")}).On(pod); got != c.want {
			t.Errorf("%s: got port %d, want %d", name, got, c.want)
		}
		if got := (ServicePort{Target: intstr.FromInt32(10250)}).On(pod); got != 10250 {
			t.Errorf("%s: a number needs no declared port, but leads to %d", name, got)
		}
	}
}

func TestAPodIsStoppingFromTheStartOfItsGracePeriod(t *testing.T) {
	const end = `"deletionTimestamp": "2030-01-01T00:00:30Z"`
	start := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	for metadata, want := range map[string]time.Time{
		``: {},
		end + `, "deletionGracePeriodSeconds": 30`: start,
		end: start.Add(30 * time.Second),
	} {
		if pod, _ := podFrom(t, `{"metadata": {`+metadata+`}}`); !pod.Deleted.Equal(want) {
			t.Errorf("%s gives %s, want %s", metadata, pod.Deleted, want)
		}
	}
}
