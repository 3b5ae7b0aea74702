// Command server is the one program in the real node's images: a webhook that
// admits everything. Called by the name "sleep", it sleeps, for preStop hooks and sandboxes.
package main

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"time"
)

func main() {
	reload := flag.Bool("reload", false, "follow the files in /tls, instead of loading them once")
	warning := flag.String("warning", "", "a warning for each answer, as proof of the call")
	flag.Parse()

	var err error
	if filepath.Base(os.Args[0]) == "sleep" {
		err = sleep(flag.Arg(0))
	} else {
		err = serve(*reload, *warning)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func sleep(seconds string) error {
	duration, err := time.ParseDuration(seconds + "s")
	if err != nil {
		return fmt.Errorf("usage: sleep SECONDS: %w", err)
	}
	time.Sleep(duration)
	return nil
}

func serve(reload bool, warning string) error {
	var pair keyPair
	if err := pair.load(); err != nil {
		return err
	}
	if reload {
		go pair.follow()
	}
	server := &http.Server{
		Addr:      ":8443",
		Handler:   admit(warning),
		TLSConfig: &tls.Config{GetCertificate: pair.get},
		Protocols: new(http.Protocols),
		ErrorLog:  log.New(io.Discard, "", 0), // Each readiness probe is a failed handshake.
	}
	// One call for each connection, so that a kept one cannot hide a chain that is no longer trusted.
	server.Protocols.SetHTTP1(true)
	server.SetKeepAlivesEnabled(false)

	terminated, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	drained := make(chan error, 1)
	context.AfterFunc(terminated, func() { drained <- server.Shutdown(context.Background()) })
	if err := server.ListenAndServeTLS("", ""); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return <-drained
}

// keyPair is the pair in service.
type keyPair struct {
	current atomic.Pointer[tls.Certificate]
}

func (p *keyPair) get(*tls.ClientHelloInfo) (*tls.Certificate, error) { return p.current.Load(), nil }

func (p *keyPair) load() error {
	pair, err := tls.LoadX509KeyPair("/tls/tls.crt", "/tls/tls.key")
	if err == nil {
		p.current.Store(&pair)
	}
	return err
}

func (p *keyPair) follow() {
	for range time.Tick(250 * time.Millisecond) {
		// The kubelet can swap the files between the two reads.
		if err := p.load(); err != nil {
			log.Printf("keeping the previous pair: %v", err)
		}
	}
}

type review struct {
	APIVersion string   `json:"apiVersion"`
	Kind       string   `json:"kind"`
	Request    *message `json:"request,omitempty"`
	Response   *message `json:"response,omitempty"`
}

type message struct {
	UID      string   `json:"uid"`
	Allowed  bool     `json:"allowed"`
	Warnings []string `json:"warnings"`
}

func admit(warning string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var body review
		if err := json.NewDecoder(r.Body).Decode(&body); err != nil || body.Request == nil {
			http.Error(w, "expected an AdmissionReview", http.StatusBadRequest)
			return
		}
		body.Request, body.Response = nil, &message{UID: body.Request.UID, Allowed: true, Warnings: []string{warning}}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(body) // The caller has gone.
	}
}
