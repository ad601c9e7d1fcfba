"""Exchanges orders with Kafka through Confluent's serializers.

    confluent.py produce|consume BROKERS REGISTRY PREFIX

Each format has the topics PREFIX + FORMAT, which this writes, and that + "_OUT", which it reads.
"""

import base64
import datetime
import decimal
import json
import sys

from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition
from confluent_kafka.schema_registry import Schema, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONDeserializer, JSONSerializer
from confluent_kafka.schema_registry.protobuf import (
    ProtobufDeserializer,
    ProtobufSerializer,
)
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import (
    descriptor_pb2,
    descriptor_pool,
    json_format,
    message_factory,
    timestamp_pb2,
)

action, brokers, url, prefix = sys.argv[1:]
registry = SchemaRegistryClient({"url": url, "basic.auth.user.info": "user:pass:word"})
BY_TOPIC = {"subject.name.strategy.type": "TOPIC"}
ORDER = {"id": 7, "shop": "é😀", "tags": ["a", "b"]}
AT = datetime.datetime(2024, 2, 29, 12, 30, tzinfo=datetime.UTC)
AVRO = {
    "type": "record",
    "name": "Order",
    "fields": [
        {"name": "id", "type": "int"},
        {"name": "shop", "type": ["null", "string"]},
        {"name": "tags", "type": {"type": "array", "items": "string"}},
        {"name": "at", "type": {"type": "long", "logicalType": "timestamp-millis"}},
        {
            "name": "price",
            "type": {
                "type": "bytes",
                "logicalType": "decimal",
                "precision": 6,
                "scale": 2,
            },
        },
    ],
}
JSON = {
    "title": "Order",
    "type": "object",
    "properties": {
        "id": {"type": "integer"},
        "shop": {"type": "string"},
        "tags": {"type": "array", "items": {"type": "string"}},
    },
}
PROTO = """syntax = "proto3";
import "google/protobuf/timestamp.proto";
message Other { bool unused = 1; }
message Order { int32 id = 1; string shop = 2; repeated string tags = 3; google.protobuf.Timestamp at = 4; }"""


def last_message(topic):
    """Does what protoc would, with the latest schema of a topic."""
    schema = registry.get_latest_version(topic + "-value", fmt="serialized").schema
    file = descriptor_pb2.FileDescriptorProto.FromString(
        base64.b64decode(schema.schema_str)
    )
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(timestamp_pb2.DESCRIPTOR.serialized_pb)
    types = pool.AddSerializedFile(file.SerializeToString()).message_types_by_name
    return message_factory.GetMessageClass(types[file.message_type[-1].name])


def produce():
    registry.register_schema(prefix + "PROTOBUF-value", Schema(PROTO, "PROTOBUF"))
    message = last_message(prefix + "PROTOBUF")
    producer = Producer({"bootstrap.servers": brokers})
    for name, serializer, value in [
        (
            "AVRO",
            AvroSerializer(registry, json.dumps(AVRO), conf=BY_TOPIC),
            {**ORDER, "at": AT, "price": decimal.Decimal("-12.50")},
        ),
        ("JSON_SR", JSONSerializer(json.dumps(JSON), registry, conf=BY_TOPIC), ORDER),
        (
            "PROTOBUF",
            ProtobufSerializer(
                message,
                registry,
                {
                    **BY_TOPIC,
                    "auto.register.schemas": False,
                    "use.latest.version": True,
                },
            ),
            message(**ORDER, at=AT),
        ),
    ]:
        producer.produce(
            prefix + name,
            serializer(value, SerializationContext(prefix + name, MessageField.VALUE)),
        )
    assert producer.flush(90) == 0


def consume():
    protobuf = ProtobufDeserializer(
        last_message(prefix + "PROTOBUF_OUT"), BY_TOPIC, registry
    )
    consumer = Consumer(
        {"bootstrap.servers": brokers, "group.id": prefix, "enable.auto.commit": False}
    )
    readers = {
        prefix + "AVRO_OUT": AvroDeserializer(registry, conf=BY_TOPIC),
        prefix + "JSON_SR_OUT": JSONDeserializer(
            None, schema_registry_client=registry, conf=BY_TOPIC
        ),
        prefix + "PROTOBUF_OUT": lambda *args: json_format.MessageToDict(
            protobuf(*args), preserving_proto_field_name=True
        ),
    }
    consumer.assign([TopicPartition(topic, 0, OFFSET_BEGINNING) for topic in readers])
    for record in sorted(
        consumer.consume(len(readers), 90), key=lambda record: record.topic()
    ):
        value = readers[record.topic()](
            record.value(), SerializationContext(record.topic(), MessageField.VALUE)
        )
        print(json.dumps(value, default=str, ensure_ascii=False, sort_keys=True))
    consumer.close()


{"produce": produce, "consume": consume}[action]()
