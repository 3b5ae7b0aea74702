// Package kube reads and writes the few Kubernetes objects that webhook TLS
// touches: Secrets, the holders of a CA bundle, workloads and their pods.
//
// A [Connection] makes a [Client], which writes and reads single objects.
// Listings go through a [Snapshot], so that many resources can share one. All
// requests go through package rest. holderKinds and workloadKinds are the tables
// of what can be patched.
//
// The package returns facts and judges none of them. Certificates are plain bytes here.
package kube
