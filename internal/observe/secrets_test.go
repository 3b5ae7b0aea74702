package observe_test

import (
	"testing"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/observe"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
	fake "github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/fakecluster"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/testcert"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/webhook"
)

func TestAPairIsFoundUnderTheDataKeysThatAServerMostLikelyReads(t *testing.T) {
	c := fake.New()
	cert, key, ca := c.Leaf.CertPEM, c.Leaf.KeyPEM, c.CA.CertPEM
	self := fake.Must(testcert.NewCA(testcert.For(fake.Host)))
	keys := func(cert, key, ca string) webhook.Keys { return webhook.Keys{Cert: cert, Key: key, CA: ca} }
	type data = map[string]string
	for _, c := range []struct {
		name  string
		data  data
		want  webhook.Keys
		loads bool
	}{
		{"a TLS Secret", data{"tls.crt": cert, "tls.key": key, "ca.crt": ca}, webhook.DefaultKeys, true},
		{"other names", data{"cert": cert, "key": key, "ca": ca}, keys("cert", "key", "ca"), true},
		{"tls.crt before a copy", data{"a.crt": cert, "tls.crt": cert, "tls.key": key}, webhook.DefaultKeys, true},
		{"a self-signed leaf is its own CA", data{"ca": self.CertPEM, "tls.crt": self.CertPEM, "tls.key": self.KeyPEM},
			keys("tls.crt", "tls.key", "ca"), true},
		{"both in one value", data{"both": key + cert}, keys("both", "both", "ca.crt"), true},
		{
			"beside the CA's own key",
			data{"ca.key": c.CA.KeyPEM, "crt": cert, "key": key}, keys("crt", "key", "ca.crt"), true,
		},
		{
			"ca.crt holds another CA", data{"tls.crt": cert, "tls.key": key, "ca.crt": fake.NewCA().CertPEM,
				"root": ca},
			keys("tls.crt", "tls.key", "root"), true,
		},
		{
			"a TLS Secret whose key does not fit",
			data{"tls.crt": cert, "tls.key": c.CA.KeyPEM}, webhook.DefaultKeys, false,
		},
		{"other names, and no key that fits", data{"cert": cert, "key": c.CA.KeyPEM}, webhook.Keys{}, false},
		{"junk", data{"tls.crt": "\x00junk", "tls.key": ""}, webhook.Keys{}, false},
	} {
		live := &kube.Secret{}
		live.Data = map[string][]byte{}
		for name, value := range c.data {
			live.Data[name] = []byte(value)
		}
		secret := observe.ParseSecret(fake.SecretRef, live, webhook.DefaultKeys)

		found, _ := observe.FindPair([]webhook.Secret{secret}, func(chain pki.Certs) bool {
			return chain.IsFor(fake.Host)
		})

		if loads := found.Pair.Chain != nil; found.Keys != c.want || loads != c.loads {
			t.Errorf("%s: got the data keys %v, and loads is %t", c.name, found.Keys, loads)
		}
	}
}
