package model

import "time"

// A Hold is what has been decided of a message that may be forged. The values are stored.
type Hold int

// Nothing sends a message unless it is NotHeld.
const (
	NotHeld   Hold = 0
	Held      Hold = 1 // until it is released or discarded
	Discarded Hold = 2
)

func (h Hold) String() string { return [...]string{"", "held", "discarded"}[h] }

// Why a message under a hold does not go out.
const (
	ReasonHeld   = "it is held, since the secret that verified it may have leaked, until it is released or discarded"
	ReasonForged = "it was discarded as forged"
)

// Reason says why the message cannot be sent, or is "" if it can.
func (h Hold) Reason() string { return [...]string{"", ReasonHeld, ReasonForged}[h] }

// WhileHeld is the due time of a held message's deliveries. Being past Never, no
// lane reads them and no ordering key gives them a turn, yet they keep their place.
var WhileHeld = Never.Add(time.Microsecond)
