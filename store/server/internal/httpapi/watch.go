package httpapi

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/rangestore/rangestore/internal/backend"
	"github.com/rangestore/rangestore/internal/web"
	"github.com/rangestore/rangestore/kv/kvpb"
	"github.com/rangestore/rangestore/rangefollow"
	"github.com/rangestore/rangestore/store/internal/inproc"
)

// minSilence is the least that a watch waits for the next event, whatever its
// timeout. A healthy member sends a mark each second.
const minSilence = 5 * time.Second

// watch follows a span as server-sent events. A member that falls silent ends the
// stream, so that its reader can go on elsewhere.
func (c *call) watch() error {
	span, out := c.query.span(), eventWriter{w: c.w, leases: c.query.flag("leases")}
	opts, err := c.watchOptions()
	if err != nil {
		return err
	}
	ctx, timer, release := c.deadline()
	defer release()
	ctx, refuse := context.WithCancelCause(ctx)
	defer refuse(nil)
	source := &metered{Backend: c.store, share: &c.gathered, refuse: refuse}
	client := inproc.Client(source)
	defer func() { _ = client.Close() }() // it has no connection to fail on

	for event, err := range client.Follow(ctx, span, opts) {
		switch {
		case err != nil && out.begun:
			return out.fail(web.ErrorOf(c.r, explain(ctx, err)))
		case err != nil:
			return explain(ctx, err)
		}
		source.delivered = true
		timer.Stop() // a slow reader is not a silent member
		if err := out.write(event); err != nil || c.r.Method == http.MethodHead {
			return err
		}
		timer.Reset(max(c.query.timeout, minSilence))
	}
	return nil
}

// metered counts the pages of a transaction, which the client gathers until it is whole.
type metered struct {
	backend.Backend
	share *share
	// refuse ends the watch. Told only of overload, the client would try again.
	refuse context.CancelCauseFunc
	// delivered says that the last page completed an event. The client yields
	// events while it takes a page, on the same goroutine.
	delivered bool
}

func (m *metered) Follow(ctx context.Context, req *kvpb.FollowRequest, acks <-chan *kvpb.FollowAck, send func(*kvpb.FollowBatch) error) error {
	defer m.share.release()
	return m.Backend.Follow(ctx, req, acks, func(page *kvpb.FollowBatch) error {
		m.delivered = false
		if err := send(page); err != nil || m.delivered {
			m.share.release()
			return err
		}
		err := m.share.grow(proto.Size(page) / copies) // it is held once, and written a change at a time
		if err != nil {
			m.refuse(err)
		}
		return err
	})
}

// watchOptions lets Last-Event-ID override the query, which a reconnecting
// EventSource sends again.
func (c *call) watchOptions() (opts rangefollow.Options, err error) {
	q := c.query
	from, image := q.number("from"), q.flag("image")
	opts.Previous, opts.Name = q.flag("previous"), fmt.Sprintf("http:%.64s", c.r.RemoteAddr)
	switch id := c.r.Header.Get("Last-Event-ID"); {
	case q.err != nil:
		err = q.err
	case image && q.values.Has("from"):
		err = invalid(`give "from" or "image", not both`)
	case id != "":
		opts.From, err = parseEventID(id)
	case q.values.Has("from"):
		opts.From = rangefollow.Since(from)
	default:
		opts.FromNow = !image
	}
	return opts, err
}

// An event's id is the cursor to resume from. An LSN alone would not do: after a
// restore, or in another store, it stands for other contents.
func eventID(c rangefollow.Cursor) string {
	return fmt.Sprintf("%d.%d.%s", c.LSN, c.Timeline, c.StoreID)
}

func parseEventID(id string) (rangefollow.Cursor, error) {
	if parts := strings.SplitN(id, ".", 3); len(parts) == 3 {
		lsn, lsnErr := strconv.ParseUint(parts[0], 10, 64)
		timeline, timelineErr := strconv.ParseUint(parts[1], 10, 64)
		if lsnErr == nil && timelineErr == nil {
			return rangefollow.Cursor{StoreID: parts[2], Timeline: timeline, LSN: lsn}, nil
		}
	}
	return rangefollow.Cursor{}, invalid(`Last-Event-ID %.64q is not the id of an event; to begin at an LSN, use the parameter "from"`, id)
}
