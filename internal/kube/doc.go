// Package kube reads and writes the few Kubernetes objects that webhook TLS
// touches: a Secret, the holders of a CA bundle, and workloads.
//
// Start at Connection, which makes a Client. Every request goes through
// package rest, which retries transient faults and types lasting ones. holderKinds
// and workloadKinds are the tables of what can be patched. Certificates are
// plain bytes here: what they mean is the caller's business.
package kube
