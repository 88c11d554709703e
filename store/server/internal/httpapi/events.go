package httpapi

import (
	"bytes"
	"cmp"
	"fmt"
	"net/http"
	"time"

	"github.com/rangestore/rangestore/internal/jsonform"
	"github.com/rangestore/rangestore/internal/web"
	"github.com/rangestore/rangestore/rangefollow"
)

// heartbeat is how often a quiet stream is sent an id without data. That keeps
// proxies from closing it, and its reader's place ahead of trimmed history.
const heartbeat = 10 * time.Second

// eventWriter writes each event of a followed span as one server-sent event, whose
// data is an array of changes. A reader drops an event that a broken stream cut
// short, so it gets a transaction whole or not at all.
type eventWriter struct {
	w      http.ResponseWriter
	leases bool

	begun bool
	// partial is set between a reset and its mark.
	partial bool
	sent    time.Time
	changes int // of the event that is being written
	err     error
}

func (e *eventWriter) write(event rangefollow.Event) error {
	if !e.begun {
		e.w.Header().Set("Content-Type", "text/event-stream")
		e.w.Header().Set("X-Accel-Buffering", "no") // or nginx would hold events back
	}
	e.changes = 0
	e.addChanges(event)
	if event.Kind == rangefollow.KindMark && (e.partial || !e.begun) {
		add(e, jsonform.MarkOf(event.LSN))
	}
	e.begun, e.partial = true, event.Partial
	if e.changes > 0 {
		e.printf("]\n")
	} else if time.Since(e.sent) < heartbeat {
		return nil
	}
	e.printf("id: %s\n\n", eventID(event.Cursor))
	e.sent = time.Now()
	return cmp.Or(e.err, http.NewResponseController(e.w).Flush())
}

func (e *eventWriter) addChanges(event rangefollow.Event) {
	for _, span := range event.Spans {
		add(e, jsonform.ResetOf(event.LSN, span))
	}
	if e.leases {
		for form := range jsonform.LeaseChangesOf(event.LSN, event.Ranges, event.Records) {
			add(e, form)
		}
	}
	for _, item := range event.Items {
		add(e, jsonform.ImageOf(event.LSN, item))
	}
	for rangeID, change := range event.Changes() {
		add(e, jsonform.ChangeOf(event.LSN, rangeID, change))
	}
}

// add writes one change at a time, since a transaction's text can be six times its size.
func add[Form jsonform.Change | jsonform.LeaseChange](e *eventWriter, form Form) {
	before := ","
	if e.changes++; e.changes == 1 {
		before = "data: ["
	}
	if e.err == nil {
		line := bytes.NewBufferString(before)
		if e.err = jsonform.NewEncoder(line).Encode(form); e.err == nil {
			_, e.err = e.w.Write(bytes.TrimSuffix(line.Bytes(), []byte("\n")))
		}
	}
}

func (e *eventWriter) printf(format string, args ...any) {
	if e.err == nil {
		_, e.err = fmt.Fprintf(e.w, format, args...)
	}
}

// fail says why the stream ends. The name "error" is EventSource's own.
func (e *eventWriter) fail(why *web.Error) error {
	e.printf("event: failure\ndata: ")
	e.err = cmp.Or(e.err, jsonform.NewEncoder(e.w).Encode(why))
	e.printf("\n")
	return e.err
}
