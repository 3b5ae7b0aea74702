// Package pki makes and checks keys, certificates and bundles.
//
// Start at [Serving], which is everything that one webhook serves and trusts.
// [First], [Adopt] and [Inherit] make one. [Serving.Trust], [Serving.Renew] and
// [Serving.Retire] are the steps of a rotation; when to take them is for package
// engine to say. Nothing here reads a clock or a cluster: the time is an argument.
package pki
