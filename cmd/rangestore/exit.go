package main

import (
	"errors"
	"fmt"

	"github.com/rangestore/rangestore/kv"
)

// Scripts are written against these codes.
const (
	exitDone = iota
	exitFailed
	exitUsage
	exitAbsent // no such key, or a compare failed
	exitFenced
	exitUnavailable // nothing was written
	exitUnknown     // something may have been written
)

var errCompareFailed = errors.New("compare failed")

// usageError is a mistake in the command line.
type usageError struct{ error }

// exitStatus ends the program with a given code and no message.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

func exitCode(err error) int {
	if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	}
	switch {
	case err == nil:
		return exitDone
	case errors.As(err, new(usageError)):
		return exitUsage
	case errors.Is(err, kv.ErrOutcomeUnknown): // before every code that promises no effect
		return exitUnknown
	case errors.Is(err, kv.ErrFenced), errors.Is(err, kv.ErrLeased):
		return exitFenced
	case errors.Is(err, kv.ErrUnavailable):
		return exitUnavailable
	case errors.Is(err, kv.ErrNotFound), errors.Is(err, errCompareFailed):
		return exitAbsent
	}
	return exitFailed
}
