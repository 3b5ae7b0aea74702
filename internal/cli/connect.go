package cli

import (
	"context"
	"os"
	"slices"
	"time"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
)

// retryTimeout is short, since someone is waiting and can run the command again.
const retryTimeout = 2 * time.Second

// connect returns a view of the cluster once that has answered. Only this first, small
// request has a deadline, since a large cluster may rightly take long to list.
func connect(ctx context.Context, opts options, userAgent string) (kube.Snapshot, error) {
	client, err := kube.NewClient(connection(opts), userAgent, retryTimeout)
	if err != nil {
		return kube.Snapshot{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, opts.connectTimeout)
	defer cancel()
	snapshot := client.Snapshot()
	_, err = snapshot.Service(ctx, kube.ServiceRef("default", "kubernetes"))
	if _, refused := kube.MissingPermission(err); refused {
		// A refusal is an answer too.
		return snapshot, nil
	}
	return snapshot, err
}

// connection chooses the cluster as kubectl does: by the flag, KUBECONFIG, ~/.kube/config, or else the pod's own.
func connection(opts options) kube.Connection {
	if opts.kubeconfig != "" {
		return kube.Connection{ConfigPaths: []string{opts.kubeconfig}, Context: opts.context}
	}
	paths := clientcmd.NewDefaultClientConfigLoadingRules().GetLoadingPrecedence()
	if opts.context == "" && !slices.ContainsFunc(paths, exists) && os.Getenv("KUBERNETES_SERVICE_HOST") != "" {
		return kube.Connection{ServiceAccountDir: kube.ServiceAccountDir}
	}
	return kube.Connection{ConfigPaths: paths, Context: opts.context}
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return !os.IsNotExist(err)
}
