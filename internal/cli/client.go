package cli

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/tidwall/gjson"

	"github.com/belay/belay/internal/config"
	"github.com/belay/belay/internal/datadir"
)

const (
	callTimeout = 30 * time.Second
	maxAnswer   = 128 << 20
)

// A client calls a running server's API.
type client struct{ url, token string }

// clientFlags adds the flags that say where a server on this machine keeps its settings and data.
func clientFlags(cmd *cobra.Command, flags *config.Flags) {
	cmd.Flags().StringVar(&flags.Config, "config", "", "the server's configuration `file`, if BELAY_URL or BELAY_TOKEN is not set (default ./belay.yaml)")
	cmd.Flags().StringVar(&flags.DataDir, "data-dir", "", "the server's data `directory`, if BELAY_TOKEN is not set")
}

// newClient goes by BELAY_URL and BELAY_TOKEN, and otherwise by the server's own settings.
func newClient(flags config.Flags) (*client, error) {
	c := &client{url: strings.TrimSpace(os.Getenv("BELAY_URL")), token: strings.TrimSpace(os.Getenv("BELAY_TOKEN"))}
	if c.url == "" || c.token == "" {
		cfg, err := config.LoadSettings(flags, os.LookupEnv)
		if err != nil {
			return nil, err
		}
		c.url, c.token = cmp.Or(c.url, listenURL(cfg)), cmp.Or(c.token, cfg.AdminToken)
		if dir := datadir.Dir(cfg.DataDir); c.token == "" {
			if c.token, err = dir.Secret(datadir.AdminToken); errors.Is(err, fs.ErrNotExist) {
				return nil, fmt.Errorf("there is no token in %s; set BELAY_TOKEN, or give the server's --data-dir", dir.Path(datadir.AdminToken))
			} else if err != nil {
				return nil, fmt.Errorf("read the admin token (or set BELAY_TOKEN): %w", err)
			}
		}
	}
	if u, err := url.Parse(c.url); err != nil || u.Host == "" || u.User != nil || u.Scheme != "http" && u.Scheme != "https" {
		return nil, errors.New("BELAY_URL must be the server's URL, such as http://127.0.0.1:8080")
	}
	c.url = strings.TrimRight(c.url, "/")
	return c, nil
}

// listenURL returns a URL by which this machine reaches the server.
func listenURL(cfg *config.Config) string {
	if cfg.TLS.CertFile != "" && cfg.PublicURL != "" {
		return cfg.PublicURL // the name in the certificate
	}
	host, port, _ := net.SplitHostPort(cfg.Listen) // config has checked it
	if host == "" || net.ParseIP(host).IsUnspecified() {
		host = "127.0.0.1"
	}
	return urlScheme(cfg) + net.JoinHostPort(host, port)
}

// errUnavailable means that the same call may succeed later.
var errUnavailable = errors.New("the server is not available")

// call sends body, which is JSON or nil, to a path under /api/v1, and returns the
// answer. An error is a failure, unless the server found fault with what was asked.
func (c *client) call(ctx context.Context, method, path string, body []byte) (json.RawMessage, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	r, err := http.NewRequestWithContext(ctx, method, c.url+"/api/v1"+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	r.Header = http.Header{"Authorization": {"Bearer " + c.token}, "Content-Type": {"application/json"}}
	response, err := http.DefaultTransport.RoundTrip(r) // which follows no redirect
	var answer []byte
	if err == nil {
		defer response.Body.Close()
		answer, err = io.ReadAll(http.MaxBytesReader(nil, response.Body, maxAnswer))
	}
	if err != nil {
		return nil, failure{fmt.Errorf("%w at %s: %w; start it, or set BELAY_URL", errUnavailable, c.url, err)}
	}

	detail := gjson.GetBytes(answer, "detail")
	switch status := response.StatusCode; {
	case status >= 500:
		return nil, failure{fmt.Errorf("%w at %s: it answered %d", errUnavailable, c.url, status)}
	case status < 300 && (status == http.StatusNoContent || json.Valid(answer)):
		return answer, nil
	case status == http.StatusUnauthorized:
		return nil, errors.New("the server did not accept the token; set BELAY_TOKEN to one of its own")
	case detail.IsArray():
		return nil, fmt.Errorf("%s %s", detail.Get("0.loc.@reverse.0").Str, detail.Get("0.msg").Str)
	case detail.Str != "":
		return nil, errors.New(detail.Str)
	}
	return nil, failure{fmt.Errorf("%s answered %d, and not as Belay's API does; check BELAY_URL", c.url, response.StatusCode)}
}
