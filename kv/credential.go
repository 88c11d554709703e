package kv

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base32"
	"fmt"
	"io"
	"os"
	"strings"
)

// Secret is what the nodes of a secured cluster share. The zero Secret is none.
// It does not print, and is not part of any JSON.
type Secret struct{ credential }

// Token is what a client proves its rights with. The zero Token is none. It does
// not print, and is not part of any JSON.
type Token struct{ credential }

// NewSecret returns a random secret.
func NewSecret() Secret { return Secret{secretKind.random()} }

// ParseSecret undoes Reveal. It ignores a byte-order mark and surrounding space.
func ParseSecret(text string) (Secret, error) {
	c, err := secretKind.parse(text)
	return Secret{c}, err
}

// ReadSecret is [ParseSecret] of a file.
func ReadSecret(path string) (Secret, error) {
	c, err := secretKind.read(path)
	return Secret{c}, err
}

// Token returns the token that has every right on nodes with this secret. It is
// how the first other token is created. It cannot be revoked, and does not give
// the secret away.
func (s Secret) Token() Token {
	if s.IsZero() {
		return Token{}
	}
	mac := hmac.New(sha256.New, []byte(s.Reveal()))
	mac.Write([]byte("rangestore root token 1"))
	return Token{tokenKind.of(mac.Sum(nil))}
}

// NewToken returns a random token, which no store knows. Programs call
// CreateToken on a client instead.
func NewToken() Token { return Token{tokenKind.random()} }

// ParseToken undoes Reveal. It ignores a byte-order mark and surrounding space.
func ParseToken(text string) (Token, error) {
	c, err := tokenKind.parse(text)
	return Token{c}, err
}

// ReadToken is [ParseToken] of a file.
func ReadToken(path string) (Token, error) {
	c, err := tokenKind.read(path)
	return Token{c}, err
}

// credential keeps its text behind a pointer, because fmt prints an unexported
// field of some other struct without asking its String method.
type credential struct{ text *string }

// IsZero reports whether there is none.
func (c credential) IsZero() bool { return c.text == nil }

// Reveal returns the text to keep in a file, or "" if there is none.
func (c credential) Reveal() string {
	if c.IsZero() {
		return ""
	}
	return *c.text
}

// String says only whether there is one.
func (c credential) String() string {
	if c.IsZero() {
		return "(none)"
	}
	return "(hidden)"
}

// credentialKind is part of a credential's text, so that a secret that is given
// in place of a token is refused before it is sent anywhere.
type credentialKind string

const (
	secretKind credentialKind = "secret"
	tokenKind  credentialKind = "token"

	credentialSize    = 32
	maxCredentialFile = 4 << 10
)

func credentialEncoding() *base32.Encoding { return base32.StdEncoding.WithPadding(base32.NoPadding) }

func (k credentialKind) prefix() string { return "rangestore-" + string(k) + "-" }

func (k credentialKind) of(key []byte) credential {
	return credential{new(k.prefix() + credentialEncoding().EncodeToString(key))}
}

func (k credentialKind) random() credential {
	key := make([]byte, credentialSize)
	_, _ = rand.Read(key) // never fails
	return k.of(key)
}

// parse never quotes text in its error.
func (k credentialKind) parse(text string) (credential, error) {
	if strings.HasPrefix(text, "\xff\xfe") || strings.HasPrefix(text, "\xfe\xff") {
		text = strings.ReplaceAll(text[2:], "\x00", "") // ASCII in UTF-16, as PowerShell writes it
	}
	digits, ok := strings.CutPrefix(strings.TrimSpace(strings.TrimPrefix(text, "\ufeff")), k.prefix())
	if !ok {
		return credential{}, fmt.Errorf("%w: not a %s, which begins with %q", ErrInvalid, k, k.prefix())
	}
	key, err := credentialEncoding().DecodeString(digits)
	if err != nil || len(key) != credentialSize {
		return credential{}, fmt.Errorf("%w: the %s is cut short, altered or followed by other text", ErrInvalid, k)
	}
	return k.of(key), nil
}

func (k credentialKind) read(path string) (credential, error) {
	for _, kind := range []credentialKind{secretKind, tokenKind} {
		if _, err := kind.parse(path); err == nil {
			return credential{}, fmt.Errorf("%w: a %s itself was given in place of a file's name", ErrInvalid, kind)
		}
	}
	f, err := os.Open(path)
	if err != nil {
		return credential{}, err
	}
	defer func() { _ = f.Close() }() // it was only read
	text, err := io.ReadAll(io.LimitReader(f, maxCredentialFile))
	if err != nil {
		return credential{}, err
	}
	c, err := k.parse(string(text))
	if err != nil {
		return credential{}, fmt.Errorf("%s: %w", path, err)
	}
	return c, nil
}
