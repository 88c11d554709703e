// Package hidden lets this module's public packages work together without
// exporting what only they need. Go shows a name either to one package or to
// every program; what passes through here is seen by the module alone.
package hidden

// Field holds a value that only [Of] can reach. A public struct embeds it
// under an unexported alias, and so gains no exported name.
type Field[T any] struct{ value T }

func (f *Field[T]) pointer() *T { return &f.value }

// Of returns the value of the [Field] that holder embeds.
func Of[T any](holder interface{ pointer() *T }) *T { return holder.pointer() }

// Key is the first argument of a function that has to be exported but is not for
// other modules. They cannot import its type, and no literal converts to it.
type Key struct{ _ struct{} }
