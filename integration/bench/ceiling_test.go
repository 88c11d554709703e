package main

import "testing"

func TestTheCeilingStillFitsTheStateMachine(t *testing.T) {
	if _, _, err := hollowSource(t.Context()); err != nil {
		t.Fatal(err)
	}
}
