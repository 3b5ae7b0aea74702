// Package webhook is the model of a webhook: when it works, and when a write to it is safe.
// It is pure. Package observe gathers the facts, and package report puts the answers into words.
//
// The API server can call a webhook only if three things agree: the certificate that its pods
// serve, the Secret that they load it from, and the caBundle of whatever calls it.
//
// # The observation
//
// An [Observation] has a [Secret] and a list of callers. A [Caller] is a webhook entry, a CRD's
// conversion webhook or an APIService. It has a host, a bundle of trusted CAs, and the endpoints
// that Kubernetes would route it to. An [Endpoint] is a pod, with the chain that the pod presented
// when we asked it. What we were not allowed to see is in [Observation.Hidden].
//
// # The verdict
//
// [Observation.Verdicts] gives each caller one of three answers, with a reason:
//
//   - It works if it has an endpoint, and its bundle verifies what every endpoint serves.
//   - It is broken if we can see a call fail.
//   - It is unknown if we cannot see who answers, as with a URL. That is no fault by itself.
//
// # The guard
//
// [Observation.Guard] decides whether a [Write] may go ahead. There are three that can do harm:
// [PutPair], [Restart] and [RemoveCA]. Adding a CA to a bundle never does.
//
// The guard lists every [Call] that could happen: each caller, to each pod, for each chain that the
// pod may present. A write goes ahead unless one of those calls succeeds without it and fails with
// it. So what fails already is not protected, and what we cannot see is taken at its worst.
//
// # Words
//
//   - A chain is a server's certificate (the leaf) and the certificates sent with it.
//   - A pair is a chain and its private key.
//   - A bundle is a list of trusted CAs.
//   - A data key is a name in a Secret, such as tls.crt.
package webhook
