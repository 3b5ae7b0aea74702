package kube

import (
	"errors"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube/rest"
)

// IsRouteBroken reports a handshake that did not get as far as the pod.
func IsRouteBroken(err error) bool {
	_, ok := errors.AsType[*rest.RouteError](err)
	return ok
}
