// Package programs finds the programs that the tests, the demo and the benchmark run.
package programs

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// Find returns the path of each named program. It looks in $WEBHOOKTLS_TOOLS/bin,
// then in the checkout's .tools, then on PATH. One error names all that are missing.
func Find(names ...string) (map[string]string, error) {
	paths := map[string]string{}
	var missing []string
	for _, name := range names {
		if path, ok := locate(name); ok {
			paths[name] = path
		} else {
			missing = append(missing, name)
		}
	}
	if len(missing) > 0 {
		return nil, fmt.Errorf("missing programs: %s. Run `make tools`, which installs pinned versions with "+
			"micromamba, mamba or conda, or put them on PATH", strings.Join(missing, ", "))
	}
	return paths, nil
}

// Path is Find for one program.
func Path(name string) (string, error) {
	paths, err := Find(name)
	return paths[name], err
}

// Prefixes lists the folders that may hold bin/ and plugins/, the preferred one first.
func Prefixes() []string {
	var prefixes []string
	root, err := Root()
	if prefix := os.Getenv("WEBHOOKTLS_TOOLS"); prefix != "" {
		// Tests run in their package's folder, which is not where the variable was set.
		if !filepath.IsAbs(prefix) {
			prefix = filepath.Join(root, prefix)
		}
		prefixes = append(prefixes, prefix)
	}
	if err == nil {
		for _, folder := range []string{"env", "debian", "vault"} {
			prefixes = append(prefixes, filepath.Join(root, ".tools", folder))
		}
	}
	return prefixes
}

// Root returns the top folder of the checkout that holds the working directory.
func Root() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir, nil
		}
		parent := filepath.Dir(dir)
		if parent == dir {
			return "", errors.New("no go.mod above the working directory: run this inside the checkout")
		}
		dir = parent
	}
}

func locate(name string) (string, bool) {
	for _, prefix := range Prefixes() {
		if path, err := exec.LookPath(filepath.Join(prefix, "bin", name)); err == nil {
			return path, true
		}
	}
	path, err := exec.LookPath(name)
	return path, err == nil
}
