package engine

import (
	"strconv"
	"time"

	"pgregory.net/rapid"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
)

// stepTime is under a second, so that some steps share a timestamp.
const stepTime = 300 * time.Millisecond

// ownSteps are what happens to a webhook that nobody else writes to. A kind that is repeated is drawn more often.
var ownSteps = []string{
	"partial apply", "rotate", "partial apply", "restart", "rotate", "apply", "partial apply",
	"jump", "renew", "overlap", "rename", "validity", "write-only", "bridge", "client auth",
}

func historiesOf(kinds []string) *rapid.Generator[[]step] {
	return rapid.SliceOfN(rapid.Custom(func(t *rapid.T) step {
		number := rapid.IntRange(0, 4)
		return step{rapid.SampledFrom(kinds).Draw(t, "kind"), number.Draw(t, "a"), number.Draw(t, "b"), number.Draw(t, "c")}
	}), 15, 40)
}

// step is one thing that happens. Its numbers mean what kind makes of them.
type step struct {
	Kind    string
	A, B, C int
}

var jumps = []time.Duration{time.Hour, day, 25 * day, 61 * day, 100 * day}

// undergo takes a step that changes the configuration, the time or a pod.
func (w *workspace) undergo(s step) {
	config, clock := &w.config, w.cluster.clock
	switch s.Kind {
	case "rotate":
		if config.certificate.CA = (pki.CA{}); s.A == 0 {
			config.certificate.CA = customCA(clock.Now(), pathLenZero)
		}
		config.ca.Triggers = map[string]string{"at": clock.Now().String()}
	case "renew":
		config.certificate.Triggers = map[string]string{"n": strconv.Itoa(s.A*10 + s.B)}
	case "rename":
		config.certificate.Names.DNS = []string{"a.example.com", "*.example.org"}[:s.A%3]
	case "validity":
		config.certificate.Lifetime.Validity = []time.Duration{10 * day, 90 * day, 200 * day}[s.A%3]
	case "overlap":
		config.certificate.Overlap = []*time.Duration{nil, new(time.Duration), new(day)}[s.A%3]
	case "bridge":
		config.certificate.NoBridge = s.A%2 == 1
	case "client auth":
		config.certificate.ClientAuth = new(s.A%2 == 0)
	case "write-only":
		config.writeOnly = s.A%2 == 0
	case "restart":
		w.cluster.evict(s.A % 2)
	case "jump":
		clock.advance(jumps[s.A%len(jumps)])
	default:
		panic("no such step: " + s.Kind)
	}
}
