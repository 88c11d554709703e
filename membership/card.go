package membership

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"sync"
	"time"

	"github.com/rangestore/rangestore/internal/wake"
)

const (
	maxCardSize = 4 << 10
	// surveyTimeout bounds a whole survey, and so each exchange of cards.
	surveyTimeout = time.Second
	// A desk keeps the cards of at most maxVisitors callers, each for visitorLife.
	maxVisitors = 256
	visitorLife = 2 * memberInterval
)

// profile is what members know of each other through gossip.
type profile struct {
	Name   string `json:"name"`
	Addr   string `json:"addr"`
	Expect int    `json:"expect"`
}

// lineage names one history of one store. It is zero for a node that has none.
type lineage struct {
	Store    string `json:"store"`
	Timeline uint64 `json:"timeline"`
}

func (l lineage) String() string { return fmt.Sprintf("store %s (timeline %d)", l.Store, l.Timeline) }

// card is what two nodes show each other in a survey.
type card struct {
	ID string `json:"id"`
	profile
	lineage
	// Circle is a digest of the node's own id and those behind its join
	// addresses. It is empty unless all of them answered its last survey; see
	// also shownCircle.
	Circle string `json:"circle"`
	// Joining, in a call, says that the address called is one of the caller's join
	// addresses, and not merely where a peer used to be.
	Joining bool `json:"joining,omitempty"`
	// CallerGone, in an answer, tells a node of the same store that it was removed.
	CallerGone bool `json:"caller_gone,omitempty"`
}

func (c card) hasStore() bool { return c.Store != "" }

func readCard(r io.Reader) (card, error) {
	var c card
	if err := json.NewDecoder(io.LimitReader(r, maxCardSize)).Decode(&c); err != nil {
		return card{}, err
	}
	if c.ID == "" || c.Addr == "" || c.hasStore() != (c.Timeline > 0) {
		return card{}, errors.New("the node's description of itself is incomplete")
	}
	return c, nil
}

// desk exchanges this node's card for those of others, whoever calls whom.
type desk struct {
	cfg Config
	// news is signalled when the node has a reason to survey now.
	news wake.Signal

	mu       sync.Mutex
	circle   string
	visitors map[string]visit // who called to join while this node had no store, by id
}

type visit struct {
	card card
	at   time.Time
}

func newDesk(cfg Config) *desk {
	return &desk{cfg: cfg, news: wake.New(), visitors: map[string]visit{}}
}

// own returns the card that this node shows now.
func (d *desk) own() card {
	d.mu.Lock()
	defer d.mu.Unlock()
	c := card{ID: d.cfg.ID, profile: profile{d.cfg.Name, d.cfg.Addr, d.cfg.Expect}, Circle: d.circle}
	c.Store, c.Timeline = d.cfg.Directory.Store()
	return c
}

func (d *desk) publish(circle string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.circle = circle
}

// call returns the card of the node at addr, which is a join address if joining is set.
func (d *desk) call(ctx context.Context, addr string, joining bool) (card, error) {
	conn, err := d.cfg.Network.DialSurvey(ctx, addr)
	if err != nil {
		return card{}, err
	}
	conn = bind(ctx, conn)
	defer func() { _ = conn.Close() }()
	own := d.own()
	own.Joining = joining
	if err := json.NewEncoder(conn).Encode(own); err != nil {
		return card{}, err
	}
	return readCard(conn)
}

// answer serves one call.
func (d *desk) answer(conn net.Conn) {
	if conn.SetDeadline(time.Now().Add(surveyTimeout)) != nil {
		return
	}
	caller, err := readCard(conn)
	if err != nil {
		return
	}
	own := d.own()
	switch {
	case caller.ID == own.ID:
	case !own.hasStore():
		if caller.Joining {
			d.noteVisitor(caller)
		}
	case caller.lineage != own.lineage:
	case d.cfg.Group.Gone(caller.ID):
		own.CallerGone = true
	default:
		remember(d.cfg, caller.ID, caller.profile)
	}
	_ = json.NewEncoder(conn).Encode(own) // a caller that missed it calls again
}

func (d *desk) noteVisitor(c card) {
	d.mu.Lock()
	defer d.mu.Unlock()
	last, known := d.visitors[c.ID]
	if !known && len(d.visitors) >= maxVisitors {
		return
	}
	d.visitors[c.ID] = visit{c, time.Now()}
	if last.card != c {
		d.announce()
	}
}

func (d *desk) announce() {
	d.news.Raise()
}

// recentVisitors returns the cards of the nodes that lately called this one at
// one of their join addresses.
func (d *desk) recentVisitors() []card {
	d.mu.Lock()
	defer d.mu.Unlock()
	maps.DeleteFunc(d.visitors, func(_ string, v visit) bool { return time.Since(v.at) > visitorLife })
	var cards []card
	for _, v := range d.visitors {
		cards = append(cards, v.card)
	}
	return cards
}

// remember saves where a member is. Failing to is no reason to stop: the join
// addresses lead back to it after a restart.
func remember(cfg Config, id string, p profile) {
	if err := cfg.Directory.Remember(id, p.Name, p.Addr); err != nil {
		cfg.Logger.Warn("cannot save a peer's address", "peer", p.Name, "error", err)
	}
}
