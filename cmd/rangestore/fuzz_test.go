package main

import "testing"

func FuzzByteSize(f *testing.F) {
	for _, text := range []string{"4096", "1.5 GiB", "0.1b", "1e30TB", "NaN", "-1kb"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var size byteSize
		if err := size.UnmarshalText([]byte(text)); (err == nil) != (size > 0) || size < 0 {
			t.Fatalf("%q gives %d, %v", text, size, err)
		}
	})
}
