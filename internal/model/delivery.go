package model

import "time"

// State is where a delivery stands. The values are stored.
type State int

// The states of a delivery.
const (
	Pending   State = 0
	Succeeded State = 1
	Failed    State = 2 // a dead letter
	Skipped   State = 3
	Canceled  State = 4
)

func (s State) String() string {
	return [...]string{"pending", "succeeded", "failed", "skipped", "canceled"}[s]
}

// Why a delivery ended without success.
const (
	ReasonExhausted = "every attempt failed"
	ReasonDisabled  = "the endpoint was disabled"
	ReasonDeleted   = "the endpoint was deleted"
	ReasonErased    = "the content was erased"
)

// A DeliveryID names one message owed to one endpoint.
type DeliveryID struct {
	EndpointID ID
	MessageID  ID
	// ResendID is zero for the delivery that follows the schedule. Each resend
	// waits beside it under an ID of its own, and gets one attempt.
	ResendID ID
}

// A Delivery is one message owed to one endpoint.
type Delivery struct {
	DeliveryID
	AppID    ID
	State    State
	Reason   string    // for a final state other than Succeeded
	DueAt    time.Time // while Pending
	Attempts int
	Size     int64 // of the payload, so that memory can be set aside before loading it
}

// An Attempt records one try. Its ID tells when it began.
type Attempt struct {
	ID         ID
	AppID      ID
	EndpointID ID
	MessageID  ID
	Manual     bool
	URL        string
	Status     int // 0 when no response came
	Duration   time.Duration
	Response   []byte // the start of the body, or what went wrong
}

// Succeeded reports whether the receiver took the message.
func (a *Attempt) Succeeded() bool { return a.Status >= 200 && a.Status < 300 }
