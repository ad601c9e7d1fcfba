// Package multilang runs a record processor as a child process, over the multilang
// protocol of the Kinesis Client Library (KCL), and reads KCL's properties files.
package multilang
