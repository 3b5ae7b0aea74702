package rest

import (
	"net/http"
	"sync"
	"time"
)

// serverClock follows the API server's clock, which stamps pods and may differ
// from ours. A Date header is cut to the second and is old on arrival, so each
// gives a lower bound; the best one so far is kept.
type serverClock struct {
	mu         sync.Mutex
	date, seen time.Time
}

func (k *serverClock) observe(header string) {
	date, err := http.ParseTime(header)
	if err != nil {
		return
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	// An estimate far ahead of a reply means that the server's clock was set back.
	estimate := k.date.Add(time.Since(k.seen))
	if k.seen.IsZero() || date.After(estimate) || estimate.Sub(date) > 5*time.Second {
		k.date, k.seen = date, time.Now()
	}
}

func (k *serverClock) now() time.Time {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.seen.IsZero() {
		return time.Now().UTC()
	}
	return k.date.Add(time.Since(k.seen))
}

// Now is a guess at the API server's time, cut to the second. It goes by Date
// headers, which a gateway may rewrite, so it must not be compared with a pod's age.
func (c *Client) Now() time.Time { return c.clock.now().Truncate(time.Second) }
