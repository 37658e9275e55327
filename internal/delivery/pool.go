package delivery

import "time"

const (
	// memoryPool is the payload bytes that all lanes together may hold.
	memoryPool = 256 << 20
	// starvedPoll is how soon after something is freed the lanes in want of it try again.
	starvedPoll = 20 * time.Millisecond
)

// standing is what a lane's recent attempts say of its endpoint.
type standing int

const (
	responsive standing = iota
	unproven
	failing
)

// A pool is sockets or memory, shared by all lanes.
type pool struct {
	size, used int64
	ailing     int64 // used by lanes whose last attempt failed
}

// admits reports whether a lane may take n more, given what it and its
// application have already.
//
// Nobody may take the last of what is free, so many lanes settle at equal shares
// with some left for a newcomer. And the worse a lane's standing, the larger the
// part of the pool that it must leave alone: endpoints that hang hold what they
// take for longest.
func (p *pool) admits(n, laneHas, appHas int64, s standing) bool {
	reserved := reservedFromFirst[s]
	if laneHas > 0 {
		reserved = reservedFromMore[s]
	}
	// Failing lanes together get half. Measuring that against all that is used would
	// let busy neighbours keep one from the attempt that could clear it.
	if s == failing && p.ailing+n+n/2 > p.size/2 {
		return false
	}
	free := int64(float64(p.size)*(1-reserved)) - p.used
	// A lane may have about as much as it leaves free, and an application eight times that.
	return laneHas+n+n/2 <= free && appHas+n <= 8*free
}

// The part of a pool that a lane must leave alone, when it has nothing and when
// it has something already.
var (
	reservedFromFirst = [...]float64{responsive: 0, unproven: 0.125, failing: 0.125}
	reservedFromMore  = [...]float64{responsive: 0.25, unproven: 0.75, failing: 0.75}
)

func (p *pool) use(n int64, ailing bool) {
	if p.used += n; ailing {
		p.ailing += n
	}
}

// setFailing notes how the lane's last attempt went, and accounts for what it holds accordingly.
func (l *lane) setFailing(failing bool) {
	l.d.sockets.use(-l.inFlight, l.window.failing)
	l.d.memory.use(-l.memory, l.window.failing)
	l.window.failing = failing
	l.d.sockets.use(l.inFlight, failing)
	l.d.memory.use(l.memory, failing)
}

func (l *lane) hasMemory(n int64, now time.Time) bool {
	return l.d.memory.admits(n, l.memory, l.app.memory, l.window.standing(now))
}

func (l *lane) useMemory(n int64) {
	l.memory += n
	l.app.memory += n
	l.d.memory.use(n, l.window.failing)
	if n < 0 {
		l.d.feedStarved()
	}
}

// takeSocket takes a socket, or puts the lane in line for one.
func (l *lane) takeSocket(now time.Time) bool {
	s := l.window.standing(now)
	// A failing lane would otherwise take back each socket that it frees.
	mustQueue := s == failing && len(l.d.starved.lanes) > 0 && !l.d.starved.feeding
	if mustQueue || !l.d.sockets.admits(1, l.inFlight, l.app.sockets, s) {
		l.d.starve(l)
		if mustQueue {
			l.d.feedStarved()
		}
		return false
	}
	l.useSockets(1)
	return true
}

func (l *lane) useSockets(n int64) {
	l.inFlight += n
	l.app.sockets += n
	l.d.sockets.use(n, l.window.failing)
	if n < 0 {
		l.d.feedStarved()
	}
}

// starved is the line of lanes that a pool has turned away.
type starved struct {
	lanes     []*lane
	scheduled bool
	feeding   bool
}

func (d *Dispatcher) starve(l *lane) {
	if !l.starved {
		l.starved = true
		d.starved.lanes = append(d.starved.lanes, l)
	}
}

// feedStarved lets every lane in the line try again, soon. The delay bounds the
// cost of a long line beside busy lanes.
func (d *Dispatcher) feedStarved() {
	if d.starved.scheduled || len(d.starved.lanes) == 0 {
		return
	}
	d.starved.scheduled = true
	time.AfterFunc(starvedPoll, func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		line, now := d.starved.lanes, time.Now()
		d.starved = starved{feeding: true}
		var unserved, served []*lane
		for _, l := range line {
			had := l.inFlight
			l.starved = false
			switch l.advance(now); {
			case l.starved && l.inFlight > had:
				served = append(served, l)
			case l.starved:
				unserved = append(unserved, l)
			}
		}
		// Those that got something wait for more at the back.
		d.starved = starved{lanes: append(unserved, served...), scheduled: d.starved.scheduled}
	})
}
