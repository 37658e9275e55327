package ingress

import (
	"net/http"
	"net/netip"

	"github.com/belay/belay/internal/model"
)

func senderAddress(r *http.Request, proxies []netip.Prefix) netip.Addr {
	return model.SenderAddress(r.RemoteAddr, r.Header["X-Forwarded-For"], proxies)
}

// address returns the sender's address, for a log.
func (v *visit) address() string {
	if !v.from.IsValid() {
		return "unknown"
	}
	return v.from.String()
}
