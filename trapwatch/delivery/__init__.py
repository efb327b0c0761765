"""Gets messages to MQTT, InfluxDB and phones, at least once."""
