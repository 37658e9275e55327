package installation

import (
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"

	"github.com/belay/belay/internal/config"
	"github.com/belay/belay/internal/datadir"
	"github.com/belay/belay/internal/vault"
)

// masterKey returns the key from the environment or the data directory. Only a
// new installation gets a new one: any other could not be read with it.
func masterKey(cfg *config.Config, isNew bool) ([]byte, error) {
	if cfg.MasterKey != nil {
		return cfg.MasterKey, nil
	}
	dir := datadir.Dir(cfg.DataDir)
	text, err := dir.Secret(datadir.MasterKey)
	switch missing := errors.Is(err, fs.ErrNotExist); {
	case missing && isNew:
		key := make([]byte, vault.KeySize)
		rand.Read(key)
		return key, dir.SaveSecret(datadir.MasterKey, base64.StdEncoding.EncodeToString(key))
	case missing:
		return nil, fmt.Errorf("the stored secrets need their master key: set BELAY_MASTER_KEY, or put %s back", dir.Path(datadir.MasterKey))
	case err != nil:
		return nil, fmt.Errorf("read the master key: %w", err)
	}
	key, err := base64.StdEncoding.DecodeString(text)
	if err != nil || len(key) != vault.KeySize {
		return nil, fmt.Errorf("%s is not a master key, which is %d bytes in base64: restore it, or set BELAY_MASTER_KEY", dir.Path(datadir.MasterKey), vault.KeySize)
	}
	return key, nil
}

// explainKey adds to a wrong-key error where the key came from.
func explainKey(cfg *config.Config, err error) error {
	if !errors.Is(err, vault.ErrWrongKey) {
		return err
	}
	origin := "BELAY_MASTER_KEY"
	if cfg.MasterKey == nil {
		origin = datadir.Dir(cfg.DataDir).Path(datadir.MasterKey)
	}
	return fmt.Errorf("wrong master key in %s: %w; give the key that this installation was first started with", origin, err)
}
