#!/bin/sh
# Regenerates the Go code of the .proto files. The tools go into a scratch
# folder, so that they stay out of go.mod.
set -eu
cd "$(dirname "$0")"
GOBIN="${TMPDIR:-/tmp}/tidemark-protoc"
export GOBIN PATH="$GOBIN:$PATH"
for tool in \
	github.com/bufbuild/buf/cmd/buf@v1.76.0 \
	google.golang.org/protobuf/cmd/protoc-gen-go@v1.36.12 \
	google.golang.org/grpc/cmd/protoc-gen-go-grpc@v1.6.2 \
	github.com/planetscale/vtprotobuf/cmd/protoc-gen-go-vtproto@v0.6.1; do
	[ -x "$GOBIN/$(basename "${tool%@*}")" ] || go install "$tool"
done
buf generate
