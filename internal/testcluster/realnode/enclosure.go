package realnode

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/child"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/programs"
)

const (
	// labDir and stateDir are the enclosure's read-only programs and its writable folder.
	labDir   = "/lab"
	stateDir = "/state"
	// enclosedVariable is set for the run inside the enclosure.
	enclosedVariable = "WEBHOOKTLS_ENCLOSED"
	// unownedID stands in for root. It owns nothing on the machine.
	unownedID = 231072
)

// Enclosed reports whether this process was started by [Enclose].
func Enclosed() bool { return os.Getenv(enclosedVariable) != "" }

// Enclose runs this program again inside a new enclosure, and waits for it. There,
// [CheckoutFile] finds the given files of the checkout. The node's logs are left in .tools/node/logs.
func Enclose(ctx context.Context, checkoutFiles ...string) error {
	root, err := programs.Root()
	if err != nil {
		return err
	}
	dir, err := child.TempDir("webhooktls-node-")
	if err != nil {
		return err
	}
	defer dir.Remove()

	// Root's stand-in has to be able to read all of it.
	syscall.Umask(0o022)
	lab, state := filepath.Join(dir.Path, "lab"), filepath.Join(dir.Path, "state")
	if err := errors.Join(os.Chmod(dir.Path, 0o755), os.Mkdir(state, 0o700)); err != nil {
		return err
	}
	if err := fillLab(ctx, root, lab, checkoutFiles); err != nil {
		return err
	}

	args := []string{"--no-new-privs", "--pdeathsig=KILL"}
	if os.Geteuid() == 0 {
		if err := os.Chown(state, unownedID, unownedID); err != nil {
			return err
		}
		args = append(args, fmt.Sprint("--reuid=", unownedID), fmt.Sprint("--regid=", unownedID), "--clear-groups", "--bounding-set=-all")
	}
	args = append(args,
		"unshare", "--map-root-user", "--mount", "--pid", "--net", "--uts", "--ipc", "--cgroup", "--kill-child",
		"sh", filepath.Join(lab, "files", "enclose.sh"), lab, state, labDir+"/bin/"+selfName)
	// go test may name a file of its own, which the enclosure cannot see.
	args = append(args, slices.DeleteFunc(slices.Clone(os.Args[1:]), func(arg string) bool {
		return strings.HasPrefix(arg, "-test.testlogfile=")
	})...)

	cmd := exec.Command("/usr/bin/setpriv", args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = "/", os.Stdout, os.Stderr
	cmd.Env = []string{"PATH=/usr/sbin:/usr/bin", "WEBHOOKTLS_TOOLS=" + labDir, enclosedVariable + "=1"}
	process, err := child.Start(cmd)
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, process.Kill)()
	ended := process.Wait()
	return keepLogs(ended, filepath.Join(state, "log"), filepath.Join(root, ".tools", "node", "logs"))
}

// keepLogs saves the node's logs, and adds what to do next to the error with which the enclosure ended.
func keepLogs(ended error, from, to string) error {
	if logs, _ := os.ReadDir(from); len(logs) == 0 && ended != nil {
		return fmt.Errorf("the node did not start (%w). If unshare or mount failed above, "+
			"this machine does not let an ordinary user work in a user namespace, which the node needs", ended)
	}
	if ended != nil {
		ended = fmt.Errorf("the run on the real node failed (%w). The node's logs are in %s", ended, to)
	}
	return errors.Join(ended, os.RemoveAll(to), os.CopyFS(to, os.DirFS(from)))
}

// checkContainment keeps the node from starting anywhere but in an enclosure.
func checkContainment() error {
	uidMap, err := os.ReadFile("/proc/self/uid_map")
	if err != nil {
		return err
	}
	// One line of three numbers: the id in here, the id outside, and how many.
	if ids := strings.Fields(string(uidMap)); len(ids) != 3 || ids[1] == "0" || ids[2] != "1" {
		return fmt.Errorf("the user namespace must map one id that is not root, and maps %v", ids)
	}
	if os.Getppid() != 1 {
		return errors.New("this process has no pid namespace of its own")
	}
	const writable = 2
	if err := syscall.Access("/sys/fs/cgroup", writable); err == nil {
		return errors.New("cgroups can be made")
	}
	links, err := net.Interfaces()
	if err != nil {
		return err
	}
	for _, link := range links {
		if link.Flags&net.FlagUp != 0 && link.Name != "lo" && link.Name != "pods" {
			return fmt.Errorf("the link %s may lead out", link.Name)
		}
	}
	return nil
}
