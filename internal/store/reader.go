package store

// A Reader has the reads that a [Store] and a [Change] share, for code that
// serves both.
type Reader struct{ session }

// Reader returns what reads through this Store or Change.
func (s session) Reader() Reader { return Reader{s} }
