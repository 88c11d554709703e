package store

import (
	"github.com/rangestore/rangestore/internal/access"
	"github.com/rangestore/rangestore/internal/backend"
	"github.com/rangestore/rangestore/internal/hidden"
)

// parts are what the packages that serve a store need of it, and reach through
// [hidden.Of]. They are set by Open, and never change.
type parts struct {
	Backend backend.Backend
	Local   backend.Local
	Checker *access.Checker // nil without a secret
}

type hiddenParts = hidden.Field[parts]
