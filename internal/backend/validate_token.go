package backend

import (
	"cmp"
	"crypto/sha256"
	"strings"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

func validCreateToken(create *kvpb.CreateToken) error {
	grant := create.GetGrant()
	switch {
	case grant.GetRight() < kvpb.Grant_RIGHT_READ || grant.GetRight() > kvpb.Grant_RIGHT_ADMIN:
		return invalid("a token's right is read, write or admin")
	case len(create.GetHash()) != sha256.Size:
		return invalid("a token's hash has %d bytes, not %d", sha256.Size, len(create.GetHash()))
	}
	return cmp.Or(known(create), known(grant), validTokenName(grant.GetName()),
		within("token prefix size", len(grant.GetPrefix()), kv.MaxTokenPrefixSize), usersKeys.validStart(grant.GetPrefix()))
}

// validTokenName does not quote the name, which may be a token given by mistake.
// A token is longer than any name, so that mistake never reaches the log.
func validTokenName(name string) error {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-@"
	if name == "" || len(name) > kv.MaxTokenNameSize || strings.Trim(name, allowed) != "" {
		return invalid(`a token's name is 1 to %d letters, digits and any of "._-@"`, kv.MaxTokenNameSize)
	}
	return nil
}
