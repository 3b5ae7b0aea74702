package engine

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/report"
)

// The promises, as the errors that say that one is broken.
var (
	errHarm       = errors.New("a write breaks a call that worked")
	errDataLost   = errors.New("a write destroys someone else's data")
	errSilent     = errors.New("a refresh passes over a broken caller")
	errUnrepaired = errors.New("three applies neither repair the webhook nor fail")
	errNotWhole   = errors.New("one apply does not make the cluster whole")
	errUnfinished = errors.New("one apply of the webhook resource does not finish the job")
	errEndless    = errors.New("applying again comes to no end")
	errNoCause    = errors.New("an apply fails for no cause")
)

// scene is what the world was like before a write.
type scene struct {
	object kube.Ref
	secret *kube.Secret
	// chain is the webhook's Secret's.
	chain  pki.Certs
	unseen bool
}

// watchWrite checks each write of the engine's for harm to a call, and for loss of data.
func (w *world) watchWrite(object kube.Ref) func() {
	protected := w.protected()
	unseen := w.servesUnseenPair(w.applying.workspace, w.applying.plan.state)
	before := scene{object, w.secrets[object], w.mountable(), unseen}
	return func() {
		if object == secretRef && w.secrets[object] != nil {
			w.copies = append(w.copies, w.secrets[object])
		}
		if w.breach == nil && before.secret != nil {
			w.breach = w.lostData(object, before.secret)
		}
		for _, c := range protected {
			if err := w.outcome(c); w.breach == nil && err != nil && !w.isEdge(before, c) {
				w.breach = fmt.Errorf("%w: that of %s, from %s: %w", errHarm, object, c, err)
			}
		}
	}
}

// isEdge reports harm that the guide "How it works" allows, under "Edge cases" and "Writes that wait".
func (w *world) isEdge(before scene, c call) bool {
	if before.unseen {
		return true
	}
	if before.object == deploymentRef && slices.Contains(w.forbidden, "pods") {
		// Pods cannot be listed, so a restart is not checked.
		w.applying.mustWarn = "restart-unchecked"
		return true
	}
	host := w.hostOf(c.caller)
	configured := w.hasOneResource() && w.applying.workspace.config.certificate.Names.Cover(host)
	if before.object == deploymentRef && w.blind() && !configured && !w.mountable().IsFor(host) {
		// Pods cannot be asked, so nothing shows that they serve a name that the Secret has lost.
		return true
	}
	restored := w.applying.disturbed && parsed(w.secrets[secretRef]).Writer() == "kubectl"
	if before.object == deploymentRef && w.blind() && restored && w.mountable().IsFor(host) {
		// Pods cannot be asked, so they are taken to serve the earlier pair already.
		return true
	}
	if before.object == deploymentRef {
		// A restart follows a repair, and a node still has the pair that we overwrote.
		// Or callers cannot be listed, and pods get the pair that one of the edges below has let into the Secret.
		return c.pod != nextPod && w.pods[c.pod].stale ||
			w.callersHidden() && parsed(w.secrets[secretRef]).Writer() == kube.FieldManager
	}
	if before.object != secretRef {
		return false
	}
	prior := must(w.applying.workspace.resources.open(w.engine(), w.applying.plan.state))
	isGone := func(chain pki.Certs) bool {
		return w.foreign[chain.PEM()] && !chain.SameLeaf(before.chain) && !chain.SameLeaf(prior.Serving.Chain)
	}
	switch {
	case prior.Serving.Chain == nil && !(pki.Pair{Chain: before.chain}).Usable(testHost, w.clock.Now()):
		// A new certificate finds no usable pair in its Secret, while pods still serve one.
		return true
	case w.blind() && slices.ContainsFunc(w.served(), isGone):
		// Pods cannot be asked, and serve a chart's pair that is in no Secret any more.
		return true
	case !w.callersHidden():
		return false
	case prior.Record.Waits > 0 && !before.chain.Equal(prior.Serving.Chain):
		// Callers cannot be listed, so a repair waits for only one apply.
		return true
	}
	// Callers cannot be listed, so a dropped name or bridge is only a warning.
	w.applying.mustWarn = "callers-unchecked"
	last := before.chain
	if last == nil {
		last = prior.Serving.Chain
	}
	livesOnBridge := len(last) > 1 && w.call(c.caller, last[:1]) != nil
	return livesOnBridge || !w.mountable().IsFor(host)
}

