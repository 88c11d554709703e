package kv

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestCredentialFilesReadTheSameFromAnyEditor(t *testing.T) {
	want := NewSecret().Reveal()
	utf16 := "\xff\xfe" + strings.Join(strings.Split(want+"\r\n", ""), "\x00") + "\x00"
	path := filepath.Join(t.TempDir(), "secret")
	for _, text := range []string{want, want + "\n", want + "\r\n", "\ufeff" + want + " \t\r\n\r\n", utf16} {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if got, err := ReadSecret(path); err != nil || got.Reveal() != want {
			t.Errorf("%q reads as %q, %v", text, got.Reveal(), err)
		}
	}
}

func TestBadCredentialsAreRefusedAndNotQuoted(t *testing.T) {
	secret, token := NewSecret().Reveal(), NewToken().Reveal()
	for _, text := range []string{"", "hunter2", secret, token[:len(token)-1], token + "A", token + "\n" + token} {
		_, err := ParseToken(text)
		if !errors.Is(err, ErrInvalid) || text != "" && strings.Contains(err.Error(), text[len(text)-7:]) {
			t.Errorf("%q gives %v", text, err)
		}
	}
	if _, err := ReadToken(token); !errors.Is(err, ErrInvalid) || strings.Contains(err.Error(), token) {
		t.Errorf("a token in place of its file gives %v", err)
	}
}

func TestCredentialsDoNotPrint(t *testing.T) {
	secret := NewSecret()
	options := struct {
		Secret, hidden Secret
		Token          Token
	}{secret, secret, secret.Token()}
	encoded, err := json.Marshal(options)
	if err != nil {
		t.Fatal(err)
	}
	printed := string(encoded)
	for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%q", "%d"} {
		printed += fmt.Sprintf(verb, options) + fmt.Sprintf(verb, &options)
	}
	if strings.Contains(printed, "rangestore-") {
		t.Fatal(printed)
	}
}

// Nodes and clients of different builds must derive the same token.
func TestASecretsTokenIsFixed(t *testing.T) {
	secret, err := ParseSecret("rangestore-secret-" + strings.Repeat("A", 52))
	if got := secret.Token().Reveal(); err != nil || got != "rangestore-token-E7WECEAXFEYOQY2ABUX2PHU74WFGOJRGHZAAYJMGAPCORJXNO3NQ" {
		t.Fatalf("got %s, %v", got, err)
	}
	if !(Secret{}).Token().IsZero() {
		t.Fatal("no secret gives a token")
	}
}
