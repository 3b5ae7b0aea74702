package engine

import (
	"errors"
	"fmt"
	"slices"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
)

// world is an installed webhook to which a history happens.
type world struct {
	*memoryCluster
	// theirs is a second workspace, with a CA of its own, for the same Secret and caller.
	ours, theirs *workspace
	others
	witness
	// saved is a plan of ours, and savedOn the state that it was made on.
	saved   *plan
	savedOn state
}

// caSecretRef is where a webhook resource keeps its CA. Our CA resource uses it too.
var caSecretRef = kube.SecretRef(namespace, secretRef.Name+"-ca")

var requestRef = requestSecretOf(secretRef)

func newWorld(made resources, h history) *world {
	m := newMemoryCluster()
	w := &world{memoryCluster: m, ours: newWorkspace(m), theirs: newWorkspace(m), witness: newWitness()}
	w.ours.resources, w.theirs.resources, m.watch = made, made, w.watchWrite
	if h.Discovers || w.hasOneResource() {
		w.ours.config.targets = nil
	}
	if h.KeysInSecrets {
		w.ours.config.keepKeysIn(caSecretRef.Name)
		w.theirs.config.keepKeysIn("their-ca")
	}
	if h.Adopts {
		w.upgradeChart(step{})
	}
	return w
}

func (w *world) hasOneResource() bool { return w.ours.resources != fourResources{} }

func (w *world) hasIssuer() bool {
	return w.ours.resources == withIssuer{} && !w.ours.config.signsItself
}

// keySecret is the Secret beside the webhook's in which a private key may live: the request's, or else the CA's.
func (w *world) keySecret() kube.Ref {
	if w.hasIssuer() {
		return requestRef
	}
	return caSecretRef
}

// play installs the webhook, and checks the promises after every step. Then applying again has to come to an end.
func (w *world) play(steps []step) error {
	for i, s := range slices.Concat([]step{{Kind: "apply"}}, steps, []step{{Kind: "settle"}}) {
		w.clock.advance(stepTime)
		err := w.take(s)
		if err == nil && !slices.Contains(unseenSteps, s.Kind) {
			err = w.check()
		}
		if err != nil {
			return fmt.Errorf("in step %d, %v: %w", i, s, err)
		}
	}
	return w.converge()
}

// take returns only an error that breaks a promise.
func (w *world) take(s step) error {
	switch s.Kind {
	case "apply":
		return w.applyUndisturbed()
	case "settle":
		return w.settle()
	case "partial apply":
		return errorOf(w.apply(w.ours, 1+s.A%allResources, s.B%(allResources+1)))
	case "faulty apply", "killed apply", "overtaken apply":
		return w.applyDisturbed(s)
	case "stale plan":
		w.stale = w.copy()
		w.interfere(s)
		return errorOf(w.apply(w.ours, allResources, allResources))
	case "saved plan":
		w.saved, _ = w.ours.plan()
		w.savedOn = w.ours.state
	case "apply saved":
		// Terraform refuses a plan that was made on another state.
		if w.saved != nil && w.savedOn == w.ours.state {
			return errorOf(w.applyPlan(w.ours, w.saved, allResources, allResources))
		}
	case "second owner":
		if s.B > 2 {
			w.theirs.undergo(step{Kind: "rotate", A: s.C})
		}
		return errorOf(w.apply(w.theirs, min(2+s.A, allResources), allResources))
	case "state rm":
		w.ours.state.take(theCertificate, state{})
	case "replace":
		w.replace([]int{theCertificate, theCA}[s.A%2], s.B%2 == 0)
	case "destroy":
		return w.destroy(s.A < 2)
	case "restore backup":
		return w.restoreBackup(s)
	case "empty cluster":
		return w.emptyCluster(s)
	default:
		w.happen(s)
	}
	return nil
}

