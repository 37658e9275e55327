package model

import "time"

// TaskKind says which messages a replay takes. The values are Svix's.
type TaskKind string

const (
	// Recover takes dead letters.
	Recover TaskKind = "endpoint.recover"
	// ReplayMissing takes what the endpoint now subscribes to and was never owed, or had skipped.
	ReplayMissing TaskKind = "endpoint.replay"
	// BulkReplay takes whatever the endpoint was owed and is no longer waiting for.
	BulkReplay TaskKind = "endpoint.bulk-replay"
)

// TaskStatus is where a task stands. The values are stored.
type TaskStatus int

// The statuses of a task.
const (
	TaskRunning  TaskStatus = 0
	TaskFinished TaskStatus = 1
	TaskFailed   TaskStatus = 2
	TaskCanceled TaskStatus = 3
)

// A Task replays a stretch of an application's messages to one endpoint, oldest
// first. It has finished once the last of them is owed again.
type Task struct {
	ID         ID
	AppID      ID
	EndpointID ID
	TaskSettings
	Status    TaskStatus
	UpdatedAt time.Time
	Position  ID  // the last message that it has looked at, or zero
	Sent      int // or, in a dry run, would have been
	Error     string
}

// TaskSettings are stored as one JSON document.
type TaskSettings struct {
	Kind   TaskKind  `json:"kind"`
	Since  time.Time `json:"since"`
	Until  time.Time `json:"until"`
	DryRun bool      `json:"dry_run,omitempty"`
	// Withheld also takes messages that a source's contract withheld.
	Withheld bool `json:"withheld,omitempty"`

	EventTypes []string `json:"event_types,omitempty"`
	Channel    string   `json:"channel,omitempty"`
	Tag        string   `json:"tag,omitempty"`
	Status     *Status  `json:"status,omitempty"`     // of the delivery
	CodeClass  *int     `json:"code_class,omitempty"` // of its last attempt
}

// PublicID returns the id that users see.
func (t *Task) PublicID() string { return TaskPrefix.Format(t.ID) }

// Progress returns how far a task is through its time range, from 0 to 1.
func (t *Task) Progress() float64 {
	from := max(FirstID(t.Since), t.AppID) // no message is older than its application
	switch until := FirstID(t.Until); {
	case t.Status == TaskFinished:
		return 1
	case t.Position <= from || until <= from:
		return 0
	default:
		return min(float64(t.Position-from)/float64(until-from), 1)
	}
}

// StatusText returns the task's status in Svix's words, which have none for canceled.
func (t *Task) StatusText() string {
	return [...]string{"running", "finished", "failed", "failed"}[t.Status]
}
