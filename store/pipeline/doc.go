// Package pipeline moves data from inputs to outputs exactly once.
package pipeline