// replace has the next apply replace a resource. A taint also drops its private state.
func (w *world) replace(resource int, taint bool) {
	s := &w.ours.state
	if w.hasOneResource() && !w.hasIssuer() {
		resource = theCertificate
	}
	w.ours.config.replace[resource] = true
	switch {
	case !taint:
	case resource == theCA && s.ca != nil:
		s.ca = &caState{spec: s.ca.spec, certPEM: s.ca.certPEM, keyPEM: s.ca.keyPEM}
	case resource == theCA && s.request != nil:
		s.request = &requestState{spec: s.request.spec, csrPEM: s.request.csrPEM}
	case resource == theCertificate && s.certificate != nil:
		s.certificate = new(*s.certificate)
		s.certificate.Record = nil
	case resource == theCertificate:
		// The provider neither reads nor destroys a webhook that has no record.
		s.webhook = nil
	}
}

// destroy runs terraform destroy, perhaps between the release's removal and its next install.
func (w *world) destroy(uninstalled bool) error {
	if uninstalled {
		w.uninstall()
		defer w.install(nil)
	}
	p, err := w.ours.refresh()
	if err != nil {
		return w.excuse(err)
	}
	before := w.secrets[secretRef]
	w.applying = attempt{workspace: w.ours, plan: p}
	w.ours.state = p.state
	if err := w.ours.destroyAll(&w.ours.state); err != nil {
		return err
	}
	if w.hasOneResource() && !uninstalled && w.secrets[secretRef] != before {
		return errors.New("destroy has not left the Secret that pods use")
	}
	return nil
}

// applyDisturbed applies while one thing goes wrong: at the write or, for an overtaking, the read that C counts.
func (w *world) applyDisturbed(s step) error {
	p, err := w.ours.plan()
	if err != nil {
		return w.excuse(err)
	}
	defer func() { w.faults = faults{forbidden: w.forbidden} }()
	calls := 0
	isTurn := func(turn int) bool { calls++; return calls == 1+turn }
	w.signerFails = s.Kind == "faulty apply" && s.B == 5
	switch {
	case s.Kind == "overtaken apply":
		w.beforeRead = func() {
			if isTurn(s.C + s.B%3*4) {
				w.interfere(s)
			}
		}
	case s.Kind == "killed apply":
		w.afterWrite = func() error {
			w.killed = isTurn(s.C % 4)
			return nil
		}
	case s.A < 2:
		// The write arrives and its reply is lost. The transport sends it again, and gets a conflict or nothing.
		w.afterWrite = func() error {
			if isTurn(s.C % 4) {
				return []error{errConflict, errOutage}[s.A]
			}
			return nil
		}
	default:
		w.beforeWrite = func(object kube.Ref) error {
			if !isTurn(s.C % 4) {
				return nil
			}
			return w.obstruct(object, s)
		}
	}
	return errorOf(w.applyPlan(w.ours, p, allResources, allResources))
}

// obstruct has a write fail, or lose a race for its object.
func (w *world) obstruct(object kube.Ref, s step) error {
	if s.A == 2 {
		return errOutage
	}
	// A restart has no precondition, so nothing could guard it against a write at this very moment.
	if s.A > 3 && object != deploymentRef {
		w.interfere(step{A: s.B, B: s.A + s.C})
	}
	w.relabel(object)
	return nil
}

// apply plans and applies.
func (w *world) apply(ws *workspace, reach, saved int) (failure, err error) {
	p, failure := ws.plan()
	if failure != nil {
		return failure, w.excuse(failure)
	}
	return w.applyPlan(ws, p, reach, saved)
}

// applyPlan returns the apply's failure, and an error if that or anything else in the apply breaks a promise.
func (w *world) applyPlan(ws *workspace, p *plan, reach, saved int) (failure, err error) {
	w.applying = attempt{workspace: ws, plan: p}
	failure = ws.applyPlan(p, reach, saved)
	if _, err := ws.resources.open(w.engine(), ws.state); err != nil {
		return failure, fmt.Errorf("the apply has stored a state that cannot be restored: %w", err)
	}
	if owed := w.applying.mustWarn; owed != "" && failure == nil && !hasCode(ws.warnings, owed) {
		return failure, fmt.Errorf("%w, and does not warn of %s", errHarm, owed)
	}
	return failure, errors.Join(w.breach, w.excuse(failure))
}