func (w *world) hostOf(caller kube.Ref) string { return w.holders[caller].Slots[0].Host() }

// servesUnseenPair reports the two edges for pods that cannot be asked: a new one has loaded the
// old pair, or one serves a pair of which neither the Secret nor the state has a trace.
func (w *world) servesUnseenPair(ws *workspace, s state) bool {
	return w.blind() && slices.ContainsFunc(w.pods, func(pod *memoryPod) bool {
		if !pod.Ready || pod.chain.SameLeaf(w.mountable()) {
			return false
		}
		c := must(ws.resources.open(w.engine(), s))
		return pod.stale || c.Serving.Chain == nil || !pod.chain[:1].LeadsTo(c.Serving.Bundle())
	})
}

// lostData fails if a value that someone else wrote has gone from a Secret. The serving pair may be
// overwritten, since the guard covers that, and so may a CA that we have adopted. Neither may be deleted.
func (w *world) lostData(ref kube.Ref, before *kube.Secret) error {
	after := w.secrets[ref]
	for key, value := range before.Data {
		if !w.foreign[string(value)] || after != nil && bytes.Equal(after.Data[key], value) {
			continue
		}
		replaceable := key != "token" && (ref == secretRef || w.hasOwnCA(w.applying.plan.state, before))
		// ca.crt is a copy of what is public.
		if key != "ca.crt" && (after == nil || !replaceable) {
			return fmt.Errorf("%w: %s of %s", errDataLost, key, ref)
		}
		// The rotation of an adopted CA keeps it as a previous CA, which is ours to drop.
		w.foreign[string(value)] = ref == secretRef
	}
	return nil
}

// hasOwnCA reports whether a Secret holds the CA that is in this state.
func (w *world) hasOwnCA(s state, secret *kube.Secret) bool {
	if secret == nil {
		return false
	}
	if s.webhook != nil {
		own := s.webhook.restore(w.engine()).CA
		return own != nil && own.CertPEM == string(secret.Data["tls.crt"])
	}
	return s.ca != nil && s.ca.certPEM == string(secret.Data["tls.crt"])
}

// check fails if a write has broken a promise, or if a workspace's refresh would not name a broken caller.
func (w *world) check() error {
	if w.breach != nil {
		return w.breach
	}
	if len(w.mountable()) > 1+pki.MaxPrevious {
		return fmt.Errorf("the chain has %d certificates", len(w.mountable()))
	}
	return errors.Join(w.checkNamed(w.ours), w.checkNamed(w.theirs))
}

func (w *world) checkNamed(ws *workspace) error {
	s := ws.state
	if s.webhook == nil && (s.certificate == nil || s.bundle == nil || s.trigger == nil) {
		// Its plan creates resources, and so is not silent.
		return nil
	}
	broken := w.brokenCallers(ws)
	if len(broken) == 0 {
		return nil
	}
	p, err := ws.plan()
	if err != nil {
		return w.excuse(err)
	}
	out := p.report()
	if hasCode(out.Pending, "displaced") {
		// The webhook is another workspace's now, and the plan says that.
		return nil
	}
	said := textOf(slices.Concat(out.Pending, out.Warnings)...)
	if p.restarts {
		said += "\n" + deploymentRef.String() + " may restart"
	}
	for caller, fault := range broken {
		names := []kube.Ref{caller, w.holders[caller].Slots[0].Service}
		if len(w.served()) == 0 {
			// That is no fault of one caller's, even if it calls a URL.
			names = append(names, serviceRef)
		}
		if w.isUnknown(caller) {
			// The verdict is "unknown", so it is enough to name what may be the cause.
			names = append(names, secretRef, deploymentRef, w.pods[0].Ref, w.pods[1].Ref)
			// A rollout that is not waited for is no fault until it is stuck.
			rolling := ws.config.noWait && w.workload().Waiting.Lack == kube.OldPodsRemain
			if rolling || w.servesUnseenPair(ws, ws.state) {
				continue
			}
		}
		isSaid := func(name kube.Ref) bool { return name.Name != "" && strings.Contains(said, name.String()) }
		if !slices.ContainsFunc(names, isSaid) {
			return fmt.Errorf("%w: %w. It says only:\n%s", errSilent, fault, said)
		}
	}
	return nil
}

