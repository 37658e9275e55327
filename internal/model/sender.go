package model

import (
	"net/netip"
	"slices"
	"strings"
)

// SenderAddress returns the nearest hop that is not a trusted proxy. What lies
// beyond it in X-Forwarded-For is that hop's own word. If a proxy's entry cannot
// be read the address is invalid, and so in no range.
func SenderAddress(peer string, forwardedFor []string, proxies []netip.Prefix) netip.Addr {
	addr := parseHop(peer)
	for _, line := range slices.Backward(forwardedFor) {
		for line != "" && InRanges(proxies, addr) {
			comma := strings.LastIndexByte(line, ',')
			if hop := strings.TrimSpace(line[comma+1:]); hop != "" {
				addr = parseHop(hop)
			}
			line = line[:max(comma, 0)]
		}
	}
	return addr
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
