package httpapi

import (
	"fmt"
	"net/http"
	"strconv"

	"github.com/rangestore/rangestore/internal/convert"
	"github.com/rangestore/rangestore/internal/jsonform"
	"github.com/rangestore/rangestore/internal/web"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

func sessionForm(s *kvpb.Session) jsonform.Session { return jsonform.SessionOf(convert.Session(s)) }

func (c *call) session() (uint64, error) {
	text := c.r.PathValue("session")
	id, err := strconv.ParseUint(text, 10, 64)
	if err != nil || id == 0 {
		return 0, invalid("a session's id is a whole number from 1 up, not %.64q", text)
	}
	return id, nil
}

func (c *call) listSessions() error {
	for after := uint64(0); ; c.share.release() {
		resp, err := c.do(&kvpb.Request{Op: &kvpb.Request_ListSessions{ListSessions: &kvpb.ListSessions{After: after}}})
		if err != nil {
			return err
		}
		if err := writeLines(c.w, resp.Sessions, sessionForm); err != nil || !resp.More {
			return err
		}
		after = resp.Sessions[len(resp.Sessions)-1].GetId()
	}
}

func (c *call) openSession() error {
	s, err := decode(c, jsonform.ReadSession)
	if err != nil {
		return err
	}
	open := &kvpb.OpenSession{Name: s.Name, Metadata: s.Metadata, TtlMs: s.TTL.Milliseconds()}
	resp, err := c.do(&kvpb.Request{Op: &kvpb.Request_OpenSession{OpenSession: open}})
	if err != nil {
		return err
	}
	c.w.Header().Set("Location", fmt.Sprint("/v1/sessions/", resp.Sessions[0].GetId()))
	return web.WriteJSON(c.w, http.StatusCreated, sessionForm(resp.Sessions[0]))
}

func (c *call) getSession() error {
	id, err := c.session()
	if err != nil {
		return err
	}
	resp, err := c.do(&kvpb.Request{Op: &kvpb.Request_ListSessions{ListSessions: &kvpb.ListSessions{Only: id}}})
	if err != nil {
		return err
	}
	if len(resp.Sessions) == 0 {
		return fmt.Errorf("%w: there is no session %d", kv.ErrSessionEnded, id)
	}
	return web.WriteJSON(c.w, http.StatusOK, sessionForm(resp.Sessions[0]))
}

func (c *call) endSession() error {
	id, err := c.session()
	if err != nil {
		return err
	}
	return c.command(&kvpb.Request{Op: &kvpb.Request_EndSession{EndSession: &kvpb.EndSession{Session: id}}})
}

func (c *call) renewSession() error {
	id, err := c.session()
	if err != nil {
		return err
	}
	return c.renew(&kvpb.RenewSession{Session: id})
}

func (c *call) renew(renew *kvpb.RenewSession) error {
	resp, err := c.do(&kvpb.Request{Op: &kvpb.Request_RenewSession{RenewSession: renew}})
	if err != nil {
		return err
	}
	return web.WriteJSON(c.w, http.StatusOK, sessionForm(resp.Sessions[0]))
}
