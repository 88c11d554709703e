package convert

import (
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

var rights = [...]kv.Right{
	kvpb.Grant_RIGHT_READ: kv.RightRead, kvpb.Grant_RIGHT_WRITE: kv.RightWrite, kvpb.Grant_RIGHT_ADMIN: kv.RightAdmin,
}

// Right reads a right from the wire. One that is unknown is empty.
func Right(r kvpb.Grant_Right) kv.Right {
	if r < 0 || int(r) >= len(rights) {
		return ""
	}
	return rights[r]
}

// Grant reads a grant from the wire.
func Grant(g *kvpb.Grant) kv.Grant {
	return kv.Grant{Name: g.GetName(), Right: Right(g.GetRight()), Prefix: string(g.GetPrefix())}
}

// GrantPB returns the wire form of g. A right that is unknown is left unspecified.
func GrantPB(g kv.Grant) *kvpb.Grant {
	pb := &kvpb.Grant{Name: g.Name, Prefix: []byte(g.Prefix)}
	for i, right := range rights {
		if right == g.Right {
			pb.Right = kvpb.Grant_Right(i)
		}
	}
	return pb
}
