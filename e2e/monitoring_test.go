package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

const (
	alertRules     = "../deploy/prometheus/alerts.yml"
	alertTests     = "../deploy/prometheus/alerts_test.yml"
	grafanaPanels  = "../deploy/grafana/belay.json"
	monitoringPage = "../docs/monitoring.md"
)

func textOf(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	must(t, err)
	return string(text)
}

// matchesIn returns what the pattern's first group matches, sorted and each once.
func matchesIn(text, pattern string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	slices.Sort(found)
	return slices.Compact(found)
}

func promtool(t *testing.T, input string, args ...string) string {
	t.Helper()
	need(t, "promtool", "prometheus")
	cmd := exec.Command("promtool", args...)
	cmd.Stdin = strings.NewReader(input)
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Errorf("promtool %v: %v\n%s", args, err, out)
	}
	return string(out)
}

func TestEveryAlertIsValidTestedAndExplained(t *testing.T) {
	t.Parallel()
	alerts := matchesIn(textOf(t, alertRules), `alert: (\w+)`)
	contains(t, promtool(t, "", "check", "rules", alertRules), fmt.Sprint(len(alerts), " rules found"))
	promtool(t, "", "test", "rules", alertTests)
	equal(t, "alerts seen to fire", fmt.Sprint(matchesIn(textOf(t, alertTests), `- alertname: (\w+)`)), fmt.Sprint(alerts))
	equal(t, "alerts in the manual", fmt.Sprint(matchesIn(textOf(t, monitoringPage), "(?m)^\\| `(Belay\\w+)`")), fmt.Sprint(alerts))
}

func dashboardQueries(t *testing.T) (queries []string) {
	for _, query := range gjson.Get(textOf(t, grafanaPanels), "panels.#.targets.#.expr|@flatten").Array() {
		queries = append(queries, strings.NewReplacer("$__rate_interval", "1m", "$job", "belay").Replace(query.Str))
	}
	equal(t, "queries", len(queries), strings.Count(textOf(t, grafanaPanels), `"expr"`))
	return queries
}

func TestEveryQueryOfTheGrafanaDashboardParses(t *testing.T) {
	t.Parallel()
	equal(t, "the file is JSON", json.Valid([]byte(textOf(t, grafanaPanels))), true)
	rules, queries := "groups:\n- name: panels\n  rules:\n", dashboardQueries(t)
	for i, query := range queries {
		rules += fmt.Sprintf("  - {record: query%d, expr: %q}\n", i, query)
	}
	path := t.TempDir() + "/rules.yml"
	must(t, os.WriteFile(path, []byte(rules), 0o600))
	contains(t, promtool(t, "", "check", "rules", path), fmt.Sprint(len(queries), " rules found"))
}

func TestAlertsDashboardAndManualNameWhatIsExported(t *testing.T) {
	t.Parallel()
	n := start(t, setup{})
	exported := slices.Collect(maps.Keys(n.awaitMetrics(adminToken, map[string]float64{"belay_store_readable": 1})))
	scrape, manual := n.getAs(adminToken, "/metrics").body, textOf(t, monitoringPage)
	promtool(t, scrape, "check", "metrics")

	// Each selector must find a series for each value that it gives a label.
	queries := textOf(t, alertRules) + strings.Join(dashboardQueries(t), "\n") + manual
	for _, selector := range matchesIn(queries, `\b((?:belay|process)_\w+(?:\{[^}]*\})?)`) {
		name, _, _ := strings.Cut(selector, "{")
		wanted := []string{""}
		for _, m := range regexp.MustCompile(`(\w+)=~?"([^"]*)"`).FindAllStringSubmatch(strings.Replace(selector, `job="belay"`, "", 1), -1) {
			for value := range strings.SplitSeq(m[2], "|") {
				wanted = append(wanted, fmt.Sprintf("%s=%q", m[1], value))
			}
		}
		for _, label := range wanted {
			isIt := func(series string) bool {
				return strings.HasPrefix(series+"{", name+"{") && strings.Contains(series, label)
			}
			if !slices.ContainsFunc(exported, isIt) && !strings.Contains(scrape, "# TYPE "+selector+" histogram") {
				t.Errorf("nothing is exported for %s %s", name, label)
			}
		}
	}

	for _, name := range matchesIn(scrape, `# TYPE (belay_\w+)`) {
		sample := matchesIn(scrape, `(?m)^`+name+`(?:_count)?(\{.*\}|) `)[0]
		row := fmt.Sprintf("| `%s` | `%s` |", name, strings.Join(matchesIn(sample, `(\w+)="`), "`, `"))
		contains(t, manual, strings.Replace(row, " `` ", " ", 1))
	}
	for _, value := range matchesIn(scrape, `\b(?:door|owner|state|outcome|part)="(\w+)"`) {
		contains(t, manual, "`"+value+"`")
	}
}
