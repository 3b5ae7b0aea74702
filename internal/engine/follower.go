package engine

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
)

const (
	// CRDs and APIServices that may not be watched are listed after a pause that grows from the one to the other.
	minListingPause = 20 * time.Second
	maxListingPause = time.Minute
	// maxFollowing bounds the kinds and selectors that are read at once.
	maxFollowing = 8
)

// follower reads callers for one wait, at less cost than a listing for each look.
type follower struct {
	Engine
	searches []*search
	// concerns tells the callers that the wait is about.
	concerns func(kube.Destination) bool
	began    time.Time
	// thorough is set for a look that may leave nothing out, and partial after one that has.
	thorough, partial bool
}

// search is the objects of one kind of caller that pass a selector.
type search struct {
	kind     *kube.HolderKind
	selector string

	listings int
	// due is when it is read next.
	due     time.Time
	holders []kube.Holder
	err     error
}

// newFollower follows those of the targets that search for callers.
func (e Engine) newFollower(targets []Target, concerns func(kube.Destination) bool) *follower {
	f := &follower{Engine: e, concerns: concerns, began: e.Clock.Now()}
	for _, target := range targets {
		if target.isCaller() && target.Name == "" && f.find(target.Kind, target.Selector) == nil {
			f.searches = append(f.searches, &search{kind: target.Kind, selector: target.Selector})
		}
	}
	return f
}

func (f *follower) find(kind *kube.HolderKind, selector string) *search {
	i := slices.IndexFunc(f.searches, func(s *search) bool { return s.kind == kind && s.selector == selector })
	if i < 0 {
		return nil
	}
	return f.searches[i]
}

// poll is [Engine.poll] for a check that reads a new [follower.snapshot]. It ends only on a look that has left nothing out.
func (f *follower) poll(ctx context.Context, check func() (done bool, err error)) error {
	return f.Engine.poll(ctx, func() (bool, error) {
		f.thorough, f.partial = false, false
		if done, err := check(); !done || err != nil || !f.partial {
			return done, err
		}
		f.thorough = true
		return check()
	})
}

// snapshot is a new view, in which a search that is not due finds nothing.
func (f *follower) snapshot() Snapshot {
	return &followedView{Snapshot: f.Cluster.Snapshot(), follower: f}
}

type followedView struct {
	Snapshot
	follower *follower
	read     bool
}

// Holders implements [Snapshot].
func (v *followedView) Holders(ctx context.Context, kind *kube.HolderKind, namespace, selector string) ([]kube.Holder, error) {
	s := v.follower.find(kind, selector)
	if s == nil {
		return v.Snapshot.Holders(ctx, kind, namespace, selector)
	}
	if !v.read {
		v.read = true
		v.follower.readAll(ctx, v.Snapshot)
	}
	return s.holders, s.err
}

// readAll reads the searches together, since each may take a second.
func (f *follower) readAll(ctx context.Context, snap Snapshot) {
	var reading errgroup.Group
	reading.SetLimit(maxFollowing)
	for _, s := range f.searches {
		if s.holders, s.err = nil, nil; !f.thorough && f.Clock.Now().Before(s.due) {
			f.partial = true
			continue
		}
		reading.Go(func() error {
			s.holders, s.err = f.read(ctx, snap, s)
			return nil
		})
	}
	_ = reading.Wait() // Each search has its own error.
}

func (f *follower) read(ctx context.Context, snap Snapshot, s *search) ([]kube.Holder, error) {
	holders, listed, err := snap.FollowCallers(ctx, s.kind, s.selector)
	if err != nil {
		return nil, err
	}
	if !listed {
		return f.reread(ctx, holders)
	}
	// Webhook configurations are few, and block the most while they wait.
	if s.listings++; s.listings > kube.PlainListings && !s.kind.IsWebhook() {
		now := f.Clock.Now()
		s.due = now.Add(min(minListingPause+now.Sub(f.began), maxListingPause))
	}
	return holders, nil
}

// reread gets the holders that concern us, so that a cache which lags cannot hide the loss of a bundle.
func (f *follower) reread(ctx context.Context, cached []kube.Holder) (holders []kube.Holder, err error) {
	for _, holder := range cached {
		live := &holder
		if slices.ContainsFunc(holder.Slots, func(slot kube.Slot) bool { return f.concerns(slot.Destination) }) {
			live, err = f.Cluster.Holder(ctx, holder.Type, "", holder.Name)
		}
		if _, refused := kube.MissingPermission(err); refused {
			live, err = &holder, nil
		}
		if err != nil {
			return nil, err
		}
		if live != nil {
			holders = append(holders, *live)
		}
	}
	return holders, nil
}
