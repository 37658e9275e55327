package config

import "time"

// ParsePeriod reads a length of time on the command line: a second or more, and perhaps in days.
func ParsePeriod(text string) (time.Duration, error) { return parsePeriod(text) }
