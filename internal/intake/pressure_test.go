package intake

import (
	"errors"
	"testing"

	"github.com/belay/belay/internal/store"
)

func TestADiskIsFullBelowItsMinimumOrWithoutRoomForTheLog(t *testing.T) {
	const mib, gib = 1 << 20, 1 << 30
	for name, c := range map[string]struct {
		disk    store.Disk
		minFree int64
		full    bool
	}{
		"unseen":                         {store.Disk{}, gib, false},
		"large, with 1 GiB":              {store.Disk{Size: 1000 * gib, Free: gib}, 0, false},
		"large, with less":               {store.Disk{Size: 1000 * gib, Free: gib - 1}, 0, true},
		"middling, with 5%":              {store.Disk{Size: 10 * gib, Free: 512 * mib}, 0, false},
		"middling, with less":            {store.Disk{Size: 10 * gib, Free: 511 * mib}, 0, true},
		"small, where 5% holds no log":   {store.Disk{Size: gib, Free: 100 * mib}, 0, true},
		"tiny and empty":                 {store.Disk{Size: 100 * mib, Free: 99 * mib}, 0, false},
		"below a given minimum":          {store.Disk{Size: 1000 * gib, Free: 9 * gib}, 10 * gib, true},
		"pruned":                         {store.Disk{Size: 1000 * gib, Free: 900 * mib, Reusable: gib}, 0, false},
		"pruned, but filled by others":   {store.Disk{Size: 1000 * gib, Free: mib, Reusable: 50 * gib}, 0, true},
		"pruned, and the log has a file": {store.Disk{Size: 1000 * gib, Free: 70 * mib, Log: 64 * mib, Reusable: gib}, 0, false},
	} {
		if err := judgeDisk(c.disk, c.minFree); errors.Is(err, ErrDiskFull) != c.full {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
