package main

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/belay/belay/internal/store/storetest"
)

func TestTheRealBinaryRunsOnAThrowawayServerAndAcrossNodesOnAGivenOne(t *testing.T) {
	t.Setenv("GORACE", "atexit_sleep_ms=0")
	given := storetest.StartPostgres(t).URL("postgres")
	dir, err := os.MkdirTemp("", "belay-bench-test-") // PostgreSQL's user cannot enter t.TempDir
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	if err := os.Chmod(dir, 0o711); err != nil {
		t.Fatal(err)
	}
	for scenario, database := range map[string]string{"ingress": throwaway, "cross-node": given} {
		var out strings.Builder
		args := []string{"-dir", dir, "-events", "50", "-runs", "1", "-scenario", scenario, "-database", database}
		if err := dispatch(t.Context(), args, &out); err != nil {
			t.Fatal(err)
		}
		if !regexp.MustCompile(`(?m)^belay median .* \d{4,} +\d{4,} +0$`).MatchString(out.String()) {
			t.Errorf("no row has the log's and the tables' sizes:%s", &out)
		}
	}
	if left, _ := os.ReadDir(dir); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
	storetest.Exec(t, given, `DO $$ BEGIN
		ASSERT to_regnamespace('belay') IS NULL, 'the given database was used';
		ASSERT NOT EXISTS (SELECT FROM pg_database WHERE datname LIKE 'belay%'), 'a database is left';
	END $$`)
}
