package installation

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"

	"github.com/belay/belay/internal/config"
	"github.com/belay/belay/internal/datadir"
	"github.com/belay/belay/internal/store/transfer"
)

// Copy copies the stopped SQLite installation in cfg.DataDir to the unused
// database at cfg.DatabaseURL, whole or not at all. It calls progress for each row.
func Copy(ctx context.Context, cfg *config.Config, log *slog.Logger, progress func(done, total int64)) (_ []transfer.Count, err error) {
	dir := datadir.Dir(cfg.DataDir)
	path := dir.Path(datadir.Database)
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("there is no %s: give the installation's directory with --data-dir", path)
	}
	unlock, err := dir.Lock()
	if err != nil {
		return nil, fmt.Errorf("only a stopped installation can be copied: %w", err)
	}
	defer func() { err = errors.Join(err, unlock()) }()

	key, err := masterKey(cfg, false)
	if err != nil {
		return nil, err
	}
	counts, err := transfer.Copy(ctx, transfer.Options{Path: path, DatabaseURL: cfg.DatabaseURL, MasterKey: key, Log: log, Progress: progress})
	return counts, explainKey(cfg, err)
}
