package webhook

import (
	"testing"
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
)

func TestAPodMayHoldWhatItsSecretHeldSinceThePodWasCreated(t *testing.T) {
	at := func(second int) time.Time { return now.Add(time.Duration(second) * time.Second) }
	// The Secret got its present content in second 5.
	for _, c := range []struct {
		name                               string
		podCreated, started, secretCreated int
		want                               bool
	}{
		{"created before the write", 2, 3, 1, true},
		{"though it started later, since its node may have a stale copy", 2, 7, 1, true},
		{"created in the second of the write", 5, 5, 1, false},
		{"created later", 6, 6, 1, false},
		{"it waited for the Secret to exist", 2, 6, 5, false},
		{"it ran before the Secret was made again", 2, 3, 5, true},
	} {
		pod := kube.Pod{Created: at(c.podCreated), Since: at(c.started), Scheduled: true}
		if got := MayPredate(pod, at(5), at(c.secretCreated)); got != c.want {
			t.Errorf("%s: got %t", c.name, got)
		}
	}
}
