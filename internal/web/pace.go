package web

import (
	"context"
	"net/http"
	"sync"
	"time"
)

const (
	// patience is how long a client may take to send its body, and to take each
	// write of the answer. Past it the connection is closed.
	patience = 30 * time.Second
	// grace is what is left of that once the request's context has ended: enough
	// to say why, to a client that is listening.
	grace = time.Second
)

// pacedWriter keeps a slow client from holding a handler, and its memory, for
// ever. A deadline on the whole answer would end streams that are merely long.
// Deadlines are best effort: a writer that has none is not on a network.
type pacedWriter struct {
	http.ResponseWriter
	control *http.ResponseController
	unwatch func() bool
	begun   bool // only the handler touches it

	mu sync.Mutex
	// final says that the deadlines are not to be moved again.
	final bool
}

func pace(w http.ResponseWriter, r *http.Request) *pacedWriter {
	p := &pacedWriter{ResponseWriter: w, control: http.NewResponseController(w)}
	// Without a body net/http is reading already, to notice when the client leaves.
	if r.ContentLength != 0 {
		_ = p.control.SetReadDeadline(time.Now().Add(patience))
	}
	p.unwatch = context.AfterFunc(r.Context(), func() {
		p.unlessFinal(func() {
			p.final = true
			if r.ContentLength != 0 {
				_ = p.control.SetReadDeadline(time.Now())
			}
			_ = p.control.SetWriteDeadline(time.Now().Add(grace))
		})
	})
	return p
}

func (p *pacedWriter) unlessFinal(f func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.final {
		f()
	}
}

func (p *pacedWriter) writeBy(deadline time.Time) {
	p.unlessFinal(func() { _ = p.control.SetWriteDeadline(deadline) })
}

func (p *pacedWriter) WriteHeader(status int) {
	p.begun = true
	p.ResponseWriter.WriteHeader(status)
}

func (p *pacedWriter) Write(b []byte) (int, error) {
	p.begun = true
	p.writeBy(time.Now().Add(patience))
	defer p.writeBy(time.Time{}) // HTTP/2 would end even an idle stream at its deadline
	return p.ResponseWriter.Write(b)
}

// FlushError is what [http.ResponseController.Flush] calls.
func (p *pacedWriter) FlushError() error {
	p.begun = true
	p.writeBy(time.Now().Add(patience))
	defer p.writeBy(time.Time{})
	return p.control.Flush()
}

// finish bounds the flush that follows the handler.
func (p *pacedWriter) finish() {
	p.unwatch()
	p.unlessFinal(func() {
		p.final = true
		_ = p.control.SetWriteDeadline(time.Now().Add(patience))
	})
}
