package nodedir

import (
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"hash/crc32"

	"github.com/rangestore/rangestore/kv"
)

// formatVersion covers the identity file and the layout of the directory.
const formatVersion = 1

const nodeIDSize = 8

func newNodeID() string {
	var id [nodeIDSize]byte
	_, _ = rand.Read(id[:]) // never fails
	return hex.EncodeToString(id[:])
}

// IsNodeID reports whether s has the form of a node's id.
func IsNodeID(s string) bool {
	id, err := hex.DecodeString(s)
	return err == nil && len(id) == nodeIDSize && hex.EncodeToString(id) == s
}

type identity struct {
	Node     string          `json:"node"`
	Store    string          `json:"store,omitempty"`
	Timeline uint64          `json:"timeline,omitempty"`
	Founders []string        `json:"founders,omitempty"`
	Peers    map[string]peer `json:"peers,omitempty"`

	// See timeline.go.
	Restoring bool      `json:"restoring,omitempty"`
	Recovery  *recovery `json:"recovery,omitempty"`
	Renewed   bool      `json:"renewed,omitempty"`
}

type peer struct {
	Name string `json:"name"`
	Addr string `json:"addr"`
}

// envelope is the identity file. Every later format keeps its version field.
type envelope struct {
	Version  int             `json:"version"`
	Checksum uint32          `json:"crc32"`
	Identity json.RawMessage `json:"identity"`
}

func (i *identity) encode() ([]byte, error) {
	body, err := json.Marshal(i)
	if err != nil {
		return nil, err
	}
	data, err := json.Marshal(envelope{formatVersion, crc32.ChecksumIEEE(body), body})
	return append(data, '\n'), err
}

func decodeIdentity(data []byte) (*identity, error) {
	damaged := fmt.Errorf("%w: %s fails its checks; %s", kv.ErrDamaged, identityFile, remedy)
	var e envelope
	err := json.Unmarshal(data, &e)
	if e.Version > formatVersion {
		return nil, fmt.Errorf("%w: it has format %d, and this build reads up to %d", kv.ErrVersion, e.Version, formatVersion)
	}
	if err != nil || e.Version < 1 || e.Checksum != crc32.ChecksumIEEE(e.Identity) {
		return nil, damaged
	}
	var i identity
	if err := json.Unmarshal(e.Identity, &i); err != nil || i.Node == "" {
		return nil, damaged
	}
	return &i, nil
}
