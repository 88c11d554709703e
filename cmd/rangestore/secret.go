package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/rangestore/rangestore/kv"
)

type secretCmd struct {
	File string `arg:"" help:"A file that does not exist yet."`
}

// Run writes a new secret.
func (cmd *secretCmd) Run(a *app) error {
	if err := writePrivate(cmd.File, func() (string, error) { return kv.NewSecret().Reveal(), nil }); err != nil {
		return err
	}
	a.notef("wrote %s; give it to every node as --secret-file", cmd.File)
	return nil
}

// writePrivate creates a file that only its owner can read, and only then asks
// for its line. It never replaces a file, and leaves none behind if it fails.
func writePrivate(path string, line func() (string, error)) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	text, err := line()
	if err == nil {
		_, err = fmt.Fprintln(f, text)
		err = errors.Join(err, f.Sync())
	}
	if err = errors.Join(err, f.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}
