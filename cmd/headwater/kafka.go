package main

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/headwater-stream/headwater/kafka"
)

// passwordVariable has no flag, since other users can see a command line.
const passwordVariable = "HEADWATER_KAFKA_PASSWORD"

// KafkaFlags are the flags of every command that say how to reach Kafka.
type KafkaFlags struct {
	Kafka                  string `env:"HEADWATER_KAFKA" placeholder:"BROKERS" help:"Keep the data on Kafka: host:port of some brokers, with commas between. --data is then only a local cache."`
	ServiceID              string `env:"HEADWATER_SERVICE_ID" placeholder:"NAME" help:"One of several deployments on the cluster (default: default)."`
	KafkaTLS               bool   `name:"kafka-tls" env:"HEADWATER_KAFKA_TLS" help:"Connect with TLS. The other TLS flags imply it."`
	KafkaCA                string `name:"kafka-tls-ca" env:"HEADWATER_KAFKA_TLS_CA" placeholder:"FILE" help:"Trust these PEM certificates, in place of the system's."`
	KafkaCert              string `name:"kafka-tls-cert" env:"HEADWATER_KAFKA_TLS_CERT" placeholder:"FILE" help:"A client certificate, as PEM."`
	KafkaKey               string `name:"kafka-tls-key" env:"HEADWATER_KAFKA_TLS_KEY" placeholder:"FILE" help:"Its private key, as PEM."`
	KafkaUser              string `env:"HEADWATER_KAFKA_USER" placeholder:"NAME" help:"Sign in with SASL. The password comes from HEADWATER_KAFKA_PASSWORD."`
	KafkaSASL              string `name:"kafka-sasl" default:"SCRAM-SHA-512" env:"HEADWATER_KAFKA_SASL" placeholder:"MECHANISM" help:"PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512 (the default)."`
	KafkaReplicationFactor int    `env:"HEADWATER_KAFKA_REPLICATION_FACTOR" placeholder:"N" help:"Of new topics (default: the brokers' own)."`
	KafkaPartitions        int    `env:"HEADWATER_KAFKA_PARTITIONS" placeholder:"N" help:"Of a new topic whose statement does not say (default: 1)."`
}

func (f KafkaFlags) kafkaConfig() (c kafka.Config, err error) {
	c = kafka.Config{ServiceID: f.ServiceID, ReplicationFactor: f.KafkaReplicationFactor, Partitions: f.KafkaPartitions}
	for broker := range strings.SplitSeq(f.Kafka, ",") {
		c.Brokers = append(c.Brokers, strings.TrimSpace(broker))
	}
	switch password := os.Getenv(passwordVariable); {
	case f.KafkaUser != "" && password != "":
		c.SASL = &kafka.SASL{Mechanism: f.KafkaSASL, User: f.KafkaUser, Password: password}
	case f.KafkaUser != "":
		return c, errors.New("--kafka-user needs a password: set " + passwordVariable)
	case password != "":
		return c, errors.New(passwordVariable + " is set, and no user: add --kafka-user")
	}
	c.TLS, err = f.tlsConfig()
	return c, err
}

func (f KafkaFlags) tlsConfig() (*tls.Config, error) {
	if !f.KafkaTLS && f.KafkaCA+f.KafkaCert+f.KafkaKey == "" {
		return nil, nil
	}
	config := &tls.Config{}
	if f.KafkaCA != "" {
		text, err := os.ReadFile(f.KafkaCA)
		if err != nil {
			return nil, fmt.Errorf("--kafka-tls-ca: %w", err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(text) {
			return nil, fmt.Errorf("--kafka-tls-ca: %s has no certificate in PEM", f.KafkaCA)
		}
	}
	if (f.KafkaCert == "") != (f.KafkaKey == "") {
		return nil, errors.New("a client certificate needs both --kafka-tls-cert and --kafka-tls-key")
	} else if f.KafkaCert != "" {
		pair, err := tls.LoadX509KeyPair(f.KafkaCert, f.KafkaKey)
		if err != nil {
			return nil, fmt.Errorf("--kafka-tls-cert and --kafka-tls-key: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}
