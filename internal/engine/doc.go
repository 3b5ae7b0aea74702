// Package engine holds everything that writes to a cluster: what each resource has to do, and in which order.
//
// Data goes one way. Package observe gathers facts, a pure function here decides, package webhook
// guards the write, the engine acts, and package report words the result. Each resource has the
// same four parts, here for the certificate:
//
//   - [Engine.RefreshCertificate] observes, and keeps what a plan needs in the resource's record.
//   - [DecideCertificate] is pure. Plan and apply both call it, on that record.
//   - [Engine.CreateCertificate] and [Engine.UpdateCertificate] look again, and act.
//   - [Engine.DestroyCertificate] removes what is ours alone.
//
// The engine knows nothing of Terraform.
//
// # The rules
//
//  1. No write of ours stops a webhook from working. A write goes ahead if the
//     certificates alone show that, or else if the guard allows it just before.
//  2. No refresh is silent over a webhook that does not work.
//  3. State says what should be, and the cluster says what is.
//  4. A saved plan does no more than it showed. It may do less, and say why.
//  5. No needless write or restart: compare meaning, and touch only our own fields.
//  6. Nothing forces replacement, and nobody else's private key is overwritten or deleted.
//  7. No wait is endless. A pair that has waited for three applies is an error.
//
// # Words
//
// Package webhook explains caller, chain, pair and bundle. [Phase] has the states of a rotation.
//
//   - A target is an object that we keep a bundle in.
//   - A previous CA stays in the bundle for the sake of old leaves. To retire it is to take it out.
//   - A bridge is the new CA's name and key, signed by the previous CA. With it, a
//     new leaf verifies under the old bundle.
//   - To adopt is to keep someone else's pair in service. To inherit is to take
//     over from a resource of our own that is being replaced.
//   - A revision names what pods must have loaded, and since when it has been there
//     to load. A pod from before that time is old.
//   - A given leaf is one that an external issuer has signed. A request asks for it, and keeps its key.
//   - A record is what a resource stores beside its attributes.
package engine
