package acceptance

import (
	"fmt"
	"testing"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster"
)

func TestRestartRollsNoMoreAtOnceThanMaxConcurrent(t *testing.T) {
	t.Parallel()
	f := newFixture(t, bareNamespace)
	workloads := f.createPlain(f.plainServers("a", 2).Deployment(), f.plainServers("b", 2).Deployment())
	f.configureHCL(triggerOf("this", pastRevision, labelledWorkloads, "max_concurrent = 0"))
	f.expectCommandError("plan", "max_concurrent", "1 or more")
	f.configureHCL(triggerOf("this", pastRevision, labelledWorkloads))
	f.apply()

	revision := freshRevision()
	f.configureHCL(triggerOf("this", revision, labelledWorkloads, "max_concurrent = 1", givingUpAfter("4s")))
	release := f.holdPods()
	f.expectApplyError("Cannot restart Deployment/"+f.ns+"/b", "before its turn came")
	f.expectRollouts(0, workloads[1])

	release()
	f.configureHCL(triggerOf("this", revision, labelledWorkloads, "max_concurrent = 1"))
	f.apply()
	f.expectRolledOut(revision, workloads...)
	f.expectRollouts(1, workloads...)
	f.expectEmptyPlan()
}

func TestManyRolloutsAreFollowedThroughOneListing(t *testing.T) {
	t.Parallel()
	f := newFixture(t, bareNamespace)
	var objects []testcluster.Object
	for i := range 10 {
		objects = append(objects, f.plainServers(fmt.Sprint("server-", i), 2).Deployment())
	}
	workloads := f.createPlain(objects...)
	revision := freshRevision()
	f.configureHCL(triggerOf("this", revision, labelledWorkloads))

	requests := f.requestsDuring(func() { f.apply() })

	f.expectRolledOut(revision, workloads...)
	if single := requests.Where(func(q testcluster.Request) bool { return q.Verb == "get" && q.Resource == "deployments" }); len(single) > 0 {
		t.Errorf("workloads were read one by one: %v", single)
	}
}
