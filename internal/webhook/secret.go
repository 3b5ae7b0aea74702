package webhook

import (
	"bytes"
	"cmp"
	"crypto/x509"
	"slices"
	"strings"
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
)

// Keys are the data keys under which a Secret holds its parts. Combined is empty unless
// the private key and the chain are also kept together.
type Keys struct{ Cert, Key, CA, Combined string }

// DefaultKeys are those of a kubernetes.io/tls Secret.
var DefaultKeys = Keys{Cert: "tls.crt", Key: "tls.key", CA: "ca.crt"}

// All lists the data keys that are set.
func (k Keys) All() []string {
	return slices.DeleteFunc([]string{k.Cert, k.Key, k.CA, k.Combined}, func(key string) bool { return key == "" })
}

// Secret is a Secret, parsed once. Its methods also work for one that does not exist.
type Secret struct {
	Ref kube.Ref
	// Live is nil if the Secret does not exist.
	Live *kube.Secret
	// Values has each data key in order of name, with tls.crt first.
	Values []Value

	// Keys say which of the values are the webhook's. The next three fields are what those hold.
	Keys Keys
	// Chain is set even if the private key does not fit it. Pair is zero unless a server could load it.
	Chain pki.Certs
	Pair  pki.Pair
	CAs   pki.Certs

	// Earlier is what the Secret held before. A pod that was not asked may still serve that.
	Earlier []Earlier
}

// Value is what one data key holds.
type Value struct {
	Key   string
	Certs pki.Certs
	// HasJunk is set if there is anything but certificates.
	HasJunk, HasPrivateKey bool
	// Pairs has the pair that the certificates form with each data key whose private key fits them.
	Pairs map[string]pki.Pair
}

// Earlier is a pair that a Secret used to hold. We may know its chain, only its CA, or nothing.
type Earlier struct {
	Chain pki.Certs
	CA    *x509.Certificate
	// Until is when it left the Secret, by the API server's clock. It is [Forever] if that is not known.
	Until time.Time
}

// Forever is later than the creation of any pod.
var Forever = time.Date(9999, time.January, 1, 0, 0, 0, 0, time.UTC)

// Exists reports whether the cluster has the Secret.
func (s Secret) Exists() bool { return s.Live != nil }

// Value returns what a data key holds, which may be nothing.
func (s Secret) Value(key string) Value {
	i := slices.IndexFunc(s.Values, func(v Value) bool { return v.Key == key })
	if i < 0 {
		return Value{}
	}
	return s.Values[i]
}

// Data returns the bytes under a data key.
func (s Secret) Data(key string) []byte {
	if !s.Exists() {
		return nil
	}
	return s.Live.Data[key]
}

// Texts lists the bytes under every data key, as places to look for a private key.
func (s Secret) Texts() (texts [][]byte) {
	for _, value := range s.Values {
		texts = append(texts, s.Data(value.Key))
	}
	return texts
}

// Annotation returns an annotation's value, or "".
func (s Secret) Annotation(name string) string {
	if !s.Exists() {
		return ""
	}
	return s.Live.Annotations[name]
}

// CreatedAt is zero for a Secret that does not exist.
func (s Secret) CreatedAt() time.Time {
	if !s.Exists() {
		return time.Time{}
	}
	return s.Live.CreationTimestamp.Time
}

// Writer is the field manager that wrote the certificate, or "".
func (s Secret) Writer() string {
	if !s.Exists() {
		return ""
	}
	return s.Live.Writer(s.Keys.Cert)
}

// Holds reports whether a server would load this chain from the Secret.
func (s Secret) Holds(chain pki.Certs) bool { return len(chain) > 0 && s.Pair.Chain.Equal(chain) }

// AdoptedPrefix starts the mark on a Secret that existed before us, and that we therefore never delete.
const AdoptedPrefix = "adopted-"

// Mark is the value of our owner annotation, or "" if none of our resources has written the Secret.
func (s Secret) Mark() string { return s.Annotation(kube.OwnerAnnotation) }

// NotedRevision is the revision that we last wrote beside a pair, or "".
func (s Secret) NotedRevision() pki.Revision {
	return pki.Revision(s.Annotation(kube.RevisionAnnotation))
}

// IsNoted reports whether the noted revision is for this chain.
func (s Secret) IsNoted(chain pki.Certs) bool {
	return len(chain) > 0 && s.NotedRevision().IsFor(pki.Fingerprint(chain[0]))
}

// Revision names the Secret's chain, which must not be empty, and says since when it has been there.
func (s Secret) Revision() (revision pki.Revision, since time.Time) {
	revision = s.NotedRevision()
	if !s.IsNoted(s.Chain) || s.isRestored() {
		revision = pki.NewRevision(s.Live.WrittenAt(s.Keys.Cert, s.Keys.Key), pki.Fingerprint(s.Chain[0]))
	}
	since, _ = revision.Time()
	return revision, since
}