// isUnknown reports a caller whose fault no resource can see. Pods cannot be asked, and the Secret does not show
// it either, or only the bundle sees the caller and only the certificate the Secret.
func (w *world) isUnknown(caller kube.Ref) bool {
	if !w.blind() || caller == deadRef {
		return false
	}
	return w.callersHidden() || w.mountable() == nil || w.call(caller, w.mountable()) == nil
}

// brokenCallers has the fault of each broken caller that is the workspace's, and that its role may see.
func (w *world) brokenCallers(ws *workspace) map[kube.Ref]error {
	broken := map[kube.Ref]error{}
	for _, caller := range liveCallers {
		if w.exists(caller) && w.fault(caller) != nil {
			broken[caller] = w.fault(caller)
		}
	}
	if w.exists(deadRef) && !slices.Contains(w.forbidden, "services") {
		broken[deadRef] = fmt.Errorf("%s has no Service", deadRef)
	}
	if len(broken) == 0 {
		return nil
	}
	chain := ws.certificate().Serving.Chain
	for caller := range broken {
		entry := w.holders[caller].Slots[0]
		named := ws.state.bundle != nil && slices.Contains(ws.state.bundle.attributes.Matched, caller)
		// A caller by URL that has no bundle trusts the public roots.
		// If its host is not ours, only pods lead to the Secret.
		unknown := entry.URL != "" &&
			(len(entry.Bundle) == 0 || !chain.IsFor(urlHost) && slices.Contains(w.forbidden, "pods"))
		if unknown || !named && (w.callersHidden() || !chain.IsFor(entry.Host())) {
			delete(broken, caller)
		}
	}
	return broken
}

func hasCode(findings []report.Finding, code report.Code) bool {
	return slices.ContainsFunc(findings, func(f report.Finding) bool { return f.Code == code })
}

// excuse returns nil if there is no failure, or if the history has given cause for it.
func (w *world) excuse(failure error) error {
	switch {
	case failure == nil, errors.Is(failure, errInconsistent):
		return failure
	case isRefusal(failure), errors.Is(failure, errKilled), errors.Is(failure, errSigner),
		strings.Contains(failure.Error(), errOutage.Error()):
		return nil
	case w.hasCause(codeOf(failure), failure.Error()):
		return nil
	}
	return fmt.Errorf("%w: %s: %w", errNoCause, codeOf(failure), failure)
}

func (w *world) hasCause(code report.Code, text string) bool {
	ws := w.applying.workspace
	c := must(ws.resources.open(w.engine(), ws.reached))
	switch code {
	case "restart-failed":
		// The rollout cannot end, or its pods would not have our pair, or would be refused.
		refuses := func(caller kube.Ref) bool { return w.exists(caller) && w.call(caller, w.mountable()) != nil }
		overwritten := w.applying.disturbed || !w.mountable().SameLeaf(c.Serving.Chain)
		return w.stuck || overwritten || slices.ContainsFunc(allCallers, refuses)
	case "waited-too-long":
		return w.callersHidden() || slices.ContainsFunc(allCallers, func(caller kube.Ref) bool {
			if !w.exists(caller) || !strings.Contains(text, caller.String()) {
				return false
			}
			return !c.Spec.Names.Cover(w.hostOf(caller)) || !w.bundleOf(caller).Has(c.Serving.CA.Cert)
		})
	case "displaced":
		// The apply goes by its plan, even if someone has put our mark back since.
		return parsed(w.secrets[secretRef]).Mark() != c.Record.Owner.mark() || hasCode(w.applying.plan.pending(), code)
	case "ca-secret-has-other", "ca-secret-occupied", "ca-secret-unusable", "ca-key-went-missing", "ca-secret-missing",
		"ca-key-not-found":
		return !w.hasOwnCA(ws.reached, w.secrets[ws.caSecret()])
	case "request-displaced":
		return parsed(w.secrets[requestRef]).Mark() != ws.reached.request.restore().Record.Owner.mark()
	case "issued-key-not-found", "request-key-went-missing":
		return ws.reached.request.restore().keyIn(parsed(w.secrets[requestRef])) == ""
	case "request-secret-occupied":
		return w.holdsForeignData(requestRef)
	case "issued-refused":
		return lacksDates(ws.reached) && !w.clock.Now().Before(ws.reached.signer.Chain[0].NotAfter)
	}
	return false
}

