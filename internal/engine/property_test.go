package engine

import (
	"flag"
	"fmt"
	"log"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	// Flags on the command line are parsed later, and win.
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "60", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			log.Fatal(err)
		}
	}
	m.Run()
}

var histories = historiesOf(ownSteps)

// play checks the promise after every step, and then that applying again converges.
func (w *world) play(history []step) error {
	for i, s := range history {
		err := w.take(s)
		if err == nil {
			err = w.check()
		}
		if err != nil {
			return fmt.Errorf("after step %d, %v: %w", i, s, err)
		}
	}
	return w.converge()
}

func TestEveryServedChainVerifiesThroughAnyHistory(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		if err := newWorld(rapid.Bool().Draw(t, "probing off")).play(histories.Draw(t, "history")); err != nil {
			t.Fatal(err)
		}
	})
}

func TestWithoutTheBridgeThePropertyFails(t *testing.T) {
	t.Parallel()
	for seed := range 50 {
		history, w := histories.Example(seed), newWorld(false)
		w.unbridged = true
		if err := w.play(history); err != nil && strings.Contains(err.Error(), "unknown authority") && newWorld(false).play(history) == nil {
			return
		}
	}
	t.Fatal("no history fails without the bridge, so the property test proves nothing")
}
