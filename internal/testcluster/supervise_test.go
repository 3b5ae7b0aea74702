package testcluster_test

import (
	"context"
	"errors"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster"
)

func TestANewClusterSurvivesAnOutageAndFailsWhenAProgramExits(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), 4*time.Minute)
	defer cancel()
	own, err := testcluster.Start(ctx)
	check(t, err)
	defer own.Stop()
	bound, release := own.Context(ctx)
	defer release()

	// Longer than a kube-controller-manager that is still starting would wait.
	own.StopAPIServer()
	time.Sleep(12 * time.Second)
	check(t, own.RestartAPIServer(ctx))
	check(t, own.Err())

	check(t, syscall.Kill(own.ControllerManagerPID(), syscall.SIGKILL))
	for wait, err := range map[string]error{
		"AwaitRollout": own.AwaitRollout(ctx, testcluster.Workload{Kind: "Deployment", Namespace: "default", Name: "absent"}),
		"Eventually":   testcluster.Eventually(bound, func() error { return errors.New("not yet") }),
	} {
		if !errors.Is(err, own.Err()) || !strings.Contains(err.Error(), "kube-controller-manager exited unasked") || !strings.Contains(err.Error(), ".go:") {
			t.Errorf("%s ended with %v, want the program's exit and its log", wait, err)
		}
	}
}
