package vault

import (
	"bytes"
	"errors"
	"testing"
)

func newVault(t *testing.T, fill byte) *Vault {
	t.Helper()
	v, err := New(bytes.Repeat([]byte{fill}, KeySize))
	if err != nil {
		t.Fatal(err)
	}
	return v
}

func TestWhatIsSealedOpensOnlyUnchangedWithItsKeyAndOwner(t *testing.T) {
	v, plain := newVault(t, 1), []byte("a signing secret")
	sealed := v.Seal("row", plain)
	if bytes.Contains(sealed, plain) || bytes.Equal(sealed, v.Seal("row", plain)) {
		t.Error("the sealed form shows the secret, or that two secrets are equal")
	}
	if sealed[0] != 1 {
		t.Errorf("the sealed form names the format %d", sealed[0])
	}
	if got, err := newVault(t, 1).Open("row", sealed); err != nil || !bytes.Equal(got, plain) {
		t.Errorf("got %q, %v", got, err)
	}

	refused := func(what string, v *Vault, owner string, sealed []byte) {
		if _, err := v.Open(owner, sealed); !errors.Is(err, ErrWrongKey) {
			t.Errorf("%s: %v", what, err)
		}
	}
	refused("another key", newVault(t, 2), "row", sealed)
	refused("another owner", v, "other row", sealed)
	for i := range sealed {
		altered := bytes.Clone(sealed)
		altered[i] ^= 1
		refused("altered", v, "row", altered)
		refused("cut short", v, "row", sealed[:i])
	}
}

func TestAKeyOfAnotherLengthIsRefused(t *testing.T) {
	for _, size := range []int{0, 16, 24, 33} {
		if _, err := New(make([]byte, size)); err == nil {
			t.Errorf("a key of %d bytes was taken", size)
		}
	}
}
