//go:build !linux

package testbed

import (
	"context"
	"errors"
	"os"
)

var errNotIsolated = errors.New("only Linux has namespaces")

// Isolate does nothing: only Linux has namespaces.
func Isolate(context.Context) (code int, outer bool, err error) { return 0, false, nil }

func shutDown(string) error                 { return errors.ErrUnsupported }
func dirtyBytes(string) uint64              { return 0 }
func allocate(*os.File, int64, int64) error { return errors.ErrUnsupported }
func resizeTmpfs(string, uint64) error      { return errors.ErrUnsupported }
func shrinkTmpfs(string, uint64) error      { return errors.ErrUnsupported }
func mountTmpfs(string, uint64) error       { return errors.ErrUnsupported }
func detach(string) error                   { return errors.ErrUnsupported }
