package realnode

import (
	"context"
	"embed"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/cli"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/programs"
)

const (
	selfName     = "tests"
	providerName = "terraform-provider-webhooktls"
	// Provider is the path of the provider's build inside the enclosure.
	Provider = labDir + "/bin/" + providerName
)

//go:embed files
var files embed.FS

// CheckoutFile returns the path, inside the enclosure, of a file that was named to [Enclose].
func CheckoutFile(name string) string { return filepath.Join(labDir, "checkout", name) }

// fillLab gathers all that the enclosure needs in one folder, since it cannot enter a home folder.
func fillLab(ctx context.Context, root, lab string, checkoutFiles []string) error {
	binaries, err := programs.Find("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kube-proxy", "kubelet", cli.Terraform)
	if err != nil {
		return err
	}
	if err := linkRuntime(filepath.Join(root, ".tools", "node", "debian"), lab); err != nil {
		return fmt.Errorf("the container runtime is missing or damaged; `make test-node` unpacks it: %w", err)
	}
	if binaries[selfName], err = os.Executable(); err != nil {
		return err
	}
	runner, err := cli.NewRunner(ctx, cli.Options{})
	if err != nil {
		return err
	}
	defer runner.Close()
	binaries[providerName] = runner.Provider

	for name, path := range binaries {
		if err := link(path, filepath.Join(lab, "bin", name)); err != nil {
			return err
		}
	}
	for _, name := range checkoutFiles {
		if err := link(filepath.Join(root, name), filepath.Join(lab, "checkout", name)); err != nil {
			return err
		}
	}
	if err := os.CopyFS(lab, files); err != nil {
		return err
	}
	if err := os.Chmod(filepath.Join(lab, "files", "runc.sh"), 0o755); err != nil {
		return err
	}
	return buildServer(ctx, root, filepath.Join(lab, "bin", "server"))
}

// linkRuntime mirrors Debian's unpacked packages, and adds the names that installing iptables would have.
func linkRuntime(debian, lab string) error {
	err := fs.WalkDir(os.DirFS(debian), "usr", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		from, to := filepath.Join(debian, name), filepath.Join(lab, "debian", name)
		switch {
		case name == "usr/share":
			return fs.SkipDir
		case entry.IsDir():
			return os.MkdirAll(to, 0o755)
		case entry.Type().IsRegular():
			return link(from, to)
		}
		target, err := os.Readlink(from)
		if err != nil {
			return err
		}
		return os.Symlink(target, to)
	})
	if err != nil {
		return err
	}
	for _, name := range []string{"iptables", "iptables-save", "iptables-restore", "ip6tables", "ip6tables-save", "ip6tables-restore"} {
		if err := os.Symlink("xtables-nft-multi", filepath.Join(lab, "debian", "usr", "sbin", name)); err != nil {
			return err
		}
	}
	return nil
}

// link makes a hard link to a file that anyone can read, or else a copy that anyone can.
func link(from, to string) error {
	from, err := filepath.EvalSymlinks(from)
	if err != nil {
		return err
	}
	info, err := os.Stat(from)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(to), 0o755); err != nil {
		return err
	}
	if info.Mode()&0o004 != 0 {
		if err := os.Link(from, to); err == nil {
			return nil
		}
	}
	return copyFile(from, to)
}

func copyFile(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o755)
	if err != nil {
		return err
	}
	defer target.Close()
	if _, err := io.Copy(target, source); err != nil {
		return err
	}
	return target.Close()
}

func buildServer(ctx context.Context, root, output string) error {
	cmd := exec.CommandContext(ctx, "go", "build", "-o", output, "./internal/testcluster/realnode/server")
	cmd.Dir = root
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0") // The image has no C library.
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("building the webhook server: %w\n%s", err, out)
	}
	return nil
}
