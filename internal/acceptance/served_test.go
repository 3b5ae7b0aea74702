package acceptance

import (
	"errors"
	"net/http"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/faultproxy"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/testcert"
)

// loadForeignPair has the pods restart onto a pair that caBundle does not trust. It counts as one rollout.
func (f *fixture) loadForeignPair() (ours map[string]string) {
	f.t.Helper()
	ours = map[string]string{"tls.crt": f.secretValue("tls.crt"), "tls.key": f.secretValue("tls.key"), "ca.crt": f.secretValue("ca.crt")}
	_, theirs := f.chartPair()
	f.overwriteSecret(theirs)
	f.restartPods()
	return ours
}

// Age rests on the times that only an API server keeps. Package engine has the other ways.
func TestPodsThatLoadedAForeignPairAreRestartedHoweverTheSecretCameBack(t *testing.T) {
	t.Parallel()
	f := newFixture(t, withReplicas(1))
	byAge.setUp(f)
	f.install(stack{})
	for i, then := range []func(ours map[string]string){
		func(ours map[string]string) {
			nextSecond()
			f.overwriteSecret(ours)
			f.expectContains(f.healthProblems(), "Pod/"+f.ns+"/webhook-")
		},
		func(map[string]string) { f.delete(f.secretNamed(secretName)) },
		func(map[string]string) {
			f.overwriteSecret(map[string]string{"tls.crt": "", "tls.key": "", "ca.crt": ""})
		},
	} {
		then(f.loadForeignPair())
		f.expectHealedByOneApply("must load the certificate", "judged only by the pod's age")
		f.expectRollouts(2 * (i + 1))
		f.expectEmptyPlan()
	}
}

func TestPodsThatStartedOverForeignCAsAreRestarted(t *testing.T) {
	t.Parallel()
	f := newFixture(t, withReplicas(1))
	f.install(stack{})
	f.overwriteSecret(map[string]string{"ca.crt": f.anyCAPEM()})
	f.restartPods()

	f.expectContains(f.plan().pending(certificateAddress), "started while ca.crt held someone else's CAs")
	f.converge(1)

	f.expectRollouts(2)
}

func TestANewPodWithAStaleMountKeepsItsCAAndIsRestartedOnce(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.install(stack{})
	oldCA, oldLeaf := f.attribute(caAddress, "cert_pem"), f.secretValue("tls.crt")
	f.mountStaleFor(1, f.secret())
	f.configure(stack{ca: rotated(1), certificate: noOverlap})
	f.applyUnderProber()
	if f.podsServing(oldLeaf) != 1 {
		t.Fatal("no new pod has loaded the old pair")
	}

	plan := f.plan()
	f.expectContains(plan.pending(certificateAddress), "has loaded another certificate", "cannot leave the bundle")
	f.applyUnderProber(plan.File)
	if !f.bundleHas(f.caBundle(), oldCA) {
		t.Fatal("the CA left before its pod did")
	}
	f.converge(1)

	f.expectOnlyCA(f.attribute(caAddress, "cert_pem"))
	f.expectRollouts(2)
}

func TestPodsThatServeTheSameLeafAfterARestartAreNotRestartedAgain(t *testing.T) {
	t.Parallel()
	f := newFixture(t, withReplicas(1))
	f.install(stack{})
	f.mountStale(f.secret())
	f.configure(stack{certificate: rotated(1)})

	f.converge(2)

	f.expectRollouts(2)
	f.expectWarning(f.plan().Result, "restarting does not help", "That stops working at")
}

func TestAPodThatMountedBeforeTheWriteAndStartedAfterItIsOld(t *testing.T) {
	eachWay(t, bothWays, func(f *fixture, _ way) {
		f.install(stack{restart: omitted})
		release := f.delayStarts()
		f.delete(&f.pods()[0])
		f.awaitDelayedPods(1)
		f.configure(stack{ca: rotated(1), certificate: noOverlap, restart: omitted})
		f.apply()
		nextSecond()
		release()
		f.awaitRollout()
		f.awaitAdmissions()

		f.expectWarning(f.applyUnderProber(), "cannot leave the bundle", "Pod/"+f.ns+"/webhook-")
		f.configure(stack{ca: rotated(1), certificate: noOverlap})
		f.converge(2)
		f.expectRollouts(1)
		f.expectOnlyCA(f.attribute(caAddress, "cert_pem"))
	}, withReplicas(1))
}

func (f *fixture) pods() []corev1.Pod {
	f.t.Helper()
	pods, err := f.cluster.Pods(f.ctx, f.workload("Deployment", webhookName))
	f.check(err)
	return pods
}

