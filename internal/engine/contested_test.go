package engine

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
)

// contestedSteps add what others do to a webhook, and what goes wrong on its node.
var contestedSteps = slices.Concat([]string{
	"apply", "chart", "rotate", "overtaken apply", "restore", "restart", "delete", "stale mounts", "overlap", "jump",
	"saved plan", "apply saved", "hot reload", "reload", "stuck", "chart",
}, ownSteps, []string{"state rm", "second owner", "delete CA"})

// contested is an installed webhook that others write to as well. They may break it, so it checks rules 1 and 2.
type contested struct {
	*memoryCluster
	// theirs is a second workspace, with a CA of its own, for the same Secret and caller.
	ours, theirs *workspace
	// saved is a plan of ours, and savedOn the state that it was made on.
	saved   *plan
	savedOn state
	// chart is the pair that the chart rendered last.
	chart pki.Serving
	// backups has each Secret that a workspace wrote.
	backups []*kube.Secret
	// creating is set during an apply that creates its certificate.
	creating bool
	// broken is the first breach of rule 1.
	broken error
}

func newContested(keysInSecrets bool) *contested {
	m := newMemoryCluster()
	c := &contested{memoryCluster: m, ours: newWorkspace(m), theirs: newWorkspace(m)}
	if m.watch = c.watchWrite; keysInSecrets {
		c.ours.config.keepKeysIn("our-ca")
		c.theirs.config.keepKeysIn("their-ca")
	}
	must(0, c.ours.apply())
	return c
}

func (c *contested) accepts(chain pki.Certs) error {
	return chain.Verify(c.bundle(), testHost, c.clock.Now())
}

// fault is why the webhook does not work, or nil.
func (c *contested) fault() error {
	for _, pod := range c.pods {
		if err := c.accepts(pod.chain); pod.Ready && err != nil {
			return fmt.Errorf("%s: %w", pod.Ref, err)
		}
	}
	return nil
}

// watchWrite is rule 1. A pod may start at any moment, so the Secret's pair counts too, if that was accepted.
func (c *contested) watchWrite(object kube.Ref) func() {
	worked, couldStart := len(c.served()) > 0 && c.fault() == nil, c.accepts(c.mountable()) == nil
	// Edge: a new certificate finds no pair to adopt or to bridge from, as when it is replaced together with its CA.
	excused := object == secretRef && c.creating && !DefaultKeys.found(c.secrets[secretRef]).Usable(testHost, c.clock.Now())
	return func() {
		if object == secretRef {
			c.backups = append(c.backups, c.secrets[secretRef])
		}
		// Edge: the node gives a restarted pod the pair that we have just overwritten, which callers refuse.
		stale := func(pod *memoryPod) bool { return pod.stale && c.accepts(pod.chain) != nil }
		if !worked || c.broken != nil || excused || object == deploymentRef && slices.ContainsFunc(c.pods, stale) {
			return
		}
		if err := c.fault(); err != nil {
			c.broken = fmt.Errorf("rule 1: a write of %s breaks %w", object.Kind, err)
		} else if err := c.accepts(c.mountable()); couldStart && err != nil {
			c.broken = fmt.Errorf("rule 1: a write of %s breaks the next pod: %w", object.Kind, err)
		}
	}
}

// check is rule 1 for the writes so far, and rule 2 for each workspace that has all its resources.
func (c *contested) check() error {
	fault := c.fault()
	if c.broken != nil || fault == nil {
		return c.broken
	}
	for i, w := range []*workspace{c.ours, c.theirs} {
		if w.state.certificate == nil || w.state.trigger == nil {
			continue
		}
		if p, err := w.refresh(); err != nil || len(p.pending()) == 0 {
			return errors.Join(fmt.Errorf("rule 2: workspace %d passes over %w", i, fault), err)
		}
	}
	return nil
}

