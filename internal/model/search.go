package model

// A Search selects messages. A zero field selects all.
type Search struct {
	App       ID
	EventType string
	State     *State // of any of a message's deliveries
}

// A Match is a message that a Search selected.
type Match struct {
	Message *Message
	Size    int64
	States  [Canceled + 1]int // how many of its deliveries are in each
}

// MaxCount is where a count of deliveries stops.
const MaxCount = 10_000

// Outstanding counts the deliveries that have yet to arrive, each kind up to MaxCount.
type Outstanding struct{ Waiting, Dead int }