func TestAdoptingASecretThatWasAppliedAgainAsStringDataRestartsItsPods(t *testing.T) {
	eachWay(t, bothWays, func(f *fixture, _ way) {
		generate := func() {
			ca, data := f.chartPair()
			secret := f.secretNamed(secretName)
			secret.StringData = data
			f.check(f.cluster.Apply(f.ctx, "chart", secret))
			f.setCABundle(ca.CertPEM)
		}
		generate()
		f.awaitRollout()
		f.awaitAdmissions()
		nextSecond()
		generate()
		f.configure(stack{})

		f.expectContains(f.healthProblems(), "Pod/"+f.ns+"/webhook-")
		f.expectHealedByOneApply()
		f.expectRollouts(1)
		f.expectEmptyPlan()
	}, withReplicas(1))
}

func TestAdoptionRestartsAPodThatIsNewerThanTheSecretAndServesAnotherLeaf(t *testing.T) {
	t.Parallel()
	f := newFixture(t, withReplicas(1))
	f.installForeignTLS(testcert.Options{})
	f.mountStaleFor(1, f.secret())
	ca, data := f.chartPair()
	f.overwriteSecret(data)
	f.setCABundle(ca.CertPEM)
	nextSecond()
	f.restartPods()
	f.configure(stack{})

	f.expectHealedByOneApply()

	f.expectPair(data["tls.crt"], data["tls.key"])
	f.expectRollouts(2)
	f.expectEmptyPlan()
}

func TestAnOldLeafThatExpiresUnderAStuckRolloutIsPending(t *testing.T) {
	eachWay(t, bothWays, func(f *fixture, w way) {
		clock := f.serveWithClock()
		clock.setBehind(48 * time.Hour)
		const unwaited = "wait_for_rollout = false"
		f.configure(stack{certificate: `validity = "1d"`, restart: unwaited})
		f.apply()
		f.awaitRollout()
		release := f.holdPods()
		f.configure(stack{restart: unwaited})
		f.apply()
		if plan := f.plan(); !plan.Empty {
			f.t.Fatalf("a rollout that has just begun is no work:\n%s", plan.Output)
		} else if w.asks {
			f.expectWarning(plan.Result, "That stops working at")
		}

		clock.setBehind(0)
		f.expectContains(f.awaitFailedAdmissions(), "expired")
		f.expectContains(f.plan().pending(certificateAddress), "Pod/"+f.ns+"/webhook-", "expired")
		f.expectContains(f.healthProblems(), "Pod/"+f.ns+"/webhook-")

		release()
		f.awaitRollout()
		f.expectEmptyPlan()
	}, withReplicas(1))
}

func TestARolloutThatIsNotWaitedForIsPendingOnceItIsStuck(t *testing.T) {
	t.Parallel()
	f := newFixture(t, bareNamespace)
	workloads := f.createPlain(f.plainServers("server", 1).Deployment())
	release := f.holdPods()
	f.configureHCL(triggerOf("this", freshRevision(), labelledWorkloads, "wait_for_rollout = false", givingUpAfter("2s")))
	f.apply()

	f.eventually(func() error {
		if plan := f.plan(); plan.Empty {
			return errors.New("the plan is empty")
		}
		return nil
	})
	f.expectContains(f.plan().pending(restartAddress), "is stuck")
	release()
	f.awaitRollout(workloads...)
	f.expectEmptyPlan()
}

// With no answers, and with a trigger that is new, nothing but the revision's time tells old pods from new.
func TestOnlyTheAPIServersOwnClockPartsOldPodsFromNew(t *testing.T) {
	t.Parallel()
	for name, disturb := range map[string]func(*fixture, *faultproxy.Proxy){
		"a gateway that is a minute ahead":  func(_ *fixture, proxy *faultproxy.Proxy) { proxy.ShiftDate(time.Minute) },
		"a gateway that is a minute behind": func(_ *fixture, proxy *faultproxy.Proxy) { proxy.ShiftDate(-time.Minute) },
		"a write that is retried while pods restart": func(f *fixture, proxy *faultproxy.Proxy) {
			proxy.Add(faultproxy.Rule{Match: faultproxy.Writes(pathOfSecrets), Times: 1, Fault: func(w http.ResponseWriter, r *http.Request, upstream http.Handler) {
				time.Sleep(2 * time.Second)
				if err := f.cluster.Delete(f.ctx, &f.pods()[0]); err != nil {
					f.t.Error(err)
				}
				_ = f.cluster.AwaitRollout(f.ctx, f.workload("Deployment", webhookName)) // A failure shows below.
				faultproxy.Status(http.StatusServiceUnavailable)(w, r, upstream)
			}})
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, withReplicas(1))
			proxy := f.connectThroughProxy()
			byAge.setUp(f)
			f.install(stack{restart: omitted})
			disturb(f, proxy)

			f.configure(stack{ca: rotated(1), certificate: noOverlap, restart: omitted})
			f.apply()
			f.configure(stack{ca: rotated(1), certificate: noOverlap})
			f.converge(2)

			f.expectRollouts(1)
			f.awaitServed(f.secretValue("tls.crt"))
			f.expectOnlyCA(f.attribute(caAddress, "cert_pem"))
		})
	}
}

