package report

import (
	"errors"
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"reflect"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/observe"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
	fake "github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/fakecluster"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/webhook"
)

// messages has every function that makes a finding or a reason. Each is called with one example of each type it takes.
var messages = []any{
	SecretExists, SecretForOthers, SecretOfAnother, PairUnderOtherKeys, SecretIsNew, SecretInherited, SecretReplaced,
	SecretHasPair, SecretHasNothing, ControllerWrites, ControllerFights, SecretHasOwner, SecretHasCopy,
	AdoptionDropsCAs, RenewalDropsNames, RenewalChangesKey, AdoptedOutlasts,

	BundleEmpty, BundleLacksCA, BundleHasExtraCA, BundleHasJunk, PinDeparted, ExtraCAKept, ExtraCANeeded,
	PodStopping, CAOutlastsApply,
	ConsumersMayBeStale, NothingMatches, NamespaceMissing, EntryMissing, TargetCallsNothing, TargetCallsOthers,
	TargetUnverified, TargetHoldsKey, TargetsRefused, TargetRerouted, InjectorWrites, RivalWrites, StoreShared,
	WatchPatched, WatchRefused, WatchGaveUp,

	CADue, CANotYetValid, CAKeyLost, CAAdopted, CARotates, CAKeyWentMissing, PreviousKeyDue, CASecretHasOther,
	CASecretAltered, CASecretUnusable, CASecretOccupied, CASecretAbandoned, CASecretMayGo,

	Displaced, PairForeign, PairAltered, BundleKeyAltered, CombinedAltered, PairOverwritten, LeafOwed, LeafWaits,
	LeafRenews, LeafStages, LeafWillWait, LeafStaged, LeafKeyAbsent, RepairWaits, WaitedTooLong, CallersUnchecked,
	RetirementDue, RetirementBlocked, CAIsTheLimit, CACannotSign, SigningFailed, CAKeyNotFound, CASecretUnreadable,
	CASecretMissing, ClockIsAhead, ReloadOwed, SecretTypeFixed, SecretLeft, KeysLeft, SecretPutBack, SecretInUse,

	NextStep, LastWritten, KindUnlisted, PartUnchecked, StatusUnknown, StatusInferred, URLsUnasked,

	CannotCheck,

	RepairFirst, ServerUnknown, InAWorkspace, ControllerManages, BundleIsInjected, FilledByOperator, MadeByHook,
	WriterUnknown, ServesAnother, NothingToAdopt, CannotBeRenewed, HoldsFurtherCA, SharedWithLeftOut,

	ClusterUnknown, Interrupted, Waiting, StillMissing, ObjectMissing, StateIsNewer, StateIsDamaged, ImportPending,
	ImportNotFound, ImportOfAnother, SecretMissing, SecretImmutable, SecretShared, SecretHoldsOther, LabelAltered,
	AnnotationAltered, KeyLeftState, UnseenRenewal, UnseenExpiry, Expired, RenewalDue, KeyLost, AdoptedLacksNames,
	Due,

	PairUnloadable, LeafForOthers, LeafExpired, LeafNotYetValid, LeafEndsSoon, ServiceUncalled, CallerTrustEnds,
	PodLeafEndsSoon, PodPredatesPair, MountedSecretGone, CallerCAsEnd, CallerAcceptsUntil, InventoryDeferred,
	InventoryHidden, DetailsHidden, NeverReady, ReadinessHidden, ReadinessUnproven, CallersUnlisted, PodHasTrouble,
	DryRunKindUnserved, DryRunRefused, DryRunHopeless,

	NoPolicyAPI, PolicyTooLarge, PolicyForbidden, PolicyNotInEffect, PolicyUnwanted, PolicyDrifted,

	SecretPreview, BundlePreview, WillRefuse, MarkMayGo, PodsHaveThePair, PodsNeedRestart, NothingMounts,
	NothingCalls, WillPatch, WillWait, WillWaitForWorkload,

	KindNotServed, NoWorkload, RevisionChanged, RestartNeeded, RolloutUnfinished, RolloutStuck, MayRestart, MayMatch,
	WorkloadsMayRestart, WorkloadsCovered, RevisionUntimed, PodsUnfindable, MayBeTemplate, RestartIsManual,
	ManualStep, RestartWillBeManual,
	RestartUnfollowed, RolloutNotAwaited, RestartIsDowntime, Restarting, RestartFailed, RestartUnsafe, RestartUnchecked,
	RestartNotBegun, StampDropped, StampRemoved, WorkloadDeleted, RolloutInterrupted, RolloutGivenUp, RolloutTimedOut,
	WorkloadUnready, AwaitingRollout, StatusIsBehind, PodNotReplaced, PodNotReady, TooFewPods,

	Fault, CallerHasNoCA, CallerDistrusts, PodIsSilent, ServiceIsHeadless, WhyUnknown, WouldRefuse, NeedsCA,
	PodsUnseen, PodOnOldSecret, PodsMayBeForeign, PodLoadedOther, PodMayHaveLoadedOther, PodLoadedOtherCAs,
	PodMountsOthers, PodServesOther, PodServesUnusable, PodMayServeExpired, CallerLivesOnBridge, CallerLostBridge,

	AdoptedIsDue,
	WillRestart, RestartIsOff, LaterCallers, NoSuchWorkload, MovePending, MoveNeedsCASecret, LeftForNextApply,
	CAsBorrowed, ControllerHasPair, WillFail, HelmRenders, HelmHookWrites, OtherWorkspaceWrites, ReloaderRestarts,
	SecretsStay, SecretsMayStay, SecretsStayUnchecked, RecordLost,

	IssuedRefused, IssuedWillBeRefused, IssuedKeyNotFound, IssuedReplaces, IssuedIsDue, IssuedExpired,
	RenewBeforeHalved,
	RequestOwed, RequestUnanswered, RequestDisplaced, RequestSecretOccupied, RequestKeyWentMissing, PreviousKeyStays,
}

