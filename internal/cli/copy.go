package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/belay/belay/internal/config"
	"github.com/belay/belay/internal/datadir"
	"github.com/belay/belay/internal/installation"
	"github.com/belay/belay/internal/logging"
	"github.com/belay/belay/internal/store/transfer"
)

func copyCommand() *cobra.Command {
	var flags config.Flags
	cmd := &cobra.Command{
		Use:   "copy",
		Short: "Move a stopped SQLite installation to PostgreSQL",
		Long: `Copy everything in a stopped installation's data directory to a PostgreSQL database
that Belay has never served: ids, secrets, tokens, dedupe keys, history and waiting work.

All is copied or nothing, and the SQLite database is only read.`,
		Example: `  belay copy --database-url postgres://belay@db.internal/belay
  BELAY_DATABASE_URL=postgres://… belay copy --data-dir /var/lib/belay`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg, err := config.LoadSettings(flags, os.LookupEnv)
			if err != nil {
				return err
			}
			if cfg.DatabaseURL == "" {
				return errors.New("there is nowhere to copy to; give --database-url, or set BELAY_DATABASE_URL or database_url")
			}
			progress, endProgress := showProgress(os.Stderr)
			counts, err := installation.Copy(cmd.Context(), cfg, logging.New(cmd.ErrOrStderr(), cfg.LogLevel, cfg.LogFormat), progress)
			endProgress()
			if err != nil {
				return failure{err}
			}
			printCopied(cmd.OutOrStdout(), cfg, counts)
			return nil
		},
	}
	f := cmd.Flags()
	f.SortFlags = false
	f.StringVar(&flags.Config, "config", "", "the configuration `file` (default ./belay.yaml, if there is one)")
	f.StringVar(&flags.DataDir, "data-dir", "", config.Usage("data_dir"))
	f.StringVar(&flags.DatabaseURL, "database-url", "", config.Usage("database_url"))
	return cmd
}

// showProgress draws a bar if out is a terminal. Failing to draw it stops nothing.
func showProgress(out *os.File) (progress func(done, total int64), end func()) {
	if !term.IsTerminal(int(out.Fd())) {
		return func(int64, int64) {}, func() {}
	}
	var bar *progressbar.ProgressBar
	progress = func(done, total int64) {
		if bar == nil {
			bar = progressbar.NewOptions64(total, progressbar.OptionSetWriter(out), progressbar.OptionSetDescription("Copying rows"),
				progressbar.OptionShowCount(), progressbar.OptionThrottle(100*time.Millisecond))
		}
		_ = bar.Set64(done)
	}
	return progress, func() {
		if bar != nil {
			fmt.Fprintln(out)
		}
	}
}

// printCopied says where the secrets are, and never what they are.
func printCopied(out io.Writer, cfg *config.Config, counts []transfer.Count) {
	dir := datadir.Dir(cfg.DataDir)
	fmt.Fprintf(out, "Copied %s to PostgreSQL. Both have these rows:\n", dir.Path(datadir.Database))
	for _, c := range counts {
		fmt.Fprintf(out, "  %-20s %12d\n", c.Table, c.Rows)
	}

	key, token := "the value it has now", "the value it had, if it was set"
	if cfg.MasterKey == nil {
		key = "the text in " + dir.Path(datadir.MasterKey)
	}
	if _, err := dir.Secret(datadir.AdminToken); err == nil {
		token += ". The token in " + dir.Path(datadir.AdminToken) + " still works without it"
	}
	fmt.Fprintf(out, `
Next: start each node with the same belay.yaml or flags as before, and with
  BELAY_DATABASE_URL  this database's URL
  BELAY_MASTER_KEY    %s
  BELAY_ADMIN_TOKEN   %s

Do not start the old installation again: it would deliver the waiting messages a second
time, and what it accepted would never reach PostgreSQL.
`, key, token)
}
