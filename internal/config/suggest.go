package config

import (
	"fmt"
	"strings"
)

// checkSpelling refuses a variable that nothing reads and that is a slip for a
// setting's. Others are left alone, as Kubernetes makes some with our prefix.
func (l *loader) checkSpelling() {
	var known []string
	for _, s := range settings {
		known = append(known, strings.ToLower(s.variable()))
	}
	for _, entry := range l.Environ {
		name, value, _ := strings.Cut(entry, "=")
		if l.asked[name] || value == "" || !strings.HasPrefix(name, "BELAY_") {
			continue
		}
		if meant := nearest(name, known); meant != "" {
			l.failAt(name, fmt.Errorf("is not a setting; did you mean %s?", strings.ToUpper(meant)))
		}
	}
}

// suggest returns the cure for a word that is none of the choices.
func suggest(word string, choices []string) string {
	if choice := nearest(word, choices); choice != "" {
		return "did you mean " + choice + "?"
	}
	return "use one of " + strings.Join(choices, ", ")
}

// nearest returns the choice that word is a slip for, or "".
func nearest(word string, choices []string) string {
	const maxEdits = 2
	word = strings.ToLower(word)
	best, least := "", maxEdits+1
	for _, choice := range choices {
		if len(word) > len(choice)+maxEdits+1 {
			continue
		}
		d := distance(word, choice)
		if strings.HasPrefix(word, choice) {
			d = min(d, maxEdits)
		}
		if d < least && d < len(choice) {
			best, least = choice, d
		}
	}
	return best
}

// distance is Levenshtein's, in bytes.
func distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
