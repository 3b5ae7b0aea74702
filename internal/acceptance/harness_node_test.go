package acceptance

import (
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster"
)

// breakPortForwards makes port-forwards to the namespace's pods meet a fault until restore is called.
func (f *fixture) breakPortForwards(fault testcluster.RouteFault) (restore func()) {
	restore = f.cluster.BreakPortForwards(f.ns, fault)
	f.t.Cleanup(restore)
	return restore
}

// handshakesDuring counts, by pod name, the handshakes through port-forwards while action runs.
func (f *fixture) handshakesDuring(action func()) map[string]int {
	before := f.cluster.Handshakes(f.ns)
	action()
	during := map[string]int{}
	for pod, count := range f.cluster.Handshakes(f.ns) {
		if count > before[pod] {
			during[pod] = count - before[pod]
		}
	}
	return during
}
