// Package tuning has tests only. They hold persistent queries to one promise:
// batch sizes, cache sizes, commits, crashes and being split into parts never
// change the final rows.
//
// A failure prints its seed. Repeat it with -seed, or try more with -rounds.
package tuning
