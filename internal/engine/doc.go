// Package engine holds every rule of the provider: what is wrong with a
// webhook's TLS, what to do about it, and in which order.
//
// Each resource has the same four parts, here for the certificate:
//
//   - [Engine.RefreshCertificate] observes, and keeps what it saw in the resource's record.
//   - [DecideCertificate] is pure. Plan and apply both call it, on that record.
//   - [Engine.CreateCertificate] and [Engine.UpdateCertificate] look again, and act.
//   - [Engine.DestroyCertificate] removes what is ours alone.
//
// The engine knows nothing of Terraform. It reads the time from a [Clock], reaches
// Kubernetes through a [Cluster], and says what it found as a [Finding] with a
// stable [Code]. Package provider turns those into sentences.
//
// # The rules
//
//  1. No write of ours stops a webhook from working. Material is safe in any
//     order; where the certificates cannot show that, look just before the write.
//  2. No refresh passes over a webhook that does not work. That is pending, also
//     where no apply can mend it.
//  3. State says what should be, and the cluster says what is.
//  4. A saved plan does no more than it showed. It may do less, and say why.
//  5. No needless write or restart: compare meaning, and touch only our own fields.
//  6. Nothing forces replacement, and nobody else's key is overwritten or deleted.
//
// # Glossary
//
//   - A caller is a webhook entry, a CRD's conversion webhook or an APIService.
//     Its host is SERVICE.NAMESPACE.svc, or the host of its URL.
//   - A webhook works if every chain that its ready pods serve verifies, for each
//     caller's host, under that caller's live bundle.
//   - A pair is a chain and its key. The leaf is the chain's first certificate.
//   - A bundle is a list of trusted CAs. A target is an object that we keep one in.
//   - A previous CA is one that stays in the bundle for the sake of old leaves.
//     To retire it is to take it out.
//   - A bridge is the new CA's name and key, signed by the previous CA. With it, a
//     new leaf verifies under the old bundle.
//   - A leaf is staged while it is owed, but has to wait for its callers.
//   - To adopt is to keep someone else's pair in service. To inherit is to take
//     over from an instance of our own that is being replaced.
//   - A revision names what pods must have loaded, and since when it has been there
//     to load. A pod from before that time is old.
//   - A record is what a resource stores beside its attributes.
//
// # The states of a rotation
//
//	                    CA changes, and a bridge is possible
//	   steady ----------------------------------------------------+
//	   |    ^                                                     |
//	   |    | no pod needs the previous CA, and its               v
//	   |    | overlap has passed or its leaf has expired     overlapping
//	   |    +------------------------------------------------ new leaf,
//	   |                                                      both CAs
//	   | CA changes, and no bridge is possible                    ^
//	   v                                                          |
//	staged: old leaf, both CAs -----------------------------------+
//	                            every caller accepts the new chain
//
// An adopted pair starts where a staged one is, with no new leaf owed.
package engine
