package web

// An outcome names what an action did. A link can pick one, but not its words.
type outcome string

const (
	created    outcome = "created"
	saved      outcome = "saved"
	deleted    outcome = "deleted"
	paused     outcome = "paused"
	resumed    outcome = "resumed"
	disabled   outcome = "disabled"
	enabled    outcome = "enabled"
	rotated    outcome = "rotated"
	revoked    outcome = "revoked"
	released   outcome = "released"
	forged     outcome = "forged"
	unfinished outcome = "unfinished"
	sent       outcome = "sent"
	resent     outcome = "resent"
	discarded  outcome = "discarded"
	started    outcome = "started"
	stopped    outcome = "stopped"
	requested  outcome = "requested"
	archived   outcome = "archived"
)

var outcomes = map[outcome]string{
	created:    "Created.",
	saved:      "Saved.",
	deleted:    "Deleted.",
	paused:     "Paused. New messages wait until you resume.",
	resumed:    "Resumed.",
	disabled:   "Disabled. New messages are skipped.",
	enabled:    "Enabled.",
	rotated:    "The new secret is in force.",
	revoked:    "Revoked.",
	released:   "Released.",
	forged:     "Discarded as forged.",
	unfinished: "There were too many for one go. Do it again for the rest.",
	sent:       "The test message is on its way.",
	resent:     "The message will be sent again.",
	discarded:  "The dead letter was discarded.",
	started:    "The replay has started.",
	stopped:    "The replay was stopped.",
	requested:  "Reconciliation will run in a moment.",
	archived:   "Archived.",
}
