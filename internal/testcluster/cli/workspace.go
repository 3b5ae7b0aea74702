package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"

	tfjson "github.com/hashicorp/terraform-json"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/programs"
)

// Workspace is a root module's folder, with local state and an empty home.
type Workspace struct {
	Dir, Home string
	// Program is the path of the CLI.
	Program string
	// Env is the whole environment of each command. Nothing is inherited.
	Env map[string]string

	base  string
	plans atomic.Int32
}

// Thrift is the environment in which a short command costs the least CPU. Many run side by side, so
// one core is enough for each, and most end before they have any garbage worth collecting.
func Thrift() map[string]string {
	return map[string]string{"GOMAXPROCS": "1", "GOGC": "off", "GOMEMLIMIT": "256MiB"}
}

// NewWorkspace makes an empty workspace for [Terraform] or [OpenTofu].
func (r *Runner) NewWorkspace(program string) (*Workspace, error) {
	path, err := programs.Path(program)
	if err != nil {
		return nil, err
	}
	base, err := os.MkdirTemp(r.dir.Path, "w")
	if err != nil {
		return nil, err
	}
	w := &Workspace{Dir: filepath.Join(base, "root"), Home: filepath.Join(base, "home"), Program: path, base: base}
	w.Env = map[string]string{
		"HOME":               w.Home,
		"PATH":               "/usr/bin:/bin",
		"TMPDIR":             base,
		"CHECKPOINT_DISABLE": "1",
		"TF_CLI_CONFIG_FILE": r.ConfigFile,
		"TF_IN_AUTOMATION":   "1",
		"TF_INPUT":           "0",
		// The CLI swallows a provider's stderr, and would wait a second for each one to exit.
		"GORACE": "atexit_sleep_ms=0 log_path=" + filepath.Join(base, "race"),
	}
	if !r.asInstalled {
		w.Env["TF_DISABLE_PLUGIN_TLS"] = "1"
		maps.Copy(w.Env, Thrift())
	}
	return w, errors.Join(os.Mkdir(w.Dir, 0o700), os.Mkdir(w.Home, 0o700))
}

// Remove deletes the workspace.
func (w *Workspace) Remove() error { return os.RemoveAll(w.base) }

// WriteFile writes a file below Dir.
func (w *Workspace) WriteFile(name, content string) error {
	path := filepath.Join(w.Dir, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return os.WriteFile(path, []byte(content), 0o600)
}

// CopyFrom copies a folder of the checkout, such as "examples/quickstart", to a
// folder below Dir. It leaves out the state and the plugins of anyone who ran it in place.
func (w *Workspace) CopyFrom(folder, to string) error {
	root, err := programs.Root()
	if err != nil {
		return err
	}
	source := os.DirFS(filepath.Join(root, folder))
	return fs.WalkDir(source, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		local := strings.HasPrefix(entry.Name(), ".terraform") || strings.Contains(entry.Name(), ".tfstate")
		if local && entry.IsDir() {
			return fs.SkipDir
		}
		if local || entry.IsDir() {
			return nil
		}
		content, err := fs.ReadFile(source, path)
		if err != nil {
			return err
		}
		return w.WriteFile(filepath.Join(to, path), string(content))
	})
}

// Init runs init.
func (w *Workspace) Init(ctx context.Context, args ...string) (Result, error) {
	return w.Run(ctx, append([]string{"init", "-no-color"}, args...)...)
}

// Apply runs apply, without asking.
func (w *Workspace) Apply(ctx context.Context, args ...string) (Result, error) {
	return w.Run(ctx, append([]string{"apply", "-no-color", "-auto-approve"}, args...)...)
}

// Destroy runs destroy, without asking.
func (w *Workspace) Destroy(ctx context.Context, args ...string) (Result, error) {
	return w.Run(ctx, append([]string{"destroy", "-no-color", "-auto-approve"}, args...)...)
}

// Plan is a saved plan.
type Plan struct {
	Result
	// File can be given to Apply or to Show.
	File  string
	Empty bool
}

// Plan runs plan and saves the result.
func (w *Workspace) Plan(ctx context.Context, args ...string) (Plan, error) {
	const hasChanges = 2
	file := filepath.Join(w.base, fmt.Sprintf("%d.tfplan", w.plans.Add(1)))
	result, err := w.Run(ctx, append([]string{"plan", "-no-color", "-detailed-exitcode", "-out=" + file}, args...)...)
	if result.ExitCode == hasChanges && !errors.Is(err, ErrDataRace) {
		return Plan{Result: result, File: file}, nil
	}
	return Plan{Result: result, File: file, Empty: err == nil}, err
}

// Show returns a saved plan in its JSON form.
func (w *Workspace) Show(ctx context.Context, planFile string) (*tfjson.Plan, error) {
	result, err := w.Run(ctx, "show", "-json", planFile)
	if err != nil {
		return nil, err
	}
	var plan tfjson.Plan
	return &plan, json.Unmarshal([]byte(result.Stdout), &plan)
}
