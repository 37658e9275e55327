package egress

import (
	"errors"
	"net/netip"
	"strings"
	"testing"
)

// Nothing in this file opens a socket.

var loopbackSpellings = []string{
	"127.0.0.1", "127.0.0.1.", "127.1", "127.0.1", "2130706433", "0x7f000001", "0X7F.0x.0.1",
	"017700000001", "0177.0.0.01", "127.000.000.001", "１２７.０.０.１", "127。0。0。1", "①②⑦.0.0.1",
	"[::ffff:127.0.0.1]", "[::FFFF:7f00:1]", "[0:0:0:0:0:ffff:7f00:1]", "[::ffff:127.0.0.1%25lo]",
	"localhost", "LocalHost", "localhost.", "app.localhost", "ｌｏｃａｌｈｏｓｔ",
}

func TestReservedRangesAreClosedToCustomersFromFirstAddressToLast(t *testing.T) {
	for _, r := range prefixes(strings.Fields(`
		0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 192.0.0.0/24
		192.0.2.0/24 192.88.99.0/24 192.168.0.0/16 198.18.0.0/15 198.51.100.0/24 203.0.113.0/24
		224.0.0.0/4 240.0.0.0/4 ::/96 ::ffff:0:0:0/96 64:ff9b::/96 64:ff9b:1::/48 100::/64 2001::/32
		2001:db8::/32 2002::/16 3fff::/20 5f00::/16 fc00::/7 fe80::/10 fec0::/10 ff00::/8`)...) {
		octets := r.Addr().AsSlice()
		for bit := r.Bits(); bit < r.Addr().BitLen(); bit++ {
			octets[bit/8] |= 0x80 >> (bit % 8)
		}
		last, _ := netip.AddrFromSlice(octets)
		for _, addr := range []netip.Addr{r.Addr(), last, netip.AddrFrom16(last.As16()).WithZone("eth0")} {
			if err := (Policy{AllowHTTP: true}).verdict(Customer, false, addr); err == nil {
				t.Errorf("%s, of %s, is open", addr, r)
			}
		}
	}
}

func TestNeighboursOfReservedRangesAreOpen(t *testing.T) {
	for addr := range strings.FieldsSeq(`
		1.0.0.0 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 126.255.255.255 128.0.0.0 169.253.255.255
		169.255.0.0 172.15.255.255 172.32.0.0 192.0.1.0 192.167.255.255 192.169.0.0 198.17.255.255
		198.20.0.0 223.255.255.255 ::ffff:11.0.0.0 2001:db9:: 2003:: 2600::1`) {
		if err := (Policy{}).verdict(Customer, false, netip.MustParseAddr(addr)); err != nil {
			t.Errorf("%s: %v", addr, err)
		}
	}
}

func TestMetadataIsClosedToEveryone(t *testing.T) {
	everything := Policy{Allow: prefixes("0.0.0.0/0", "::/0"), AllowHTTP: true}
	for host := range strings.FieldsSeq(`
		169.254.169.254 2852039166 0xa9.0xfe.0.1 [::ffff:169.254.169.254] [64:ff9b::a9fe:a9fe] [fe80::1%25eth0]
		[fd00:ec2::254] [fd20:ce::254] 168.63.129.16 100.100.100.200`) {
		for _, trust := range []Trust{Customer, Operator} {
			if err := everything.CheckURL(trust, "http://"+host); !errors.Is(err, errMetadata) {
				t.Errorf("%s, trust %d: got %v", host, trust, err)
			}
		}
	}
}

func TestEverySpellingOfLoopbackIsRefusedAtCreation(t *testing.T) {
	for _, host := range append([]string{"0", "0.0.0.0", "[::]", "[::1]", "[::1%25lo]", "[::127.0.0.1]"}, loopbackSpellings...) {
		url := "https://" + host + ":8443/"
		if err := (Policy{}).CheckURL(Customer, url); err == nil || !strings.Contains(err.Error(), "egress.allow") {
			t.Errorf("customer, %s: got %v", host, err)
		}
		if err := (Policy{}).CheckURL(Operator, url); err != nil {
			t.Errorf("operator, %s: %v", host, err)
		}
	}
}

func TestCheckURL(t *testing.T) {
	var strict Policy
	allow := Policy{Allow: prefixes("10.2.0.0/16")}
	plain := Policy{AllowHTTP: true}
	for _, c := range []struct {
		policy Policy
		trust  Trust
		origin string
		want   error
	}{
		{strict, Customer, "https://example.com", nil},
		{strict, Customer, "HTTPS://Example.COM.:8443", nil},
		{strict, Customer, "https://bücher.example", nil},
		{strict, Customer, "https://127.0.0.1.example", nil},
		{strict, Customer, "https://localhost.example", nil},
		{strict, Customer, "https://[2600::1]", nil},
		{strict, Customer, "http://example.com", errPlainHTTP},
		{strict, Customer, "http://11.0.0.1", errPlainHTTP},
		{strict, Trust(7), "https://10.2.0.1", errNotPublic},
		{strict, Operator, "http://my_app:3000", nil},
		{strict, Operator, "http://10.2.0.1", nil},
		{allow, Customer, "http://10.2.0.1", nil},
		{allow, Customer, "http://10.2.1", nil},
		{allow, Customer, "http://judged-on-connect.example", nil},
		{allow, Customer, "http://11.0.0.1", errPlainHTTP},
		{allow, Customer, "https://10.3.0.1", errNotPublic},
		{allow, Customer, "http://localhost", errNotPublic},
		{Policy{Allow: prefixes("::1/128")}, Customer, "http://localhost", nil},
		{plain, Customer, "http://11.0.0.1", nil},
		{plain, Customer, "http://10.2.0.1", errNotPublic},

		{strict, Operator, "", errScheme},
		{strict, Operator, "example.com", errScheme},
		{strict, Operator, "localhost:3000", errScheme},
		{strict, Operator, "file://", errScheme},
		{strict, Operator, "https://", errNoHost},
		{strict, Operator, "https://:443", errNoHost},
		{strict, Operator, "https:example.com", errNoHost},
		{strict, Operator, "https://user:s3cret@example.com", errCredentials},
		{strict, Operator, "https://example.com:0", errPort},
		{strict, Operator, "https://example.com:65536", errPort},
		{strict, Operator, "https://example.com:https", errMalformed},
		{strict, Operator, "https://example.com/?a b", errMalformed},
		{strict, Operator, "https://example.com/\r\nHost:x", errMalformed},
		{strict, Operator, "https://example.com/%zz", errMalformed},
		{strict, Operator, `https://example.com\@127.0.0.1`, errMalformed},
		{strict, Operator, "https://a..example", errHost},
		{strict, Operator, "https://a<b>.example", errHost},
		{strict, Operator, "https://127.0.0.1／.example", errHost},
		{strict, Operator, "https://127.0.0.1..", errHost},
		{strict, Operator, "https://127.0.0.256", errHost},
		{strict, Operator, "https://127.0.0.0.1", errHost},
		{strict, Operator, "https://127.0.0.08", errHost},
		{strict, Operator, "https://4294967296", errHost},
		{strict, Operator, "https://" + strings.Repeat("a.", 127) + "example", errHost},
		{strict, Operator, "https://" + strings.Repeat("ü", 1<<16), errHost},
	} {
		err := c.policy.CheckURL(c.trust, c.origin+secretPath)
		if !errors.Is(err, c.want) {
			t.Errorf("%.60q under %v: got %v, want %v", c.origin, c.policy, err, c.want)
		}
		if err != nil && strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%.60q: the error echoes the URL: %v", c.origin, err)
		}
	}
}