// flaw matches what a missing or wrong argument leaves in a text.
var flaw = regexp.MustCompile(`%!|<nil>|0001-01-01|\{\w|\S {2}\S|\s[,;.:)]( |$)|\(\)|""|''|` +
	`^[\s,;.:/]|[\s,;.:/]$| /|/ `)

func expectWhole(t *testing.T, name, text string) {
	t.Helper()
	// A block of HCL is aligned with spaces.
	prose := regexp.MustCompile(`(?m)^ {4}.*$`).ReplaceAllString(text, "")
	if text == "" || flaw.MatchString(prose) {
		t.Errorf("%s has the flaw %q in: %s", name, flaw.FindString(prose), text)
	}
}

// examples has a value of each type that a message takes.
func examples(t *testing.T) []any {
	c := fake.New()
	c.Callers[0].Trust(fake.NewCA())
	c.AddPod("b").Listeners = nil
	c.Forbid(fake.Mutating)
	seen := observeFake(t, c)
	hidden := append(seen.Hidden, webhook.Refusal{Part: webhook.Pods, Permission: seen.Hidden[0].Permission})
	caller := seen.Callers[0]
	caller.Injector = "cert-manager.io/inject-ca-from"
	seen.Secret.Live.ManagedFields = []metav1.ManagedFieldsEntry{{
		Manager: "operator", Time: &metav1.Time{Time: c.Time},
		FieldsV1: metav1.NewFieldsV1(`{"f:data": {"f:tls.crt": {}}}`),
	}}
	// Some messages are about a pod's answer, and others about its silence.
	endpoint := caller.Endpoints[1]
	endpoint.Answer, endpoint.Pod.Trouble = seen.Secret.Chain, "CrashLoopBackOff"
	seen.Secret.Keys.Combined = "combined.pem"
	workload := kube.Workload{Ref: kube.Ref{Kind: "Deployment", Namespace: "policy", Name: "webhook"}}
	workload.Unsure, workload.Downtime, workload.Manual = hidden[0].Permission, kube.Recreate, kube.Paused
	return []any{
		"example", []string{"one", "two"}, 2, true, c.Time, time.Minute, errors.New("it failed"),
		SecretMissing(fake.SecretRef), []Finding{SecretMissing(fake.SecretRef), ObjectMissing(fake.ServiceRef)},
		CAChanged,
		PlaceOf(caller), []Search{{Kind: fake.Validating, Selector: "app=webhook"}},
		seen.Secret.Chain, pki.Algorithm("ECDSA_P256"), pki.NewRevision(c.Time, pki.Fingerprint(c.Leaf.Cert)),
		pki.Term{Start: c.Time, End: c.Time.Add(time.Hour)},
		fake.SecretRef, []kube.Ref{fake.SecretRef}, caller.Destination,
		hidden[0].Permission, endpoint.Pod, workload, kube.NoSurge,
		kube.WorkloadQuery{APIVersion: "example.org/v1", Kind: "Gadget", Namespace: "policy",
			Uses: fake.SecretRef.Use()},
		kube.Obstacle{Unready: &endpoint.Pod}, kube.Shortfall{Lack: kube.TooFewReady, Have: 1, Want: 2},
		&kube.Manifest{Ref: workload.Ref, APIVersion: "apps/v1"},
		&kube.NoPolicyAPIError{APIVersions: []string{"v1"}}, &kube.PolicyTooLargeError{Bytes: 2, Limit: 1},
		kube.PolicyMissing, Code("service-missing"), hidden[1], kube.Write{Manager: "helm", At: c.Time},
		seen.Secret, caller, endpoint, hidden, seen.Verdicts(c.Time)[0],
		webhook.Call{Caller: caller, Endpoint: endpoint, Chain: endpoint.Answer},
		webhook.Mount{Secret: fake.SecretRef, Pod: endpoint.Pod.Ref},
	}
}

