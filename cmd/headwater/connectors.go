package main

import (
	"github.com/headwater-stream/headwater"
	"github.com/headwater-stream/headwater/azblob"
	"github.com/headwater-stream/headwater/kinesis"
	"github.com/headwater-stream/headwater/mysql"
	"github.com/headwater-stream/headwater/postgres"
	"github.com/headwater-stream/headwater/s3"
	"github.com/headwater-stream/headwater/sqlite"
)

// connectors returns every connector, since the command has them all.
func connectors() []headwater.Connector {
	return []headwater.Connector{
		azblob.Connector(),
		kinesis.Connector(),
		mysql.Connector(),
		postgres.Connector(),
		s3.Connector(),
		sqlite.Connector(),
	}
}
