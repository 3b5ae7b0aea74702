// Package realnode runs a one-node Kubernetes cluster with a real kubelet,
// containerd, runc and kube-proxy, and needs neither Docker nor root.
//
// The cluster lives in an enclosure: user, mount, pid, network, UTS, IPC and
// cgroup namespaces with a root folder of their own. Real root is never mapped
// into it, since the kubelet would then set sysctls for the whole machine. It
// makes no cgroup, has no default route and no link out, and sees none of the
// machine's processes.
//
// Nothing can reach in either, so the tests run inside. A test binary that is not
// yet [Enclosed] calls [Enclose], which runs it again in there; that run calls [Start].
//
// The tests of this package carry the build tag realnode. Run them with `make test-node`.
package realnode
