// Package rest is the transport to a Kubernetes API server: requests, retries,
// paging, watches, port-forwards, and one rate limit for all of them.
//
// A [Connection] makes a [Client]. [Get], [List] and [Write] go through
// [Client.Do], which retries transient faults. What fails for good is an
// [Error] or a [ConnectionError]. These state facts, never a Secret's data or
// a credential, and leave advice to the caller.
package rest
