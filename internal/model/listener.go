package model

import "time"

// MaxListenerLife is the longest that a listener lasts without being renewed.
const MaxListenerLife = 30 * 24 * time.Hour
