package engine

import (
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

var contestedHistories = historiesOf(contestedSteps)

// play checks the rules after every step, and then that applying again comes to an end.
func (c *contested) play(history []step) error {
	for i, s := range history {
		err := c.take(s)
		if err == nil {
			err = c.check()
		}
		if err != nil {
			return fmt.Errorf("after step %d, %v: %w", i, s, err)
		}
	}
	if err := c.converge(); err != nil {
		return fmt.Errorf("while converging: %w", err)
	}
	return nil
}

func TestNoWriteBreaksAndNoRefreshPassesOverAWebhookThroughAnyHistory(t *testing.T) {
	t.Parallel()
	for name, keysInSecrets := range map[string]bool{"keys in state": false, "keys in Secrets": true} {
		t.Run(name, rapid.MakeCheck(func(t *rapid.T) {
			if err := newContested(keysInSecrets).play(contestedHistories.Draw(t, "history")); err != nil {
				t.Fatal(err)
			}
		}))
	}
}

func TestWithoutTheHandshakeEachRuleFails(t *testing.T) {
	t.Parallel()
	for _, rule := range []string{"rule 1", "rule 2"} {
		t.Run(rule, func(t *testing.T) {
			for seed := range 200 {
				history, c := contestedHistories.Example(seed), newContested(false)
				c.probingOff = true
				if err := c.play(history); err != nil && strings.Contains(err.Error(), rule) && newContested(false).play(history) == nil {
					t.Logf("history %d: %v", seed, err)
					return
				}
			}
			t.Fatal("no history breaks it without the handshake, so the property test proves nothing")
		})
	}
}
