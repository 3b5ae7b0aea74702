package rest

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
)

// DryRun asks whether the API server would admit a new object, and stores nothing.
// It makes one attempt, since a retry would hide the very failure that is asked about.
func (c *Client) DryRun(ctx context.Context, res Resource, namespace, name string, object json.RawMessage) error {
	r, err := writeRequest(Create, res, namespace, name, object)
	if err != nil {
		return err
	}
	r.Query.Set("dryRun", "All")
	// Only storage finds that the name is taken, and admission comes before that.
	if failure := c.attempt(ctx, r, lastSilence); failure != nil && (failure.Reason != Conflict || failure.foreign) {
		return failure
	}
	return nil
}

// IsLasting reports a refusal that lies in the request or in its sender's permissions, and is no webhook's verdict.
func IsLasting(err error) bool {
	failure, ok := errors.AsType[*Error](err)
	if !ok {
		return false
	}
	malformed := []int{http.StatusBadRequest, http.StatusMethodNotAllowed, http.StatusRequestEntityTooLarge,
		http.StatusUnprocessableEntity}
	return failure.Reason == Forbidden && failure.User != "" ||
		failure.Reason == Rejected && slices.Contains(malformed, failure.Code)
}
