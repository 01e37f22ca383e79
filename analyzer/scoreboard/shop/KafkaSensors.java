package shop;

import java.util.Map;
import org.apache.kafka.common.metrics.Metrics;
import org.apache.kafka.common.metrics.Sensor;
import org.apache.kafka.common.metrics.stats.Avg;
import org.apache.kafka.common.metrics.stats.Max;

/** Adds a Kafka sensor for each connection, and never removes it. */
final class KafkaSensors extends Program {
    private final Metrics metrics = new Metrics();

    @Override
    void request(int number) {
        Map<String, String> tags = Map.of("node-id", "node-" + number);
        Sensor sensor = metrics.sensor("node-" + number + ".latency");
        sensor.add(metrics.metricName("latency-avg", "nodes", tags), new Avg());
        sensor.add(metrics.metricName("latency-max", "nodes", tags), new Max());
        sensor.record(number);
        if (!LEAKS) {
            metrics.removeSensor(sensor.name());
        }
    }
}
