package cli

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"

	"golang.org/x/term"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/config"
	"github.com/belay/belay/internal/datadir"
)

// printBanner says where the server is, what it will do, and what to do next.
func printBanner(out io.Writer, cfg *config.Config, addr net.Addr, tokenFile, signIn string, sources []belay.Source) {
	var b bytes.Buffer
	fmt.Fprintf(&b, "Belay is listening on %s%s\n", urlScheme(cfg), addr)
	if cfg.File != "" {
		fmt.Fprintf(&b, "  Configuration: %s\n", cfg.File)
	}
	dir := datadir.Dir(cfg.DataDir)
	if cfg.DatabaseURL != "" {
		b.WriteString("  Data:          PostgreSQL, in the schema belay\n")
	} else {
		fmt.Fprintf(&b, "  Data:          %s\n", dir.Path(datadir.Database))
	}
	if cfg.MasterKey == nil {
		fmt.Fprintf(&b, "  Master key:    %s (back it up: the data cannot be used without it)\n", dir.Path(datadir.MasterKey))
	}
	if tokenFile != "" {
		fmt.Fprintf(&b, "  Admin token:   %s (for the API at /api/v1)\n", tokenFile)
	}
	if signIn != "" && mayShowLink(out, cfg, addr) {
		fmt.Fprintf(&b, "  Dashboard:     %s%s\n                 (this link signs you in once, within ten minutes)\n", cfg.PublicURL, signIn)
	} else {
		fmt.Fprintf(&b, "  Dashboard:     %s/ui/\n", cfg.PublicURL)
	}

	open := 0
	for _, s := range sources {
		printSource(&b, cfg, s)
		if !s.Retired {
			open++
		}
	}

	switch {
	case open == 0:
		b.WriteString("\nNext: there is no source yet. Declare some in belay.yaml, or start with one:\n" +
			"  belay serve --provider stripe --secret-env STRIPE_WEBHOOK_SECRET --forward http://localhost:3000/hooks\n")
	case cfg.PublicURL == localURL(cfg, addr):
		b.WriteString("\nNext: give each source's URL to its provider. To be reached from the internet, put a\n" +
			"reverse proxy or a tunnel in front, and set public_url to its address.\n")
	default:
		b.WriteString("\nNext: give each source's URL to its provider.\n")
	}
	_, _ = b.WriteTo(out) // the server is worth running without it
}

// mayShowLink keeps a sign-in link out of logs that could be read by someone who
// can reach the server.
func mayShowLink(out io.Writer, cfg *config.Config, addr net.Addr) bool {
	file, ok := out.(*os.File)
	return ok && term.IsTerminal(int(file.Fd())) || addr.(*net.TCPAddr).IP.IsLoopback() && cfg.PublicURL == localURL(cfg, addr)
}

func printSource(b *bytes.Buffer, cfg *config.Config, s belay.Source) {
	if !s.Retired {
		fmt.Fprintf(b, "\nSource %s (%s): %s%s\n", s.Name, s.Provider, cfg.PublicURL, s.Path)
	}
	live := 0
	for _, d := range s.Destinations {
		if !d.Retired {
			live++
			fmt.Fprintf(b, "  -> %s: %s\n", d.Name, origin(d.URL))
		}
	}
	if !s.Retired && live == 0 {
		b.WriteString("  It has no destination: its events are stored, and go nowhere.\n")
	}
	for _, d := range s.Destinations {
		if d.Waiting > 0 {
			fmt.Fprintf(b, "\nDestination %s of source %s is no longer declared. Waiting deliveries kept: %d.\n"+
				"  They go out when it is declared again.\n", d.Name, s.Name, d.Waiting)
		}
	}
}

// origin leaves out a URL's path and query, which may hold a token.
func origin(rawURL string) string {
	if rawURL == "" {
		return "pulled by workers"
	}
	u, err := url.Parse(rawURL)
	if err != nil {
		return ""
	}
	if u.RequestURI() == "/" {
		return u.Scheme + "://" + u.Host
	}
	return u.Scheme + "://" + u.Host + "/…"
}
