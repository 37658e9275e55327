package model

// A NoticeKind is the event type of an operational webhook.
type NoticeKind string

// The kinds that the store raises by itself.
const (
	NoticeExhausted    NoticeKind = "message.attempt.exhausted"
	NoticeTaskFinished NoticeKind = "background_task.finished"
)

// A Notice is something to tell an operator or an endpoint's owner. It is stored
// in the same commit as its cause.
type Notice struct {
	ID         ID
	Kind       NoticeKind
	AppID      ID
	EndpointID ID
	SubjectID  ID // a message or a task, or zero
}
