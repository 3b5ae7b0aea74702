package rest

import "strings"

// Problem is what is wrong with a [Connection].
type Problem string

// The problems of a connection.
const (
	NoCluster            Problem = "no cluster is given"
	NoContext            Problem = "the kubeconfig selects no cluster"
	Inconsistent         Problem = "the connection settings do not fit together"
	BadHost              Problem = "the host is not a URL"
	BadServer            Problem = "the kubeconfig's server is not a URL"
	BadProxy             Problem = "the proxy is not a URL"
	InsecureWithCA       Problem = "a CA is given, and verification is off"
	BadClusterCA         Problem = "the cluster's CA holds no certificate"
	BadToken             Problem = "the token is blank, or has spaces or several lines"
	BadTokenFile         Problem = "the token file cannot be read"
	TwoLogins            Problem = "a token is given, and so is a user name or password"
	BadClientPair        Problem = "the client's certificate and key are not a pair"
	BadTransport         Problem = "the TLS or credential settings cannot be used"
	NotInPod             Problem = "this process does not run in a pod"
	NoServiceAccount     Problem = "the pod has no service account"
	KubeconfigContent    Problem = "a kubeconfig's content is given as its path"
	KubeconfigUnreadable Problem = "the kubeconfig cannot be read"
	KubeconfigInvalid    Problem = "the kubeconfig is not valid"
	KubeconfigMissing    Problem = "the kubeconfig does not exist"
)

// ConnectionError is a [Connection] that cannot be used. It quotes no credential.
type ConnectionError struct {
	Problem Problem
	// Paths are the kubeconfigs at fault, if any are.
	Paths []string
	// Err is the cause, where Problem does not say it all.
	Err error
}

func (e *ConnectionError) Error() string {
	text := string(e.Problem)
	if len(e.Paths) > 0 {
		text += ": " + strings.Join(e.Paths, ", ")
	}
	if e.Err != nil {
		text += " (" + e.Err.Error() + ")"
	}
	return text
}

func (e *ConnectionError) Unwrap() error { return e.Err }
