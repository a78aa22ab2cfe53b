# Three nodes with skewed clocks and mutual TLS, for trying Tidemark: see docs/compose.md.

x-build: &build
  context: .
  args:
    # With no value, it comes from the environment, or else from the Dockerfile.
    - BUILDER

x-container: &container
  build: *build
  read_only: true
  cap_drop: [ALL]
  # Docker's resolver still finds the containers. This keeps it from asking
  # outside for the name of a node that is down.
  dns: 127.0.0.1

x-node: &node
  <<: *container
  environment:
    KVNODE_JOIN: n1:7420,n2:7420,n3:7420
    KVNODE_CERTS: /certs
    KVNODE_ALLOW_FAULTS: "true"
    KVCTL_CERTS: /certs
  depends_on:
    certs:
      condition: service_completed_successfully
  healthcheck:
    # It fails while the node is out of service.
    test: [CMD, kvctl, now, --timeout=2s]
    interval: 2s
    start_period: 30s

services:
  certs:
    <<: *container
    build:
      <<: *build
      target: certs
    command: [n1, n2, n3]
    network_mode: none
    volumes: ["authority:/authority", "node-certs:/certs", "client-certs:/clients"]

  n1:
    <<: *node
    command: start --name n1 --advertise n1:7420 --clock-skew 150ms
    ports: ["127.0.0.1:${TIDEMARK_N1_PORT:-7420}:7420"]
    volumes: ["n1:/data", "node-certs:/certs:ro"]

  n2:
    <<: *node
    command: start --name n2 --advertise n2:7420
    ports: ["127.0.0.1:${TIDEMARK_N2_PORT:-7430}:7420"]
    volumes: ["n2:/data", "node-certs:/certs:ro"]

  n3:
    <<: *node
    command: start --name n3 --advertise n3:7420 --clock-skew -150ms
    ports: ["127.0.0.1:${TIDEMARK_N3_PORT:-7440}:7420"]
    volumes: ["n3:/data", "node-certs:/certs:ro"]

  # It founds the cluster once, and changes nothing on later runs. It cannot
  # wait for healthy nodes, because none is healthy before it has run.
  init:
    <<: *container
    entrypoint: [kvctl]
    command: init --timeout 60s
    environment:
      KVCTL_ENDPOINTS: n1:7420,n2:7420,n3:7420
      KVCTL_CERTS: /certs
    depends_on: [n1, n2, n3]
    volumes: ["client-certs:/certs:ro"]

volumes:
  authority:
  node-certs:
  client-certs:
  n1:
  n2:
  n3:
