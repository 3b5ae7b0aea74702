package engine

// Codes that any resource can give. Each comment lists the fields that are set beside Object.
const (
	ClusterUnknown  Code = "cluster-unknown"
	Interrupted     Code = "interrupted"
	Waiting         Code = "waiting"       // Causes: what is missing
	StillMissing    Code = "still-missing" // Limit, Causes
	ObjectMissing   Code = "object-missing"
	StateIsNewer    Code = "state-is-newer"   // Names: the stored version, and the newest known
	StateIsDamaged  Code = "state-is-damaged" // Err
	SecretMissing   Code = "secret-missing"
	KeyLeftState    Code = "key-left-state"
	ImportPending   Code = "import-pending"
	ImportNotFound  Code = "import-not-found"
	ImportOfAnother Code = "import-of-another" // Other: the configured Secret
	Displaced       Code = "displaced"
	SecretShared    Code = "secret-shared"    // Names: the keys that are not ours
	SecretImmutable Code = "secret-immutable" // Names: the keys that would change
	// A plan that did not refresh gives these two. Certs is the CA, if Object is not set.
	UnseenRenewal Code = "unseen-renewal" // At
	UnseenExpiry  Code = "unseen-expiry"  // At
)

// Reasons for a new CA or a new leaf.
const (
	Expired           Code = "expired"     // At
	RenewalDue        Code = "renewal-due" // At
	CAChanged         Code = "ca-changed"
	NamesChanged      Code = "names-changed"
	AlgorithmChanged  Code = "algorithm-changed"
	ValidityChanged   Code = "validity-changed"
	TriggersChanged   Code = "triggers-changed"
	ClientAuthChanged Code = "client-auth-changed"
	KeyFormatChanged  Code = "key-format-changed"
	KeyLost           Code = "key-lost" // Object: the Secret
	ChainTooLong      Code = "chain-too-long"
	AdoptedLacksNames Code = "adopted-lacks-names" // Names
)

// Codes of the CA.
const (
	CADue             Code = "ca-due"     // At, Certs
	CAAdopted         Code = "ca-adopted" // Certs
	CARotates         Code = "ca-rotates" // Certs, Causes
	CAKeyLost         Code = "ca-key-lost"
	CAKeyWentMissing  Code = "ca-key-went-missing"
	PreviousKeyDue    Code = "previous-key-due"    // Certs
	CASecretHasOther  Code = "ca-secret-has-other" // Certs
	CASecretAltered   Code = "ca-secret-altered"
	CASecretUnusable  Code = "ca-secret-unusable" // Err
	CASecretOccupied  Code = "ca-secret-occupied"
	CASecretAbandoned Code = "ca-secret-abandoned"
)

// Reasons for what becomes of a Secret that a new certificate finds. The first four refuse it.
const (
	SecretExists       Code = "secret-exists"
	SecretForOthers    Code = "secret-for-others" // Host, Certs
	SecretOfAnother    Code = "secret-of-another"
	PairUnderOtherKeys Code = "pair-under-other-keys" // Names: the keys of cert, key and ca
	SecretIsNew        Code = "secret-is-new"
	SecretInherited    Code = "secret-inherited"
	SecretReplaced     Code = "secret-replaced"
	SecretHasPair      Code = "secret-has-pair"
	SecretHasNothing   Code = "secret-has-nothing"
)

// Codes of the certificate. Object is its Secret, unless that is said.
const (
	PairForeign       Code = "pair-foreign"        // Names: the keys
	PairAltered       Code = "pair-altered"        // Names: the keys
	BundleKeyAltered  Code = "bundle-key-altered"  // Entry
	LabelAltered      Code = "label-altered"       // Names
	AnnotationAltered Code = "annotation-altered"  // Names
	LeafOwed          Code = "leaf-owed"           // Causes: the reason
	LeafWaits         Code = "leaf-waits"          // Causes: for what
	LeafStaged        Code = "leaf-staged"         // Causes: what it waits for
	RetirementDue     Code = "retirement-due"      // Certs
	RetirementBlocked Code = "retirement-blocked"  // Certs, Causes
	CAIsTheLimit      Code = "ca-is-the-limit"     // Certs
	CACannotSign      Code = "ca-cannot-sign"      // Err
	SigningFailed     Code = "signing-failed"      // Err
	CertManagerOwns   Code = "cert-manager-owns"   // Entry: the annotation, Names: the Certificate
	SecretHasOwner    Code = "secret-has-owner"    // Other
	SecretHasCAKey    Code = "secret-has-ca-key"   // Entry
	SecretHasCopy     Code = "secret-has-copy"     // Names: the keys
	RenewalDropsNames Code = "renewal-drops-names" // Names
	RenewalChangesKey Code = "renewal-changes-key" // Names: the algorithm now, and then
	CombinedAltered   Code = "combined-altered"    // Entry
	LeafRenews        Code = "leaf-renews"         // Causes
	LeafStages        Code = "leaf-stages"         // Causes
	LeafKeyNeeded     Code = "leaf-key-needed"
	LeafKeyAbsent     Code = "leaf-key-absent"
	CAKeyNotFound     Code = "ca-key-not-found" // Object: the CA's Secret, Certs
	CASecretMissing   Code = "ca-secret-missing"
	ClockIsAhead      Code = "clock-is-ahead"    // At: the API server's time, Limit: by how much
	RepairWaits       Code = "repair-waits"      // Causes
	WaitedTooLong     Code = "waited-too-long"   // Causes
	CallersUnchecked  Code = "callers-unchecked" // Permission
	ReloadOwed        Code = "reload-owed"       // Causes
	SecretTypeFixed   Code = "secret-type-fixed"
	SecretLeft        Code = "secret-left" // Other: the new one
	KeysLeft          Code = "keys-left"
	SecretPutBack     Code = "secret-put-back"
)

