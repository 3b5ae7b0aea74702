package kube

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube/rest"
)

// PlainListings is how often a kind is listed before [Snapshot.FollowCallers] turns to watching. Catching
// up takes a second, which the two bundles of a single module should not have to wait for.
const PlainListings = 2

// followedKind is the objects of one kind of caller, as of a version.
type followedKind struct {
	holders  []Holder
	version  string
	listings int
	// listed is set if holders is a listing's, with no change applied to it.
	listed bool
	// unwatchable is set once a watch has been refused, or has failed.
	unwatchable bool
}

// FollowCallers is [Snapshot.Holders] for a kind of caller that is asked for again and again. Where it may
// watch, it adds the changes to an earlier listing. listed is then false: the result comes
// from the API server's cache, and is out of date if that lags by more than a second.
func (s Snapshot) FollowCallers(ctx context.Context, kind *HolderKind, selector string) (holders []Holder, listed bool, err error) {
	now, err := s.client.shared.followed.renew(ctx, holdersKey(kind, "", selector), s.taken, func(last followedKind) (followedKind, error) {
		listings := last.listings
		if s.client.shared.holders.has(holdersKey(kind, "", selector)) {
			listings++
		}
		if listings >= PlainListings && !last.unwatchable {
			next, err := s.client.catchUp(ctx, kind, selector, last)
			if err == nil {
				return next, nil
			}
			last.unwatchable = !errors.Is(err, rest.ErrBehind)
		}
		holders, version, err := rest.ListWithVersion(ctx, s.client.rest, kind.rest(), "", byLabels(selector), kind.holder)
		return followedKind{holders, version, last.listings + 1, true, last.unwatchable}, err
	})
	return now.holders, now.listed, err
}

func (c *Client) catchUp(ctx context.Context, kind *HolderKind, selector string, last followedKind) (next followedKind, err error) {
	changed := map[string]*Holder{}
	next.listings = last.listings
	next.version, err = rest.CatchUp(ctx, c.rest, kind.rest(), byLabels(selector), last.version, func(event rest.Event[holderObject]) {
		changed[event.Name] = nil
		if holder, holds := kind.holder(event.Object); holds && event.Type != rest.Deleted {
			changed[event.Name] = &holder
		}
	})
	next.holders = slices.DeleteFunc(slices.Clone(last.holders), func(h Holder) bool {
		_, outdated := changed[h.Name]
		return outdated
	})
	for _, holder := range changed {
		if holder != nil {
			next.holders = append(next.holders, *holder)
		}
	}
	slices.SortFunc(next.holders, func(a, b Holder) int { return strings.Compare(a.Name, b.Name) })
	return next, err
}
