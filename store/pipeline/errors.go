package pipeline

import "errors"

type permanent struct{ error }

func (p permanent) Unwrap() error { return p.error }

// Permanent marks an error that trying again cannot mend, such as bad input. It
// ends the run. Every other error is retried with back-off. Nil stays nil.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return permanent{err}
}

// IsPermanent reports whether err wraps one from [Permanent].
func IsPermanent(err error) bool { return errors.As(err, new(permanent)) }