// Reasons why a new pair waits, or a previous CA stays.
const (
	BundleFirst       Code = "bundle-first"
	CallerWouldRefuse Code = "caller-would-refuse" // Object and Entry: the caller
	CallerNeedsName   Code = "caller-needs-name"   // Object and Entry: the caller, Host
	CallersUnseen     Code = "callers-unseen"      // Permission
	PodsUnseen        Code = "pods-unseen"         // Permission
	PodIsOld          Code = "pod-is-old"          // Object: the pod, Causes: why it was not asked
	PodOnOldSecret    Code = "pod-on-old-secret"   // Object: the pod, Other: that Secret, Names: the new one
	PodsMayBeForeign  Code = "pods-may-be-foreign"
)

// Codes of what pods serve. Object is the pod, and Certs its chain if it answered.
// One that rests on age alone has Causes, which say why the pod was not asked.
const (
	PodServesUnderCA      Code = "pod-serves-under-ca"
	PodIsStarting         Code = "pod-is-starting"
	PodLoadedOther        Code = "pod-loaded-other"
	PodMayHaveLoadedOther Code = "pod-may-have-loaded-other"
	PodLoadedOtherCAs     Code = "pod-loaded-other-cas" // Entry: the key
	PodServesOther        Code = "pod-serves-other"     // Other: the Secret, Causes: one of the next three
	RestartHelps          Code = "restart-helps"
	RestartDoesNotHelp    Code = "restart-does-not-help"
	PodMountsOthers       Code = "pod-mounts-others"     // Names: the Secrets that it does mount
	PodServesUnusable     Code = "pod-serves-unusable"   // Err
	PodMayServeExpired    Code = "pod-may-serve-expired" // At
	PodWouldLoadCA        Code = "pod-would-load-ca"     // Other: the Secret
	PodIsUnknown          Code = "pod-is-unknown"
	PodLeafEndsSoon       Code = "pod-leaf-ends-soon"
	// These three are about a caller, in Object and Entry.
	CallerRefusesPod    Code = "caller-refuses-pod"     // Other: the pod, Certs, Err
	CallerLivesOnBridge Code = "caller-lives-on-bridge" // At
	CallerLostBridge    Code = "caller-lost-bridge"
)

// Reasons why a pod was not asked, or did not answer.
const (
	ProbingOff          Code = "probing-off"
	ProbeRefused        Code = "probe-refused" // Permission
	ProbeFailed         Code = "probe-failed"  // Err
	PodNotRunning       Code = "pod-not-running"
	PodNotSampled       Code = "pod-not-sampled"
	PodNotBehindService Code = "pod-not-behind-service"
)

