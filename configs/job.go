// Package configs reads job files, which say what to tune and how to run it, and holds the example jobs.
// A job file is the user's own: its commands are run as written. Buffers are described, never held, so
// a workload is small enough to send to another process.
package configs