func observeFake(t *testing.T, c *fake.Cluster) webhook.Observation {
	t.Helper()
	seen, err := c.Observer().Webhook(t.Context(), observe.Query{
		Services: []kube.Ref{fake.ServiceRef}, Hosts: []string{"hooks.example.com"}, Depth: observe.Thorough,
		Secret: observe.ParseSecret(fake.SecretRef, c.Secrets[fake.SecretRef], webhook.DefaultKeys),
	})
	if err != nil {
		t.Fatal(err)
	}
	return seen
}

func nameOf(message any) string {
	return strings.TrimPrefix(filepath.Ext(runtime.FuncForPC(reflect.ValueOf(message).Pointer()).Name()), ".")
}

func TestNoMessageHasAnEmptySlot(t *testing.T) {
	examples := examples(t)
	for _, message := range messages {
		name, function := nameOf(message), reflect.ValueOf(message)
		var args []reflect.Value
		for wanted := range function.Type().Ins() {
			i := slices.IndexFunc(examples, func(example any) bool {
				return reflect.TypeOf(example).AssignableTo(wanted)
			})
			if i < 0 {
				t.Fatalf("%s takes a %s; add one to examples", name, wanted)
			}
			args = append(args, reflect.ValueOf(examples[i]))
		}
		call := function.Call
		if function.Type().IsVariadic() {
			call = function.CallSlice
		}
		switch said := call(args)[0].Interface().(type) {
		case Finding:
			expectWhole(t, name, said.Text)
			if said.Summary != "" {
				expectWhole(t, name, said.Summary)
			}
		case Reason:
			expectWhole(t, name, said.Text)
		}
	}
}

func TestTheCheckForEmptySlotsFindsThem(t *testing.T) {
	for _, text := range []string{
		PodLoadedOther(webhook.Endpoint{Pod: kube.Pod{Ref: fake.SecretRef}}).Text, SecretMissing(kube.Ref{}).Text,
		Expired(time.Time{}).Text, RetirementDue(nil).Text, LeafWaits(Reason{}).Text,
		"Pod/x still serves , which needs it", "it is %!s(MISSING)",
	} {
		if !flaw.MatchString(text) {
			t.Errorf("no flaw was found in %q", text)
		}
	}
}

func TestEveryMessageIsInTheList(t *testing.T) {
	listed := map[string]bool{}
	for _, message := range messages {
		listed[nameOf(message)] = true
	}
	paths, err := filepath.Glob("*.go")
	if err != nil {
		t.Fatal(err)
	}
	for _, path := range paths {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, 0)
		if err != nil {
			t.Fatal(err)
		}
		for _, declaration := range file.Decls {
			f, ok := declaration.(*ast.FuncDecl)
			if ok && isMessage(f) && !listed[f.Name.Name] {
				t.Errorf("add %s, of %s, to messages", f.Name, path)
			}
		}
	}
}

func isMessage(f *ast.FuncDecl) bool {
	if !f.Name.IsExported() || f.Recv != nil || f.Type.Results.NumFields() != 1 {
		return false
	}
	result, ok := f.Type.Results.List[0].Type.(*ast.Ident)
	return ok && (result.Name == "Finding" || result.Name == "Reason")
}
