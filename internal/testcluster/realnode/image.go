package realnode

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"fmt"
	"runtime"
)

const (
	// ServerImage runs the program in ./server, which takes the flags -reload and -warning. It also has sleep.
	ServerImage = "localhost/server:1"
	// sandboxImage is also named in containerd.toml.
	sandboxImage = "localhost/sandbox:1"
)

type archiveEntry struct {
	name    string
	content []byte
	// linkTo makes the entry a symbolic link.
	linkTo string
}

// imageArchive returns both images, which share their one layer, in the format of `docker save`.
func imageArchive(server []byte) ([]byte, error) {
	layer, err := archive(archiveEntry{name: "server", content: server}, archiveEntry{name: "sleep", linkTo: "server"})
	if err != nil {
		return nil, err
	}
	config := func(entrypoint string) []byte {
		return fmt.Appendf(nil, `{"os": "linux", "architecture": %q, "config": {"Env": ["PATH=/"], "Entrypoint": %s},
			"rootfs": {"type": "layers", "diff_ids": ["sha256:%x"]}}`, runtime.GOARCH, entrypoint, sha256.Sum256(layer))
	}
	manifest := fmt.Appendf(nil, `[
		{"RepoTags": [%q], "Config": "server.json", "Layers": ["layer.tar"]},
		{"RepoTags": [%q], "Config": "sandbox.json", "Layers": ["layer.tar"]}]`, ServerImage, sandboxImage)
	return archive(
		archiveEntry{name: "manifest.json", content: manifest},
		archiveEntry{name: "server.json", content: config(`["/server"]`)},
		archiveEntry{name: "sandbox.json", content: config(`["/sleep", "86400"]`)},
		archiveEntry{name: "layer.tar", content: layer},
	)
}

func archive(entries ...archiveEntry) ([]byte, error) {
	var buffer bytes.Buffer
	writer := tar.NewWriter(&buffer)
	for _, entry := range entries {
		header := &tar.Header{Name: entry.name, Mode: 0o755, Size: int64(len(entry.content)), Linkname: entry.linkTo}
		if entry.linkTo != "" {
			header.Typeflag = tar.TypeSymlink
		}
		if err := writer.WriteHeader(header); err != nil {
			return nil, err
		}
		if _, err := writer.Write(entry.content); err != nil {
			return nil, err
		}
	}
	err := writer.Close()
	return buffer.Bytes(), err
}
