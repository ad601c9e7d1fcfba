import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.LocalDateTime;
import java.time.ZoneOffset;
import java.util.HashMap;
import java.util.Map;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.ObjectMapper;
import org.apache.flink.table.api.TableEnvironment;
import org.apache.flink.table.api.TableResult;
import org.apache.flink.types.Row;
import org.apache.flink.types.RowKind;

/**
 * Runs Flink SQL in one JVM. Each line of input is a statement, and gets a line of JSON with its
 * cost. A SELECT leaves its final rows in out.jsonl.
 */
public final class FlinkSql {
  private FlinkSql() {}

  public static void main(String[] args) throws Exception {
    var settings = new HashMap<String, String>();
    settings.put("parallelism.default", "" + Runtime.getRuntime().availableProcessors());
    settings.put("pipeline.object-reuse", "true");
    settings.put("state.backend.type", "hashmap");
    settings.put("table.exec.mini-batch.enabled", "true");
    settings.put("table.exec.mini-batch.allow-latency", "5 s");
    settings.put("table.exec.mini-batch.size", "100000");
    settings.put("table.optimizer.agg-phase-strategy", "TWO_PHASE");
    settings.put("table.local-time-zone", "UTC");
    settings.put("taskmanager.memory.managed.size", "512 mb");
    for (var key : new String[] {"rest.address", "rest.bind-address", "jobmanager.rpc.address",
        "jobmanager.bind-host", "taskmanager.host", "taskmanager.bind-host"}) {
      settings.put(key, "127.0.0.1");
    }
    var tables = TableEnvironment.create(Configuration.fromMap(settings));

    var in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String sql; (sql = in.readLine()) != null; ) {
      // Once this returns, the statement is planned and a cluster has taken the job.
      TableResult result = tables.executeSql(sql);
      long before = cpuNanos();
      long millis = 0;
      if (sql.startsWith("SELECT")) {
        save(result);
      } else if (result.getJobClient().isPresent()) {
        millis = result.getJobClient().get().getJobExecutionResult().get().getNetRuntime();
      }
      System.out.println("{\"Wall\":" + millis * 1_000_000 + ",\"CPU\":" + (cpuNanos() - before) + "}");
    }
  }

  private static long cpuNanos() {
    return ProcessHandle.current().info().totalCpuDuration().orElseThrow().toNanos();
  }

  /** Applies a changelog, and writes each row as often as it remains. */
  private static void save(TableResult result) throws Exception {
    var json = new ObjectMapper();
    var remaining = new HashMap<String, Integer>();
    for (var rows = result.collect(); rows.hasNext(); ) {
      Row row = rows.next();
      Map<String, Object> fields = new HashMap<>();
      for (String name : row.getFieldNames(true)) {
        Object value = row.getField(name);
        fields.put(name, value instanceof LocalDateTime t ? t.toInstant(ZoneOffset.UTC).toEpochMilli() : value);
      }
      boolean added = row.getKind() == RowKind.INSERT || row.getKind() == RowKind.UPDATE_AFTER;
      remaining.merge(json.writeValueAsString(fields), added ? 1 : -1, Integer::sum);
    }
    try (var out = Files.newBufferedWriter(Path.of("out.jsonl"))) {
      for (var row : remaining.entrySet()) {
        out.write((row.getKey() + "\n").repeat(row.getValue()));
      }
    }
  }
}