func (c *contested) take(s step) error {
	c.clock.advance(stepTime)
	switch s.Kind {
	case "apply":
		return c.apply(c.ours, allResources, allResources, step{})
	case "partial apply":
		return c.apply(c.ours, 1+s.A%allResources, s.B, step{})
	case "overtaken apply":
		return c.apply(c.ours, allResources, allResources, s)
	case "second owner":
		if s.B > 2 {
			c.theirs.undergo(step{Kind: "rotate", A: s.C})
		}
		return c.apply(c.theirs, min(2+s.A, allResources), allResources, step{})
	case "saved plan":
		c.saved, c.savedOn = must(c.ours.plan()), c.ours.state
	case "apply saved":
		// Terraform refuses a plan that was made on another state.
		if c.saved != nil && c.savedOn == c.ours.state {
			return errorOf(c.applyPlan(c.ours, c.saved, allResources, allResources, step{}))
		}
	case "state rm":
		c.ours.state.certificate = nil
	case "delete CA":
		delete(c.secrets, c.ours.config.ca.Secret)
	case "chart":
		c.upgradeChart(s)
	case "restore":
		c.restore(c.backups[max(0, len(c.backups)-1-s.A/3)], s.B%2 == 0)
	case "delete":
		if s.A%2 == 0 {
			delete(c.secrets, secretRef)
		} else {
			c.putSecret(secretData{"tls.crt": {}, "tls.key": {}, "ca.crt": {}})
		}
	case "stale mounts":
		c.staleMounts = 1 + s.A%2
	case "hot reload":
		c.hotReload = s.A < 4
	case "reload":
		c.reload(s.A % 2)
	case "stuck":
		c.stuck, c.ours.config.noWait = s.A < 3, s.B%2 == 1
	default:
		c.ours.undergo(s)
	}
	c.runPods()
	return nil
}

// overtake has someone write between a plan and one of its resources, as a release in the same apply does.
func (c *contested) overtake(s step, resource int) {
	switch {
	case s.C == 0 && resource == theCertificate+s.B%3:
		must(0, c.take(step{Kind: []string{"restore", "delete"}[s.B%2], A: s.A}))
	case s.C > 0 && resource == theCertificate+s.C%3:
		c.upgradeChart(s)
	}
	c.runPods()
}

// upgradeChart overwrites the Secret, caBundle or both with a pair of the chart's own, and may roll the pods.
func (c *contested) upgradeChart(s step) {
	if c.chart.Chain == nil || s.B < 3 {
		c.chart = issued(testCA(c.clock.Now()), c.clock.Now())
	}
	if s.A < 3 {
		c.putSecret(dataOf(c.chart))
	}
	switch s.A {
	case 0, 3:
		c.putBundle(c.chart.Bundle())
	case 1:
		c.putBundle(c.bundle().With(c.chart.CA.Cert))
	case 4:
		c.putBundle(nil)
	}
	if s.B%2 == 0 {
		c.evict(0)
		c.evict(1)
	}
}

// restore puts a Secret's data back by hand, and perhaps its annotations.
func (c *contested) restore(backup *kube.Secret, annotations bool) {
	want := kube.SecretFields{Type: kube.SecretTLS, Data: backup.Data}
	if annotations {
		want.Annotations = backup.Annotations
	}
	c.patchSecret("kubectl", secretRef, want)
}

// apply plans and applies. The step, if it has a kind, overtakes the apply.
func (c *contested) apply(w *workspace, reach, saved int, overtaking step) error {
	return errorOf(c.applyPlan(w, must(w.plan()), reach, saved, overtaking))
}

// applyPlan returns the code of an error that the history gives cause for, and any other error as it is.
func (c *contested) applyPlan(w *workspace, p *plan, reach, saved int, overtaking step) (Code, error) {
	var mark string
	c.creating = p.state.certificate == nil
	w.meanwhile = func(resource int) {
		if overtaking.Kind != "" {
			c.overtake(overtaking, resource)
		}
		if resource == theCertificate {
			mark = markOn(c.secrets[secretRef])
		}
	}
	err := w.applyPlan(p, reach, saved)
	var expected bool
	switch codeOf(err) {
	case RestartFailed:
		// The rollout cannot end, or its pods would be refused.
		expected = c.stuck || c.accepts(c.mountable()) != nil
	case WaitedTooLong:
		expected = !c.bundle().Has(w.signer)
	case Displaced:
		expected = mark != p.state.certificate.restore(c.engine()).Record.Owner.mark()
	}
	if expected {
		return codeOf(err), nil
	}
	return "", err
}

// converge mends the node, and applies until the plan is empty. If we were displaced, it takes the Secret back.
func (c *contested) converge() error {
	c.stuck, c.staleMounts = false, 0
	c.clock.advance(time.Minute)
	c.runPods()
	for applies := 0; ; applies++ {
		p := must(c.ours.plan())
		if p.empty() {
			return c.fault()
		}
		if applies == 7 {
			return fmt.Errorf("seven applies do not converge: %v", p.pending())
		}
		failure, err := c.applyPlan(c.ours, p, allResources, allResources, step{})
		if err := errors.Join(err, c.check()); err != nil {
			return err
		}
		if failure == Displaced {
			c.ours.state.certificate = nil
		}
	}
}