// lacksDates reports a request that has never seen its certificate in the Secret, and so cannot tell when that is due.
func lacksDates(s state) bool {
	return s.request != nil && s.request.restore().Record.Term.End.IsZero()
}

func (w *world) holdsForeignData(ref kube.Ref) bool {
	return slices.ContainsFunc(parsed(w.secrets[ref]).Texts(), func(value []byte) bool { return w.foreign[string(value)] })
}

// targetFault is why one of our targets does not work, or nil.
func (w *world) targetFault() error {
	for _, caller := range liveCallers {
		named := caller != byURLRef || slices.Contains(w.ours.config.certificate.Names.DNS, urlHost)
		if w.isTarget(w.ours, caller) && named && w.fault(caller) != nil {
			return w.fault(caller)
		}
	}
	return nil
}

// applyUndisturbed also checks that the webhook resource leaves nothing to do, unless it has to wait for others.
func (w *world) applyUndisturbed() error {
	// After a restart onto a stale pair, the next one waits until the nodes have caught up.
	c := w.ours.certificate()
	revised, _ := c.Revision.Time()
	lags := len(c.Record.MovedFor) > 0 && w.clock.Now().Sub(revised) < mountLag
	waits := w.stuck || w.staleMounts > 0 || w.blind() || lags
	failure, err := w.apply(w.ours, allResources, allResources)
	if failure != nil || err != nil || waits || !w.hasOneResource() {
		return err
	}
	p, err := w.ours.plan()
	warned := textOf(w.ours.warnings...)
	// Only the user can end the wait for a name that is still called.
	if err != nil || p.empty() || strings.Contains(warned, "which the new certificate is not for") {
		return w.excuse(err)
	}
	if left := p.pending(); len(left) == 1 && hasCode(left, "previous-key-due") {
		// After a lost state write, a rotation keeps an old key beyond its time, to sign the bridge with.
		return nil
	}
	if left := p.pending(); len(left) == 1 && hasCode(left, "request-owed") && lacksDates(w.ours.state) {
		// The apply has put back a certificate that is due.
		return nil
	}
	return fmt.Errorf("%w: it warns of\n%s\nand leaves\n%s", errUnfinished, warned, textOf(p.pending()...))
}

// repairNode ends what no apply can end.
func (w *world) repairNode() {
	w.stuck, w.staleMounts = false, 0
	w.clock.advance(time.Minute)
	w.runPods()
}

// settle checks that three applies repair the webhook, unless one of them fails.
func (w *world) settle() error {
	w.repairNode()
	applies := 3
	creates := !w.hasOneResource() && (w.ours.config.replace[theCertificate] || w.ours.state.certificate == nil)
	if creates && (w.callersHidden() || w.exists(outsiderRef) && !w.isTarget(w.ours, outsiderRef)) {
		// An adopted pair may never be replaced then. Its three waits count from the apply after its adoption.
		applies++
	}
	for range applies {
		if w.targetFault() == nil {
			return nil
		}
		if failure, err := w.apply(w.ours, allResources, allResources); failure != nil || err != nil {
			return err
		}
	}
	if err := w.targetFault(); err != nil && !w.servesUnseenPair(w.ours, w.ours.state) {
		return fmt.Errorf("%w: %w", errUnrepaired, err)
	}
	return nil
}

