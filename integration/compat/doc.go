// Package compat holds each version to what earlier ones promised: the names in
// its records are still there, and the files in its fixtures still open. It has
// only tests. docs/compatibility.md says what is promised.
package compat
