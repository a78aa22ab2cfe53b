version: "2"
run:
  build-tags: [alone, compose]
linters:
  default: standard
  enable: [bodyclose, copyloopvar, nolintlint, unconvert, wastedassign]
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
