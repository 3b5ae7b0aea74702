package rest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/moby/spdystream"
)

// errLinkLost is a port-forward that ended with no word from the pod's side.
var errLinkLost = errors.New("the connection was dropped")

// session is the SPDY connection of one port-forward.
type session struct {
	conn    *spdystream.Connection
	streams []*spdystream.Stream
	port    int32
}

// converse gives talk a connection to a port behind l, and then closes l. A
// failure that is the pod's own is a *PodError.
func converse(ctx context.Context, l link, to target, port int32, talk func(context.Context, net.Conn) error) error {
	defer l.close()
	conn, err := spdystream.NewConnection(l, false)
	if err != nil {
		return err
	}
	go conn.Serve(func(unasked *spdystream.Stream) { _ = unasked.Reset() })
	s := &session{conn: conn, port: port}
	defer s.closeStreams()

	// The node takes streams in pairs, and says on the first why it cannot connect the second.
	complaints, err := s.open("error")
	if err != nil {
		return err
	}
	_ = complaints.Close()
	complaint := make(chan string, 1)
	go func() {
		text, _ := io.ReadAll(io.LimitReader(complaints, maxMessage))
		complaint <- strings.ToValidUTF8(string(text), "")
	}()
	data, err := s.open("data")
	if err != nil {
		return err
	}
	// Data that nobody reads would otherwise keep the streams from noticing the end.
	defer context.AfterFunc(ctx, func() { _, _ = complaints.Reset(), data.Reset() })()

	if err = talk(ctx, data); err == nil {
		return nil
	}
	select {
	case text := <-complaint:
		if text != "" {
			return to.podError(errors.New(text))
		}
	case <-time.After(closeGrace):
	}
	if ended := errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF); ctx.Err() != nil || ended && s.lost() {
		return errLinkLost
	}
	return to.podError(err)
}

// open makes a stream, and waits until the node accepts it.
func (s *session) open(kind string) (*spdystream.Stream, error) {
	header := http.Header{"Streamtype": {kind}, "Port": {strconv.Itoa(int(s.port))}, "Requestid": {"0"}}
	stream, err := s.conn.CreateStream(header, nil, false)
	if err != nil {
		return nil, errLinkLost
	}
	s.streams = append(s.streams, stream)
	accepted := make(chan error, 1)
	// This wait cannot be cancelled. It outlasts the link, as the library blocks on a refusal that nobody awaits.
	go func() { accepted <- stream.WaitTimeout(forwardLimit + closeGrace) }()
	select {
	case err := <-accepted:
		if err != nil {
			return nil, fmt.Errorf("the node did not accept the %s stream (%w)", kind, err)
		}
		return stream, nil
	case <-s.conn.CloseChan():
		return nil, errLinkLost
	}
}

func (s *session) lost() bool {
	select {
	case <-s.conn.CloseChan():
		return true
	default:
		return false
	}
}

func (s *session) closeStreams() {
	for _, stream := range s.streams {
		// Close lets what was written arrive. Reset then only frees our end.
		_ = stream.Close()
		_ = stream.Reset()
	}
}