// isRestored reports that someone else has put our pair back, with its note, in a Secret that we created.
// The note's time then says nothing of what the Secret has held in between.
func (s Secret) isRestored() bool {
	noted, _ := s.NotedRevision().Time()
	created := s.Mark() != "" && !strings.HasPrefix(s.Mark(), AdoptedPrefix)
	byOther := s.Writer() != "" && s.Writer() != kube.FieldManager
	return created && byOther && s.Live.WrittenAt(s.Keys.Cert, s.Keys.Key).After(noted)
}

// Under returns the Secret as a server sees it that reads these data keys.
// Nothing is known of what it held before its present chain.
func (s Secret) Under(keys Keys) Secret {
	cert := s.Value(keys.Cert)
	s.Keys, s.Chain, s.Pair, s.CAs = keys, cert.Certs, cert.Pairs[keys.Key], s.Value(keys.CA).Certs
	s.Earlier = []Earlier{{Until: Forever}}
	if len(s.Chain) > 0 {
		_, s.Earlier[0].Until = s.Revision()
	}
	return s
}

// Find returns the Secret under the data keys of a pair whose chain is wanted.
func (s Secret) Find(wanted func(pki.Certs) bool) (Secret, bool) {
	var best Keys
	bestScore := 0
	for _, cert := range s.Values {
		if len(cert.Certs) == 0 || !wanted(cert.Certs) {
			continue
		}
		for _, key := range s.Values {
			score := s.score(cert, key)
			if score > bestScore {
				best, bestScore = Keys{Cert: cert.Key, Key: key.Key, CA: s.caKeyFor(cert)}, score
			}
		}
	}
	return s.Under(best), bestScore > 0
}

// score says how likely a server is to read its certificate and its private key from these two values.
func (s Secret) score(cert, key Value) int {
	_, fits := cert.Pairs[key.Key]
	switch {
	case !fits && cert.Key == DefaultKeys.Cert && key.Key == DefaultKeys.Key:
		return 1 // A damaged pair is still the one that the server tries to load.
	case !fits:
		return 0
	case cert.HasPrivateKey || len(key.Certs) > 0:
		return 2 // Both in one value is usually a copy.
	case !s.IsNoted(cert.Certs):
		return 3
	}
	return 4
}

// caKeyFor is ca.crt, unless only another data key has the CA of this chain.
func (s Secret) caKeyFor(cert Value) string {
	var other string
	selfSigned := bytes.Equal(cert.Certs[0].RawIssuer, cert.Certs[0].RawSubject)
	for _, value := range s.Values {
		isCopy := value.Certs.SameLeaf(cert.Certs) && !selfSigned
		if value.Key == cert.Key || isCopy || value.HasPrivateKey || !cert.Certs.LeadsTo(value.Certs) {
			continue
		}
		if value.Key == DefaultKeys.CA {
			return value.Key
		}
		other = cmp.Or(other, value.Key)
	}
	return cmp.Or(other, DefaultKeys.CA)
}

// MayPredate reports whether a pod may have loaded what the Secret held before this time.
func (s Secret) MayPredate(pod kube.Pod, at time.Time) bool {
	if at.Equal(Forever) && len(s.Chain) == 0 {
		// There is nothing to load, so only a pod that runs already can have a pair.
		return pod.Running()
	}
	return MayPredate(pod, at, s.CreatedAt())
}

// MayPredate judges a pod by its age. It may hold anything that its Secret or ConfigMap has held
// since the pod was created, unless it was waiting for that object to exist.
// The object was created at created and got its present content at written, by the API server's clock.
func MayPredate(pod kube.Pod, written, created time.Time) bool {
	waited := !created.Before(written) && !pod.RanBefore(created)
	return pod.Scheduled && pod.Created.Before(written) && !waited
}

// Controller is something else that keeps a certificate in a Secret, and would overwrite ours.
type Controller int

// The controllers that leave a mark on their Secrets.
const (
	NoController Controller = iota
	CertManager
	OpenShift
	// OwnRotation is a server that makes its own certificate, and keeps the CA's private key beside it.
	OwnRotation
)

// The marks of the controllers: two annotations, and a data key.
const (
	CertManagerMark = "cert-manager.io/certificate-name"
	OpenShiftMark   = "service.beta.openshift.io/originating-service-name"
	OwnRotationMark = "ca.key"
)

// IsInHelmRelease reports whether a chart renders the Secret.
func (s Secret) IsInHelmRelease() bool {
	labelled := s.Exists() && s.Live.Labels["app.kubernetes.io/managed-by"] == "Helm"
	return labelled || s.Annotation("meta.helm.sh/release-name") != ""
}

// Controller says whose mark is on the Secret.
func (s Secret) Controller() Controller {
	switch {
	case s.Annotation(CertManagerMark) != "":
		return CertManager
	case s.Annotation(OpenShiftMark) != "":
		return OpenShift
	case len(s.Data(OwnRotationMark)) > 0:
		return OwnRotation
	}
	return NoController
}
