// Package integration holds black-box tests, which build the rangestore program
// and send real signals to its processes.
package integration
