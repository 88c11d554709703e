package main

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestZipfianKeysFollowTheLaw(t *testing.T) {
	z, random, counts := newZipfian(1000), rand.New(rand.NewPCG(1, 2)), make([]float64, 1000)
	for range 200_000 {
		counts[z.draw(random)]++
	}
	slices.Sort(counts)
	slices.Reverse(counts)
	if got, want := counts[0]/counts[9], math.Pow(10, zipfExponent); math.Abs(got/want-1) > 0.1 {
		t.Errorf("the first key is drawn %.2f times as often as the tenth, not %.2f", got, want)
	}
}
