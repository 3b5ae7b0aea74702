package testcluster

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"sync/atomic"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/child"
)

// Err reports the first of the cluster's programs that exited unasked, with the
// end of its log. It is nil while there is none.
func (c *Cluster) Err() error { return context.Cause(c.health) }

// Context returns a context that also ends, with [Cluster.Err] as its cause, when
// one of the cluster's programs exits unasked. The cluster's own waits use one.
func (c *Cluster) Context(parent context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(parent)
	if err := c.Err(); err != nil {
		cancel(err)
	}
	forget := context.AfterFunc(c.health, func() { cancel(c.Err()) })
	return ctx, func() {
		forget()
		cancel(nil)
	}
}

// eventually is [Eventually], which gives up when the cluster has failed.
func (c *Cluster) eventually(ctx context.Context, try func() error) error {
	ctx, cancel := c.Context(ctx)
	defer cancel()
	return Eventually(ctx, try)
}

// program is a running part of the control plane.
type program struct {
	name    string
	process *child.Process
	stopped atomic.Bool
}

// stop kills the program without failing the cluster.
func (p *program) stop() {
	p.stopped.Store(true)
	p.process.Kill()
}

// run starts a program, and fails the cluster if it ends other than by stop.
func (c *Cluster) run(name string, args ...string) (*program, error) {
	log, err := os.Create(c.path(name + ".log"))
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }()
	cmd := exec.Command(c.programs[name], args...)
	cmd.Stdout, cmd.Stderr = log, log
	// Nothing is inherited, so no proxy setting can divert a webhook call. GOGC trades memory for CPU.
	cmd.Env = []string{"GOGC=300"}
	process, err := child.Start(cmd)
	if err != nil {
		return nil, err
	}
	p := &program{name: name, process: process}
	go func() {
		<-process.Done()
		if !p.stopped.Load() {
			c.fail(fmt.Errorf("%s exited unasked (%s). Its log ends:\n%s", name, cmd.ProcessState, c.logTail(p)))
		}
	}()
	return p, nil
}

// awaitStart waits for ready to return nil. Its error quotes the log of the program at fault.
func (c *Cluster) awaitStart(ctx context.Context, p *program, ready func() error) error {
	err := c.eventually(ctx, ready)
	if err == nil || c.Err() != nil {
		return err
	}
	return fmt.Errorf("%s did not become ready: %w. Its log ends:\n%s", p.name, err, c.logTail(p))
}

func (c *Cluster) logTail(p *program) string {
	log, err := os.ReadFile(c.path(p.name + ".log"))
	if err != nil {
		return err.Error()
	}
	return string(log[max(0, len(log)-2000):])
}