func TestConsumersOfAnOverwrittenConfigMapAreRestartedWithItsRepair(t *testing.T) {
	t.Parallel()
	f := newFixture(t, bareNamespace)
	f.create(f.clientOf("client", trustVolume))
	client := f.workload("Deployment", "client")
	configure := func(triggers string) {
		f.configureHCL(bundleOf("this", f.cluster.CAPEM, configMapTarget("trust"), "exclusive = true", triggers) +
			triggerOf("this", "webhooktls_ca_bundle.this.revision", workloadOf(`uses = "ConfigMap/trust"`)))
	}
	overwrite := func() { edit(f, f.trustMap("trust"), func(m *corev1.ConfigMap) { m.Data["ca.crt"] = f.anyCAPEM() }) }
	configure("")
	f.apply()
	f.expectRollouts(0, client)

	overwrite()
	f.expectContains(f.apply().Text(), "may have loaded other CAs")
	f.expectRollouts(1, client)
	f.expectEmptyPlan()

	// A saved plan has promised the revision, so the restart falls to the next apply.
	configure(`triggers = { n = "1" }`)
	saved := f.plan()
	overwrite()
	f.apply(saved.File)
	f.expectRollouts(1, client)
	f.apply()
	f.expectRollouts(2, client)
	f.expectEmptyPlan()
}

func TestHotReloadingPodsRetireACAWithNoRestart(t *testing.T) {
	t.Parallel()
	f := newFixture(t, hotReloading)
	f.install(stack{restart: omitted})
	f.configure(stack{ca: rotated(1), certificate: noOverlap, restart: omitted})
	f.converge(2)
	f.expectOnlyCA(f.attribute(caAddress, "cert_pem"))

	// Nor does a trigger roll pods that serve its leaf already.
	f.configure(stack{ca: rotated(1), certificate: noOverlap + `labels = { a = "b" }`})
	f.converge(1)
	f.expectRollouts(0)
}

func TestARefreshAsksEachPodOnceAndAtMostTen(t *testing.T) {
	t.Parallel()
	f := newFixture(t, withReplicas(12))
	f.install(stack{extra: healthOf("depends_on = [webhooktls_restart_trigger.this]")})

	asked := f.handshakesDuring(func() { f.expectEmptyPlan() })

	for pod, times := range asked {
		if times != 1 {
			t.Errorf("%s was asked %d times", pod, times)
		}
	}
	if len(asked) != 10 {
		t.Errorf("%d pods were asked, want 10", len(asked))
	}
}

func TestARouteThatDoesNotWorkIsNoErrorAndFallsBackOnAge(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]testcluster.RouteFault{"fails": testcluster.RouteFails, "hangs": testcluster.RouteHangs} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, hotReloading, withReplicas(1))
			f.install(stack{restart: omitted})
			f.configure(stack{ca: rotated(1), restart: omitted})
			f.apply()
			f.breakPortForwards(fault)

			f.expectQuietPlan()
			f.configure(stack{ca: rotated(1), certificate: noOverlap, restart: omitted})
			f.expectWarning(f.apply(), "cannot leave the bundle", "judged only by the pod's age", "port-forward")
		})
	}
}

func TestTheOptionalRoleLetsPodsBeAsked(t *testing.T) {
	t.Parallel()
	f := newFixture(t, hotReloading, withReplicas(1))
	f.connectAs(f.userWithRoles("discovery-*"))
	f.install(stack{bundle: bundleByService, restart: omitted})
	f.configure(stack{ca: rotated(1), certificate: noOverlap, bundle: bundleByService, restart: omitted})
	f.apply()
	f.expectContains(f.plan().pending(certificateAddress), "judged only by the pod's age", "pods/portforward in namespace "+f.ns)

	f.userWithRoles("probe")
	f.converge(1)

	f.expectOnlyCA(f.attribute(caAddress, "cert_pem"))
	f.expectRollouts(0)
}
