package model

// Shards is how many shards applications hash into. It is part of the stored format.
const Shards = 256

// A Shard is the unit in which nodes share delivery: one node at a time runs the
// lanes of all its applications.
type Shard int

// ShardOf returns an application's shard.
func ShardOf(app ID) Shard { return Shard(scramble(uint64(app)) % Shards) }

// Owner returns which of the nodes should have the shard. Each node draws a
// number for it and the highest wins, so a node that comes or goes moves only
// its own part.
func (s Shard) Owner(nodes []int64) (owner int64) {
	var highest uint64
	for _, node := range nodes {
		if drawn := scramble(uint64(node) ^ scramble(uint64(s)+1)); drawn >= highest {
			owner, highest = node, drawn
		}
	}
	return owner
}

// A ShardLease is one node's tenure of a shard.
type ShardLease struct {
	Shard Shard
	// Fence grows with each tenure, so the store can refuse what an earlier owner
	// writes. It is zero where there is only one process.
	Fence int64
}
