package kube

import (
	"context"
	"crypto/tls"
	"errors"
	"net"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube/rest"
)

// Handshake returns the DER chain, leaf first, that a pod presents on a port to
// a client that asks for serverName. It goes through the API server's
// port-forward, sends nothing after the TLS handshake, and verifies nothing.
//
// Eight run at a time, each for about eight seconds at most. An error that
// satisfies neither [MissingPermission] nor [IsPodSilent] says nothing of the pod.
// A refusal holds for its namespace, and the client stops asking after a few
// timeouts with no success. Answers are not remembered.
func (c *Client) Handshake(ctx context.Context, pod Ref, port int32, serverName string) (chain [][]byte, err error) {
	config := &tls.Config{
		ServerName: serverName,
		MinVersion: tls.VersionTLS12,
		// The chain is wanted whether or not anyone trusts it.
		InsecureSkipVerify: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			for _, cert := range state.PeerCertificates {
				chain = append(chain, cert.Raw)
			}
			return nil
		},
	}
	err = c.rest.PortForward(ctx, pod.Namespace, pod.Name, port, func(ctx context.Context, conn net.Conn) error {
		// The handshake is finished where it can be, so that the server logs no error.
		// One that demands a client certificate ends it, but has shown its own by then.
		if err := tls.Client(conn, config).HandshakeContext(ctx); chain == nil {
			return err
		}
		return nil
	})
	return chain, err
}

// IsNotTLS reports a handshake with a pod that answered in another protocol, such as plain HTTP.
func IsNotTLS(err error) bool {
	silent, ok := errors.AsType[*rest.PodError](err)
	if !ok {
		return false
	}
	_, ok = errors.AsType[tls.RecordHeaderError](silent.Cause)
	return ok
}

// IsPodGone reports a handshake with a pod that has ended since it was listed.
func IsPodGone(err error) bool {
	silent, ok := errors.AsType[*rest.PodError](err)
	if !ok {
		return false
	}
	_, ok = errors.AsType[*rest.Error](silent.Cause)
	return ok
}

// IsPodSilent reports a handshake with a pod that is gone, has that port closed, or does not speak TLS on it.
func IsPodSilent(err error) bool {
	_, ok := errors.AsType[*rest.PodError](err)
	return ok
}
