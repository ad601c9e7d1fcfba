//go:build !integration

package main

func bucketSinks() []sinkKind { return nil }
