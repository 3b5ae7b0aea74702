//go:build realnode

package realnode_test

import (
	"encoding/pem"
	"testing"
)

// presentCA is the CA that a webhooktls_webhook signs with, which comes first in its bundle.
func (f *fixture) presentCA() string {
	f.t.Helper()
	first, _ := pem.Decode([]byte(attribute[string](f, f.stack, f.certificate, "ca_bundle_pem")))
	if first == nil {
		f.t.Fatal("ca_bundle_pem has no CA")
	}
	return string(pem.EncodeToMemory(first))
}

func TestTheWebhookResourceRotatesItsCAInOneApply(t *testing.T) {
	f := installWebhook(t, server{})
	old, pods := f.presentCA(), f.podNames()

	f.rotateCA()
	f.underProber(f.apply)

	f.expectNewPods(pods)
	f.expectBundle(f.presentCA(), old)
	f.expectSettled()
}

func TestTheWebhookResourceRemovesALeakedCAInOneApply(t *testing.T) {
	f := installWebhook(t, server{})
	leaked, pods := f.presentCA(), f.podNames()

	f.rotateLeakedCA()
	f.underProber(f.apply)

	if f.presentCA() == leaked {
		t.Error("the CA did not change")
	}
	f.expectNewPods(pods)
	f.expectBundle(f.presentCA())
	f.expectSettled()
}
