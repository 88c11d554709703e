package web

import (
	"errors"
	"net/http"

	"github.com/rangestore/rangestore/internal/backend"
	"github.com/rangestore/rangestore/internal/jsonform"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

// Error is the one shape of errors. Programs look at Code, and people at Message.
type Error struct {
	Status  int    `json:"-"`
	Code    string `json:"code"`
	Message string `json:"error"`
}

func (e *Error) Error() string { return e.Message }

// kinds extends the table of errors in package backend. Only an unknown outcome
// is a 504, which is also what a proxy says when it has lost an answer.
var kinds = map[kvpb.Error_Code]Error{
	kvpb.Error_CODE_OUTCOME_UNKNOWN: {Status: http.StatusGatewayTimeout, Code: "outcome_unknown"},
	kvpb.Error_CODE_FORGOTTEN:       {Status: http.StatusGatewayTimeout, Code: "outcome_unknown"},
	kvpb.Error_CODE_UNAVAILABLE:     {Status: http.StatusServiceUnavailable, Code: "unavailable"},
	kvpb.Error_CODE_CLOSED:          {Status: http.StatusServiceUnavailable, Code: "unavailable"},
	kvpb.Error_CODE_OVERLOADED:      {Status: http.StatusTooManyRequests, Code: "overloaded"},
	kvpb.Error_CODE_NO_SPACE:        {Status: http.StatusInsufficientStorage, Code: "no_space"},
	kvpb.Error_CODE_FENCED:          {Status: http.StatusConflict, Code: "fenced"},
	kvpb.Error_CODE_LEASED:          {Status: http.StatusConflict, Code: "leased"},
	kvpb.Error_CODE_WRONG_STORE:     {Status: http.StatusConflict, Code: "wrong_store"},
	kvpb.Error_CODE_SESSION_ENDED:   {Status: http.StatusGone, Code: "session_ended"},
	kvpb.Error_CODE_TRIMMED:         {Status: http.StatusGone, Code: "trimmed"},
	kvpb.Error_CODE_NOT_FOUND:       {Status: http.StatusNotFound, Code: "not_found"},
	kvpb.Error_CODE_FUTURE_LSN:      {Status: http.StatusBadRequest, Code: "future_lsn"},
	kvpb.Error_CODE_INVALID:         {Status: http.StatusBadRequest, Code: "invalid"},
	kvpb.Error_CODE_KEY_REUSED:      {Status: http.StatusUnprocessableEntity, Code: "idempotency_key_reused"},
	kvpb.Error_CODE_LIMIT:           {Status: http.StatusRequestEntityTooLarge, Code: "limit"},
	kvpb.Error_CODE_DENIED:          {Status: http.StatusForbidden, Code: "denied"},
	kvpb.Error_CODE_VERSION:         {Status: http.StatusNotImplemented, Code: "version"},
	kvpb.Error_CODE_DAMAGED:         {Status: http.StatusInternalServerError, Code: "damaged"},
}

// ErrorOf returns the form of an error that r met.
func ErrorOf(r *http.Request, err error) *Error {
	if e, ok := errors.AsType[*Error](err); ok {
		return e
	}
	wire := backend.EncodeError(err)
	e := kinds[wire.Code]
	if e.Status == http.StatusGatewayTimeout && isRead(r) && !errors.Is(err, kv.ErrOutcomeUnknown) {
		e = Error{Status: http.StatusInternalServerError, Code: "internal"} // nobody classified it, but it wrote nothing
	}
	e.Message = wire.Message
	return &e
}

func isRead(r *http.Request) bool { return r.Method == http.MethodGet || r.Method == http.MethodHead }

// WriteError answers r with err.
func WriteError(w http.ResponseWriter, r *http.Request, err error) {
	e := ErrorOf(r, err)
	switch e.Status {
	case http.StatusUnauthorized:
		w.Header().Set("WWW-Authenticate", `Bearer realm="rangestore"`)
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		w.Header().Set("Retry-After", "1")
	}
	_ = WriteJSON(w, e.Status, e) // fails only if the client has gone
}

// WriteJSON answers with one line of JSON.
func WriteJSON[Form any](w http.ResponseWriter, status int, form Form) error {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	return jsonform.NewEncoder(w).Encode(form)
}
