package main

import (
	"errors"
	"fmt"

	"github.com/headwater-stream/headwater/kafka"
)

type copyCommand struct{}

func (copyCommand) Help() string {
	return `Stop whatever uses the directory first. Topics, event ids, definitions, schemas, state and the place of every task are copied, and the directory keeps them too. A copy that was cut short can be run again.

Example:

    headwater copy --data headwater-data --kafka localhost:9092
    headwater run pipeline.sql --kafka localhost:9092`
}

func (copyCommand) Run(a *app) error {
	if a.Kafka == "" || a.Server != "" {
		return errors.New("copy takes a data directory to Kafka: give --kafka BROKERS, and no --server")
	}
	config, err := a.kafkaConfig()
	if err != nil {
		return err
	}
	copied, err := kafka.Copy(a.ctx, a.Data, config, a.logger)
	if err != nil {
		return err
	}
	a.logger.Info(fmt.Sprintf("copied %s to Kafka (topics: %d, records: %d, event ids: %d, keys of state: %d); from now on, add --kafka to every command",
		a.Data, copied.Topics, copied.Records, copied.IDs, copied.StateKeys))
	return nil
}
