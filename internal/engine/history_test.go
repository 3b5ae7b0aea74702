package engine

import (
	"slices"
	"strconv"
	"time"

	"pgregory.net/rapid"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
)

// stepTime is under a second, so that some steps share a timestamp.
const stepTime = 300 * time.Millisecond

// history is how a webhook is installed, and what happens to it then.
type history struct {
	// Adopts is set if a chart's pair is in service at first, and Discovers if the bundle finds its callers.
	KeysInSecrets, Adopts, Discovers bool
	Steps                            []step
}

// step is one thing that happens. Its numbers mean what kind makes of them.
type step struct {
	Kind    string
	A, B, C int
}

// routine is in every history. A kind that is repeated is drawn more often.
var routine = []string{"apply", "rotate", "partial apply", "rotate", "restart", "renew", "jump", "overlap", "settle"}

// themes are the other steps. A history has only some themes, so that their steps meet often.
var themes = [][]string{
	{"chart", "overtaken apply", "chart", "restore Secret", "delete", "saved plan", "apply saved"},
	{"faulty apply", "killed apply", "stale plan", "faulty apply", "killed apply"},
	{"caller by URL", "outside caller", "dead caller", "stranger", "metrics", "rename"},
	{"forbid", "forbid", "probing"},
	{"key storage", "replace", "destroy", "state rm", "delete CA", "their CA", "their data", "second owner"},
	{"back up", "restore backup", "empty cluster"},
	{"stale mounts", "hot reload", "reload", "stuck"},
	{"rename", "validity", "write-only", "bridge", "client auth", "partial apply", "rotate", "signer"},
}

// unseenSteps change nothing that a refresh sees, so there is nothing new to check after them.
var unseenSteps = []string{
	"rotate", "renew", "overlap", "rename", "validity", "write-only", "bridge", "client auth", "key storage",
	"saved plan", "back up", "stale mounts", "signer",
}

var histories = rapid.Custom(func(t *rapid.T) history {
	h := history{
		KeysInSecrets: rapid.Bool().Draw(t, "keys in Secrets"),
		Adopts:        rapid.Bool().Draw(t, "adopts"),
		Discovers:     rapid.Bool().Draw(t, "discovers"),
	}
	kinds := slices.Clone(routine)
	for _, theme := range themes {
		if rapid.Bool().Draw(t, theme[0]) {
			kinds = append(kinds, theme...)
		}
	}
	h.Steps = rapid.SliceOfN(rapid.Custom(func(t *rapid.T) step {
		// rapid favours small numbers, so each is spread over its range.
		draw := func(name string, n int) int { return int(rapid.Uint32().Draw(t, name) * 2654435761 >> 8 % uint32(n)) }
		return step{kinds[draw("kind", len(kinds))], draw("a", 6), draw("b", 6), draw("c", 6)}
	}), 15, 40).Draw(t, "steps")
	return h
})

var jumps = []time.Duration{time.Hour, day, 25 * day, 61 * day, 100 * day}

// undergo takes a step that changes the configuration, the time or a pod.
func (w *workspace) undergo(s step) {
	config, clock := &w.config, w.cluster.clock
	switch s.Kind {
	case "rotate":
		config.certificate.CA = pki.CA{}
		if s.A == 0 {
			config.certificate.CA = customCA(clock.Now(), pathLenZero)
		}
		config.ca.Triggers = map[string]string{"at": clock.Now().String()}
		if s.B > 0 {
			config.issuer = rootIssuer(clock.Now())
		}
		if s.B < 3 {
			config.issuer = config.issuer.withIntermediate(clock.Now())
		}
	case "signer":
		config.signsItself = !config.signsItself
	case "renew":
		config.certificate.Triggers = map[string]string{"n": strconv.Itoa(s.A*10 + s.B)}
	case "rename":
		config.certificate.Names.DNS = []string{urlHost, "*.example.org"}[:s.A%3]
		config.certificate.Names.Others = []string{goneRef.Name}[:s.B%2]
	case "validity":
		config.certificate.Lifetime.Validity = []time.Duration{10 * day, 90 * day, 200 * day}[s.A%3]
	case "overlap":
		config.certificate.Overlap = []*time.Duration{new(time.Duration), nil, new(day)}[s.A%4%3]
	case "bridge":
		config.certificate.NoBridge = s.A%2 == 1
	case "client auth":
		config.certificate.ClientAuth = new(s.A%2 == 0)
	case "write-only":
		config.writeOnly = s.A%2 == 0
	case "key storage":
		config.switchKeyStorage(s.A%2 == 0)
	case "restart":
		w.cluster.evict(s.A % 2)
	case "jump":
		clock.advance(jumps[s.A%len(jumps)])
	default:
		panic("no such step: " + s.Kind)
	}
}

// switchKeyStorage moves the keys into Secrets, or into state. The CA may then go on having a copy in its Secret.
func (c *config) switchKeyStorage(keepCopy bool) {
	if !c.ca.KeyInSecret {
		c.keepKeysIn(caSecretRef.Name)
		return
	}
	c.ca.KeyInSecret, c.certificate.KeyInSecret = false, false
	if !keepCopy {
		c.ca.Secret = kube.Ref{}
	}
}
