// Package cli runs the real Terraform or OpenTofu against a build of the
// provider, in a clean environment and with nothing downloaded.
//
// Make one [Runner] for a process, and a [Workspace] for each configuration.
package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/child"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/programs"
)

// The two CLIs, by the names of their programs.
const (
	Terraform = "terraform"
	OpenTofu  = "tofu"
)

// ProviderVersion is the version under which the mirror offers the provider.
const ProviderVersion = "0.1.0"

// Default is the CLI named by WEBHOOKTLS_CLI, or else Terraform.
func Default() string { return cmp.Or(os.Getenv("WEBHOOKTLS_CLI"), Terraform) }

// RegistryHost is the host that a CLI assumes in a provider's source address.
func RegistryHost(program string) string {
	if program == OpenTofu {
		return "registry.opentofu.org"
	}
	return "registry.terraform.io"
}

// Options configures a Runner.
type Options struct {
	// Provider is the path of a prebuilt provider. The default is $WEBHOOKTLS_PROVIDER, or else a new build.
	Provider string
	// AsInstalled makes each command cost what it costs a user. Otherwise the CLI
	// is spared hashing the providers and making TLS keys to talk to them.
	AsInstalled bool
}

// Runner holds the provider's binary and a filesystem mirror with it and its peers.
type Runner struct {
	// Provider is the path of the provider's binary.
	Provider string
	// ConfigFile, as TF_CLI_CONFIG_FILE, makes a CLI install from the mirror alone.
	ConfigFile string

	dir         *child.Dir
	asInstalled bool
}

// NewRunner builds the provider, with the race detector if this process has it.
func NewRunner(ctx context.Context, opts Options) (*Runner, error) {
	dir, err := child.TempDir("webhooktls-cli-")
	if err != nil {
		return nil, err
	}
	r := &Runner{dir: dir, asInstalled: opts.AsInstalled, ConfigFile: filepath.Join(dir.Path, "cli.tfrc")}
	if prebuilt := cmp.Or(opts.Provider, os.Getenv("WEBHOOKTLS_PROVIDER")); prebuilt != "" {
		r.Provider, err = filepath.Abs(prebuilt)
	} else {
		r.Provider = filepath.Join(dir.Path, "terraform-provider-webhooktls")
		err = build(ctx, r.Provider)
	}
	if err == nil {
		err = r.fillMirror()
	}
	if err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

// Close deletes the build, the mirror and all workspaces.
func (r *Runner) Close() { r.dir.Remove() }

// RequirePeers fails unless the mirror has these providers of hashicorp/, such as "tls".
func (r *Runner) RequirePeers(names ...string) error {
	missing := slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		_, err := os.Stat(filepath.Join(r.mirror(), RegistryHost(Terraform), "hashicorp", name))
		return err == nil
	})
	if len(missing) > 0 {
		return fmt.Errorf("missing providers of hashicorp/: %s. Run `make tools`, or set WEBHOOKTLS_TOOLS "+
			"to a folder whose plugins/ is an unpacked filesystem mirror that has them", strings.Join(missing, ", "))
	}
	return nil
}

func build(ctx context.Context, output string) error {
	root, err := programs.Root()
	if err != nil {
		return err
	}
	// A static binary with no debug information is quicker to link and to start, and a panic still names its lines.
	args, env := []string{"build", "-o", output, "-trimpath", "-ldflags=-s -w"}, "CGO_ENABLED=0"
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		args, env = []string{"build", "-o", output, "-race"}, "CGO_ENABLED=1"
	}
	cmd := exec.CommandContext(ctx, "go", append(args, ".")...)
	cmd.Dir, cmd.Env = root, append(os.Environ(), env)
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("building the provider: %w\n%s", err, out)
	}
	return nil
}

func (r *Runner) mirror() string { return filepath.Join(r.dir.Path, "mirror") }

func (r *Runner) fillMirror() error {
	platform := runtime.GOOS + "_" + runtime.GOARCH
	// From a package's path below the registry host to its binary.
	binaries := map[string]string{
		filepath.Join("webhooktls", "webhooktls", ProviderVersion, platform, "terraform-provider-webhooktls_v"+ProviderVersion): r.Provider,
	}
	for _, prefix := range slices.Backward(programs.Prefixes()) {
		host := filepath.Join(prefix, "plugins", RegistryHost(Terraform))
		peers, err := filepath.Glob(filepath.Join(host, "hashicorp", "*", "*", platform, "terraform-provider-*"))
		if err != nil {
			return err
		}
		for _, peer := range peers {
			binaries[strings.TrimPrefix(peer, host)] = peer
		}
	}
	for path, binary := range binaries {
		for _, program := range []string{Terraform, OpenTofu} {
			if err := r.install(binary, filepath.Join(r.mirror(), RegistryHost(program), path)); err != nil {
				return err
			}
		}
	}
	config := fmt.Sprintf("provider_installation {\n  filesystem_mirror {\n    path = %q\n  }\n}\n", r.mirror())
	return os.WriteFile(r.ConfigFile, []byte(config), 0o600)
}

func (r *Runner) install(binary, path string) error {
	if _, err := os.Stat(binary); err != nil {
		return errors.Join(errors.New("a provider's binary is missing"), err)
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	if r.asInstalled {
		return os.Symlink(binary, path)
	}
	// Every command hashes each provider's package, so let that be two lines.
	script := "#!/bin/sh\nexec '" + strings.ReplaceAll(binary, "'", `'\''`) + "' \"$@\"\n"
	return os.WriteFile(path, []byte(script), 0o700)
}
