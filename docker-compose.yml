# Kafka, two workers and the gateway, for one machine. The gateway's log shows the token.
x-guardstream: &guardstream
  build: .
  restart: unless-stopped
  stop_grace_period: 20s
  environment:
    # Where these are not set, they are made once and kept in the shared volume.
    - GUARDSTREAM_KEY
    - GUARDSTREAM_TOKEN
  volumes:
    - secrets:/data
    - ./examples/policy.yaml:/policy.yaml:ro
  depends_on:
    kafka:
      condition: service_healthy

services:
  kafka:
    image: apache/kafka:4.3.2
    restart: unless-stopped
    ports:
      - 127.0.0.1:9092:9092
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: INSIDE://:19092,HOST://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    volumes:
      - kafka:/var/lib/kafka/data
    healthcheck:
      test: /opt/kafka/bin/kafka-broker-api-versions.sh --bootstrap-server localhost:19092
      interval: 10s
      timeout: 20s
      retries: 12

  worker-1:
    <<: *guardstream
    command: worker --broker kafka:19092 --policy /policy.yaml

  worker-2:
    <<: *guardstream
    command: worker --broker kafka:19092 --policy /policy.yaml

  gateway:
    <<: *guardstream
    command: serve --broker kafka:19092 --host 0.0.0.0 --port 8470
    ports:
      - 127.0.0.1:8470:8470

volumes:
  kafka:
  secrets:
