package ingress

import (
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"github.com/belay/belay/internal/model"
)

// senderAddress returns the nearest hop that is not a trusted proxy. What lies
// beyond it in X-Forwarded-For is that hop's own word. If a proxy's entry cannot
// be read the address is invalid, and so in no range.
func senderAddress(r *http.Request, proxies []netip.Prefix) netip.Addr {
	addr := parseHop(r.RemoteAddr)
	for _, line := range slices.Backward(r.Header["X-Forwarded-For"]) {
		for line != "" && model.InRanges(proxies, addr) {
			comma := strings.LastIndexByte(line, ',')
			if hop := strings.TrimSpace(line[comma+1:]); hop != "" {
				addr = parseHop(hop)
			}
			line = line[:max(comma, 0)]
		}
	}
	return addr
}

// address returns the sender's address, for a log.
func (v *visit) address() string {
	if !v.from.IsValid() {
		return "unknown"
	}
	return v.from.String()
}

// parseHop reads an address, with or without a port.
func parseHop(text string) netip.Addr {
	hop, err := netip.ParseAddrPort(text)
	addr := hop.Addr()
	if err != nil {
		addr, _ = netip.ParseAddr(strings.Trim(text, "[]"))
	}
	return addr.Unmap().WithZone("")
}
