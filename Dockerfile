# Any image with Go 1.27 or later will do. It needs no shell.
ARG BUILDER=golang:1.27

FROM ${BUILDER} AS build
# WORKDIR makes the directory that is copied below as each mount point.
WORKDIR /empty
WORKDIR /src
COPY . .
ENV CGO_ENABLED=0
RUN ["go", "build", "-trimpath", "-ldflags=-s -w", "-o", "/out/", "./cmd/kvnode", "./cmd/kvctl", "./demos/certs"]

# A new volume takes its mount point's owner, which makes it writable without root.
FROM scratch AS base
COPY --from=build --chown=65532:65532 /empty /data
COPY --from=build --chown=65532:65532 /empty /certs
USER 65532:65532

# Only docker-compose.yml uses this stage.
FROM base AS certs
COPY --from=build --chown=65532:65532 /empty /authority
COPY --from=build --chown=65532:65532 /empty /clients
COPY --from=build /out/certs /bin/
ENTRYPOINT ["certs"]

FROM base
COPY --from=build /out/kvnode /out/kvctl /bin/
ENV KVNODE_DATA=/data KVNODE_LISTEN=0.0.0.0:7420
# gRPC, gossip and HTTP
EXPOSE 7420 7421 7421/udp 7422
ENTRYPOINT ["kvnode"]
CMD ["start"]
