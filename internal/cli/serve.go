package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"

	"github.com/spf13/cobra"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/config"
	"github.com/belay/belay/internal/logging"
)

func serveCommand() *cobra.Command {
	var flags config.Flags
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the gateway",
		Long: `Run the gateway. With no set-up it listens on 127.0.0.1:8080, keeps its data in
./belay-data, and reads ./belay.yaml if there is one.

Flags win over the environment (BELAY_LISTEN and so on), which wins over the file.`,
		Example: `  belay serve
  belay serve --config belay.yaml
  belay serve --provider stripe --secret-env STRIPE_WEBHOOK_SECRET --forward http://localhost:3000/hooks`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg, err := config.Load(flags, os.LookupEnv)
			if err != nil {
				return err
			}
			log := logging.New(cmd.ErrOrStderr(), cfg.LogLevel, cfg.LogFormat)
			if err := serve(cmd.Context(), cfg, log, cmd.OutOrStdout()); err != nil {
				return failure{err}
			}
			return nil
		},
	}
	f := cmd.Flags()
	f.SortFlags = false
	f.StringVar(&flags.Config, "config", "", "the configuration `file` (default ./belay.yaml, if there is one)")
	f.StringVar(&flags.Provider, "provider", "", "declare one source, for this provider, such as stripe or github")
	f.StringVar(&flags.SecretEnv, "secret-env", "", "the `name` of the environment variable that holds that source's secret")
	f.StringVar(&flags.Forward, "forward", "", "the `URL` to deliver that source's events to")
	f.StringVar(&flags.Listen, "listen", "", config.Usage("listen"))
	f.StringVar(&flags.AdminListen, "admin-listen", "", config.Usage("admin_listen"))
	f.StringVar(&flags.PublicURL, "public-url", "", config.Usage("public_url"))
	f.StringVar(&flags.DataDir, "data-dir", "", config.Usage("data_dir"))
	f.StringVar(&flags.DatabaseURL, "database-url", "", config.Usage("database_url"))
	f.StringVar(&flags.LogLevel, "log-level", "", config.Usage("log_level"))
	return cmd
}

func serve(ctx context.Context, cfg *config.Config, log *slog.Logger, out io.Writer) (err error) {
	tuneRuntime(ctx)
	// The port comes first, so that a start that cannot succeed changes nothing.
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", cfg.Listen)
	if err != nil {
		return fmt.Errorf("%w; choose another address with --listen", err)
	}
	defer listener.Close()
	if cfg.PublicURL == "" {
		cfg.PublicURL = localURL(cfg, listener.Addr())
	}

	gateway, err := belay.Open(ctx, cfg, log)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, gateway.Close()) }()
	sources, err := gateway.Sources(ctx)
	if err != nil {
		return err
	}
	printBanner(out, cfg, listener.Addr(), gateway.AdminTokenFile(ctx), gateway.SignInPath(ctx), sources)

	defer context.AfterFunc(ctx, func() { log.Info("stopping once requests and attempts under way have ended") })()
	return gateway.Serve(ctx, listener)
}

// localURL returns a URL by which this machine reaches a listener.
func localURL(cfg *config.Config, addr net.Addr) string {
	tcp := *addr.(*net.TCPAddr)
	if tcp.IP.IsUnspecified() {
		tcp.IP = net.IPv4(127, 0, 0, 1)
	}
	return urlScheme(cfg) + tcp.String()
}

func urlScheme(cfg *config.Config) string {
	if cfg.TLS.CertFile != "" {
		return "https://"
	}
	return "http://"
}
