package columncache

// The tests keep small topics, which are much quicker under the race detector.
func init() { minCoveredBytes = 64 << 10 }