// applyToRecover is the one apply after a disaster.
// It may stop only for a permission, for what someone else owns, or at the end of a wait that began before.
func (w *world) applyToRecover() (stopped bool, err error) {
	w.repairNode()
	waited := w.ours.certificate().Record.Waits > 0
	failure, err := w.apply(w.ours, allResources, allResources)
	waitEnds := waited && codeOf(failure) == "waited-too-long"
	if failure == nil || err != nil || isRefusal(failure) || waitEnds || remedies[codeOf(failure)] != nil {
		return failure != nil, err
	}
	return true, fmt.Errorf("%w: %w", errNotWhole, failure)
}

// expectWhole checks that one apply makes every target work. release runs after that apply.
func (w *world) expectWhole(release func()) error {
	// A name that the state or the backup lacks is a change of its own, which the four resources may have to stage.
	hasName := w.ours.certificate().Serving.Chain.IsFor(urlHost) && (w.mountable() == nil || w.mountable().IsFor(urlHost))
	// So is a chart's pair in the backup, if pods cannot show that they have loaded it.
	mayWait := !w.hasOneResource() && w.blind() && w.foreign[w.mountable().PEM()]
	stopped, err := w.applyToRecover()
	if mayWait && !stopped && err == nil && w.targetFault() != nil {
		stopped, err = w.applyToRecover()
	}
	release()
	fault := w.targetFault()
	if !hasName && !w.hasOneResource() {
		fault = w.fault(callerRef)
	}
	// If pods cannot be listed, nothing shows that none serves the old pair any more.
	if stopped || err != nil || fault == nil || slices.Contains(w.forbidden, "pods") {
		return err
	}
	return fmt.Errorf("%w: %w", errNotWhole, fault)
}

// remedies do what each error advises.
var remedies = map[report.Code]func(*world){
	"displaced": func(w *world) {
		w.theirs.state = state{}
		w.replace(theCertificate, false)
	},
	"ca-secret-has-other": func(w *world) { w.replace(theCA, false) },
	"ca-secret-occupied":  func(w *world) { delete(w.secrets, caSecretRef) },
	"ca-secret-unusable":  func(w *world) { delete(w.secrets, caSecretRef) },
	"request-displaced": func(w *world) {
		w.theirs.state = state{}
		w.replace(theCA, false)
	},
	"request-secret-occupied": func(w *world) { delete(w.secrets, requestRef) },
	"issued-refused": func(w *world) {
		w.ours.config.certificate.Triggers = map[string]string{"at": w.clock.Now().String()}
	},
}

// converge grants every permission, makes every caller a target, and applies until the plan is empty.
// It follows the advice of each error on the way.
func (w *world) converge() error {
	w.forbidden, w.probingOff = nil, false
	config := &w.ours.config
	if config.targets != nil {
		config.targets = liveCallers
	}
	if (w.exists(byURLRef) || w.exists(strangerRef)) && !config.certificate.Names.Cover(urlHost) {
		config.certificate.Names.DNS = []string{urlHost}
	}
	for applies := 0; ; applies++ {
		p, err := w.ours.plan()
		switch {
		case err != nil:
			return err
		case p.empty() && w.targetFault() != nil:
			return fmt.Errorf("%w: the plan is empty, and %w", errEndless, w.targetFault())
		case p.empty() && len(w.bundle()) > 1+pki.MaxPrevious:
			return fmt.Errorf("%w: caBundle is left with %d CAs", errEndless, len(w.bundle()))
		case p.empty():
			return nil
		case applies == 7:
			return fmt.Errorf("%w: seven leave\n%s", errEndless, textOf(p.pending()...))
		}
		failure, err := w.applyPlan(w.ours, p, allResources, allResources)
		if err := errors.Join(err, w.check()); err != nil {
			return fmt.Errorf("while converging: %w", err)
		}
		if remedy := remedies[codeOf(failure)]; remedy != nil {
			remedy(w)
		}
	}
}
