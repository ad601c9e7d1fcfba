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
	KafkaBucket            string `env:"HEADWATER_KAFKA_BUCKET" placeholder:"URI" help:"Keep records that are too large for the brokers under s3://BUCKET/PREFIX or azblob://CONTAINER/PREFIX."`

	SchemaRegistry     string `env:"HEADWATER_SCHEMA_REGISTRY" placeholder:"URL" help:"Keep schemas in this registry, which other clients share. To sign in, set HEADWATER_SCHEMA_REGISTRY_AUTH to USER:PASSWORD, or HEADWATER_SCHEMA_REGISTRY_TOKEN."`
	SchemaRegistryCA   string `name:"schema-registry-tls-ca" env:"HEADWATER_SCHEMA_REGISTRY_TLS_CA" placeholder:"FILE" help:"As --kafka-tls-ca, for the registry."`
	SchemaRegistryCert string `name:"schema-registry-tls-cert" env:"HEADWATER_SCHEMA_REGISTRY_TLS_CERT" placeholder:"FILE" help:"As --kafka-tls-cert."`
	SchemaRegistryKey  string `name:"schema-registry-tls-key" env:"HEADWATER_SCHEMA_REGISTRY_TLS_KEY" placeholder:"FILE" help:"As --kafka-tls-key."`
}

func (f KafkaFlags) kafkaConfig() (c kafka.Config, err error) {
	c = kafka.Config{ServiceID: f.ServiceID, ReplicationFactor: f.KafkaReplicationFactor, Partitions: f.KafkaPartitions, Bucket: f.KafkaBucket, Connectors: connectors()}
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
	if c.TLS, err = tlsConfig("--kafka-tls", f.KafkaCA, f.KafkaCert, f.KafkaKey); err != nil {
		return c, err
	} else if f.KafkaTLS && c.TLS == nil {
		c.TLS = &tls.Config{}
	}
	if f.SchemaRegistry != "" {
		r := &kafka.SchemaRegistry{URL: f.SchemaRegistry, Token: os.Getenv("HEADWATER_SCHEMA_REGISTRY_TOKEN")}
		r.User, r.Password, _ = strings.Cut(os.Getenv("HEADWATER_SCHEMA_REGISTRY_AUTH"), ":")
		r.TLS, err = tlsConfig("--schema-registry-tls", f.SchemaRegistryCA, f.SchemaRegistryCert, f.SchemaRegistryKey)
		c.SchemaRegistry = r
	}
	return c, err
}

// tlsConfig reads the files that the flags with a prefix name. It is nil if there are none.
func tlsConfig(flags, ca, cert, key string) (*tls.Config, error) {
	if ca+cert+key == "" {
		return nil, nil
	}
	config := &tls.Config{}
	if ca != "" {
		text, err := os.ReadFile(ca)
		if err != nil {
			return nil, fmt.Errorf("%s-ca: %w", flags, err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(text) {
			return nil, fmt.Errorf("%s-ca: %s has no certificate in PEM", flags, ca)
		}
	}
	if (cert == "") != (key == "") {
		return nil, fmt.Errorf("a client certificate needs both %s-cert and %[1]s-key", flags)
	} else if cert != "" {
		pair, err := tls.LoadX509KeyPair(cert, key)
		if err != nil {
			return nil, fmt.Errorf("%s-cert and %[1]s-key: %w", flags, err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}
