package egress

import (
	"testing"
	"time"
)

func FuzzRetryAfter(f *testing.F) {
	for _, seed := range []string{"", " 120 ", "-1", "99999999999999999999", "Fri, 31 Dec 9999 23:59:59 GMT", "Sun Nov  6 08:49:37 1994"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, value string) {
		if wait, ok := ParseRetryAfter(value, time.Unix(1e9, 0)); wait < 0 || !ok && wait != 0 {
			t.Errorf("%q gives %s, %t", value, wait, ok)
		}
	})
}
