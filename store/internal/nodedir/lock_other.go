//go:build !unix

package nodedir

import (
	"errors"
	"fmt"
	"os"
)

func lock(*os.File) error {
	return fmt.Errorf("%w: a node needs a Unix system to lock its directory", errors.ErrUnsupported)
}

func unlock(*os.File) error { return nil }