// Codes of the bundle. Object and Entry are a place in a target.
const (
	BundleEmpty         Code = "bundle-empty"
	BundleLacksCA       Code = "bundle-lacks-ca"  // Certs
	BundleHasExtraCA    Code = "bundle-has-extra" // Certs
	BundleHasJunk       Code = "bundle-has-junk"
	PinDeparted         Code = "pin-departed"    // Names: the fields
	ExtraCAKept         Code = "extra-ca-kept"   // Certs
	ExtraCANeeded       Code = "extra-ca-needed" // Certs, Causes
	ConsumersMayBeStale Code = "consumers-may-be-stale"
	NothingMatches      Code = "nothing-matches" // Targets, Other: the Service, Names: the hosts
	NamespaceMissing    Code = "namespace-missing"
	EntryMissing        Code = "entry-missing"
	TargetCallsNothing  Code = "target-calls-nothing"
	TargetCallsOthers   Code = "target-calls-others" // Other: the Service
	TargetUnverified    Code = "target-unverified"
	TargetHoldsKey      Code = "target-holds-key"
	WatchPatched        Code = "watch-patched"
	WatchGaveUp         Code = "watch-gave-up"
	TargetsRefused      Code = "targets-refused" // Causes
	TargetRerouted      Code = "target-rerouted" // Names: what it called, and what it calls
	InjectorWrites      Code = "injector-writes" // Names: the annotation
	RivalWrites         Code = "rival-writes"    // Names: the field managers
	StoreShared         Code = "store-shared"
)

// Codes of the restart trigger. Object is a workload.
const (
	KindNotServed     Code = "kind-not-served" // Query
	NoWorkload        Code = "no-workload"     // Query
	RevisionChanged   Code = "revision-changed"
	RestartNeeded     Code = "restart-needed"     // Other: an old pod
	RolloutUnfinished Code = "rollout-unfinished" // Other: an old pod, if one is known
	RolloutStuck      Code = "rollout-stuck"      // Other: an old pod
	MayRestart        Code = "may-restart"        // Rollout
	MayMatch          Code = "may-match"          // Query, unless that is not known yet
	RevisionUntimed   Code = "revision-untimed"
	PodsUnfindable    Code = "pods-unfindable"
	MayBeTemplate     Code = "may-be-template"   // Permission
	RestartIsManual   Code = "restart-is-manual" // Rollout
	RestartUnfollowed Code = "restart-unfollowed"
	RestartIsDowntime Code = "restart-is-downtime" // Rollout
	Restarting        Code = "restarting"          // Names: the revision
	RestartFailed     Code = "restart-failed"      // Err
	RestartUnsafe     Code = "restart-unsafe"      // Causes
	RestartNotBegun   Code = "restart-not-begun"
	StampDropped      Code = "stamp-dropped"
	StampRemoved      Code = "stamp-removed"
	WorkloadDeleted   Code = "workload-deleted"
	// These have Causes, with what the rollout lacks.
	AwaitingRollout    Code = "awaiting-rollout"
	RolloutInterrupted Code = "rollout-interrupted"
	RolloutGivenUp     Code = "rollout-given-up"  // Obstacle
	RolloutTimedOut    Code = "rollout-timed-out" // Obstacle, Limit
	WorkloadUnready    Code = "workload-unready"  // Obstacle
	// These are what a rollout can lack.
	StatusIsBehind Code = "status-is-behind" // Rollout
	PodNotReplaced Code = "pod-not-replaced" // Object: the pod
	PodNotReady    Code = "pod-not-ready"    // Object: the pod
	TooFewPods     Code = "too-few-pods"     // Rollout
)

// Codes of a preview, which says what a create will do.
const (
	SecretPreview   Code = "secret-preview" // Causes
	WillRefuse      Code = "will-refuse"    // Causes
	MarkMayGo       Code = "mark-may-go"
	PodsNeedRestart Code = "pods-need-restart" // Object: a pod
	PodsHaveThePair Code = "pods-have-the-pair"
	NothingMounts   Code = "nothing-mounts" // Other: the Service, Names: the Secrets that pods there do mount
	NothingCalls    Code = "nothing-calls"  // Object: the Service, Names: what is called instead
	BundlePreview   Code = "bundle-preview" // Causes
	WillPatch       Code = "will-patch"     // Names: the objects
	WillWait        Code = "will-wait"      // Causes, Names: what is there instead
)

// Codes of the health check. Other is the Secret where Object is a caller or a pod.
const (
	PairUnloadable  Code = "pair-unloadable"    // Names: the keys, Err
	LeafForOthers   Code = "leaf-for-others"    // Host, Certs
	LeafExpired     Code = "leaf-expired"       // At
	LeafNotYetValid Code = "leaf-not-yet-valid" // At
	LeafEndsSoon    Code = "leaf-ends-soon"     // At
	ServiceMissing  Code = "service-missing"
	ServiceUncalled Code = "service-uncalled"
	PortMissing     Code = "port-missing" // Names: the port, Other: the Service
	CallerHasNoCA   Code = "caller-has-no-ca"
	CallerDistrusts Code = "caller-distrusts" // Err
	CallerTrustEnds Code = "caller-trust-ends"
	NoPodReady      Code = "no-pod-ready"
	PodPredatesPair Code = "pod-predates-pair" // At
)
