package consensus

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"

	"github.com/rangestore/rangestore/kv"
)

// Raft's keys in its stable store.
const (
	keyCurrentTerm   = "CurrentTerm"
	keyVoteTerm      = "LastVoteTerm"
	keyVoteCandidate = "LastVoteCand"
)

// keyInstalled holds the index of the state at which the log was last emptied.
const keyInstalled = "Installed"

// votes is Raft's stable store. Each value is a term, then maybe a candidate,
// then a checksum.
//
// Raft writes a vote's term and candidate separately, so a crash in between
// would pair the new term with the previous candidate, who could then be granted
// a vote unchecked. The term is therefore held back and stored with the candidate.
type votes struct {
	log      *logStore
	voteTerm uint64 // only Raft's main loop votes
}

var _ raft.StableStore = (*votes)(nil)

// recover checks the term against the rest of the member's state.
func (v *votes) recover(applied uint64) error {
	term, _, err := v.load(keyCurrentTerm)
	installed, _, installedErr := v.load(keyInstalled)
	switch {
	case err != nil || installedErr != nil:
		return errors.Join(err, installedErr)
	case applied < installed:
		return fmt.Errorf("%w: the state has gone back from entry %d to %d", kv.ErrDamaged, installed, applied)
	case term == 0 && (applied > 0 || v.log.last > 0):
		return fmt.Errorf("%w: the member has data but has lost its votes", kv.ErrDamaged)
	case term == 1 && v.log.last == 0:
		// Only bootstrapping sets term 1, and it crashed before its one entry.
		// Raft would take the term for state, and refuse to try again.
		return v.store(keyCurrentTerm, 0, nil)
	}
	return nil
}

func (v *votes) SetUint64(key []byte, term uint64) error {
	if string(key) == keyVoteTerm {
		v.voteTerm = term
		return nil
	}
	return v.orAbort(v.store(string(key), term, nil))
}

func (v *votes) Set(_, candidate []byte) error {
	return v.orAbort(v.store(keyVoteCandidate, v.voteTerm, candidate))
}

func (v *votes) GetUint64(key []byte) (uint64, error) {
	if string(key) == keyVoteTerm {
		key = []byte(keyVoteCandidate)
	}
	term, _, err := v.load(string(key))
	return term, v.orAbort(err)
}

func (v *votes) Get(key []byte) ([]byte, error) {
	_, candidate, err := v.load(string(key))
	return candidate, v.orAbort(err)
}

func (v *votes) orAbort(err error) error {
	if err != nil {
		return v.log.abort(fmt.Errorf("the Raft term and vote: %w", err))
	}
	return nil
}

func (v *votes) store(key string, term uint64, candidate []byte) error {
	if err := v.log.awaitStored(math.MaxUint64); err != nil {
		return err
	}
	value := append(binary.BigEndian.AppendUint64(nil, term), candidate...)
	return v.log.writeLog(func() error {
		return v.log.bolt.Set([]byte(key), binary.BigEndian.AppendUint32(value, checksum(value)))
	})
}

func (v *votes) load(key string) (term uint64, candidate []byte, err error) {
	var value []byte
	err = guarded(func() (err error) {
		value, err = v.log.bolt.Get([]byte(key))
		return err
	})
	if errors.Is(err, raftboltdb.ErrKeyNotFound) {
		return 0, nil, nil
	} else if err != nil {
		return 0, nil, err
	}
	n := len(value) - 4
	if n < 8 || binary.BigEndian.Uint32(value[n:]) != checksum(value[:n]) {
		return 0, nil, fmt.Errorf("%w: %s fails its checksum", kv.ErrDamaged, key)
	}
	return binary.BigEndian.Uint64(value), value[8:n], nil
}
