import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonToken;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.UncheckedIOException;
import java.nio.charset.StandardCharsets;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Grouped;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.state.Stores;

/**
 * Counts the pushes in the topic "events" by repository, exactly once. A line of input names the
 * topic for the results, and starts an application. The next line stops it, and gets a line of
 * JSON with the time of its first record, and the JVM's CPU time until then and until now.
 */
public final class StreamsCount {
  private static final JsonFactory JSON = new JsonFactory();
  private static final byte[] NOTHING = {};

  private volatile long firstMillis;
  private volatile long firstCpuNanos;

  private StreamsCount() {}

  public static void main(String[] args) throws IOException {
    var in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String topic; (topic = in.readLine()) != null; ) {
      var count = new StreamsCount();
      long cpuNanos;
      try (var streams = new KafkaStreams(count.topology(topic), settings(args[0], topic))) {
        streams.setUncaughtExceptionHandler(failure -> {
          failure.printStackTrace();
          Runtime.getRuntime().halt(1);
          return null;
        });
        streams.start();
        in.readLine();
        cpuNanos = cpuNanos();
      }
      System.out.println("{\"FirstMillis\":" + count.firstMillis + ",\"FirstCPU\":" + count.firstCpuNanos
          + ",\"CPU\":" + cpuNanos + "}");
    }
  }

  private static Properties settings(String brokers, String topic) {
    var p = new Properties();
    p.put("bootstrap.servers", brokers);
    p.put("application.id", topic);
    p.put("state.dir", "state");
    p.put("processing.guarantee", "exactly_once_v2");
    p.put("num.stream.threads", Runtime.getRuntime().availableProcessors());
    // A result waits for two commits, so a longer interval costs more time than it saves.
    p.put("commit.interval.ms", 100);
    p.put("statestore.cache.max.bytes", 256 << 20);
    p.put("buffered.records.per.partition", 20_000);
    p.put("topology.optimization", "all");
    p.put("enable.metrics.push", false);
    p.put("consumer.max.poll.records", 10_000);
    p.put("consumer.max.partition.fetch.bytes", 4 << 20);
    p.put("consumer.fetch.max.wait.ms", 20);
    p.put("consumer.receive.buffer.bytes", -1);
    p.put("producer.batch.size", 256 << 10);
    p.put("producer.compression.type", "lz4");
    return p;
  }

  private Topology topology(String topic) {
    var builder = new StreamsBuilder();
    builder.stream("events", Consumed.with(Serdes.ByteArray(), Serdes.ByteArray()))
        .selectKey((key, event) -> pushedTo(event))
        .filter((repo, event) -> repo != null)
        .mapValues(event -> NOTHING)
        .groupByKey(Grouped.with(Serdes.String(), Serdes.ByteArray()))
        .count(Materialized.as(Stores.inMemoryKeyValueStore("counts")))
        .toStream()
        .mapValues(n -> "{\"N\":" + n + "}")
        .to(topic, Produced.with(Serdes.String(), Serdes.String()));
    return builder.build();
  }

  /** Returns a push's repository, or null. It reads no more of the event than it must. */
  private String pushedTo(byte[] event) {
    if (firstMillis == 0) {
      firstMillis = System.currentTimeMillis();
      firstCpuNanos = cpuNanos();
    }
    try (JsonParser p = JSON.createParser(event)) {
      boolean push = false;
      String repo = null;
      p.nextToken();
      for (String name; !(push && repo != null) && (name = p.nextFieldName()) != null; ) {
        JsonToken value = p.nextToken();
        if (name.equals("type")) {
          if (!(push = p.getText().equals("PushEvent"))) {
            return null;
          }
        } else if (name.equals("repo") && value == JsonToken.START_OBJECT) {
          while ((name = p.nextFieldName()) != null) {
            p.nextToken();
            repo = name.equals("name") ? p.getText() : repo;
            p.skipChildren();
          }
        } else {
          p.skipChildren();
        }
      }
      return push ? repo : null;
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  private static long cpuNanos() {
    return ProcessHandle.current().info().totalCpuDuration().orElseThrow().toNanos();
  }
}
